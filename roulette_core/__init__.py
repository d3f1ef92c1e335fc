"""The optimizers, usable alone in any training loop."""
