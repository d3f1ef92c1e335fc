"""Text: tokenizing it once, drawing windows of it, and the language model."""
