"""What a model is told about a text."""

from typing import NamedTuple


class TextLayout(NamedTuple):
    input_shape: tuple[int]
    """The tokens in a window."""
    outputs: int
    """The size of the vocabulary."""
