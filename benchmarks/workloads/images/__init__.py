"""Images: reading, augmenting, and the models for them."""
