"""Subclasses that patch the libraries' optimizers. Each leaves the update to its library."""
