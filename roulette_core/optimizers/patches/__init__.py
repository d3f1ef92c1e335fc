"""Subclasses that mend the libraries' optimizers. Each leaves the update to its library."""
