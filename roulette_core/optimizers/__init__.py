"""Optimizers by name: building them, and what each needs from a training loop."""
