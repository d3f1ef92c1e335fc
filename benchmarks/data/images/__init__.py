"""Image data sets: reading them as they are stored, decoding them once, and feeding them."""

from benchmarks.data.images.catalogue import BUILT_IN_IMAGES
from benchmarks.data.images.native import EXTRA_CORRUPTIONS
from benchmarks.data.images.source import ImageSource

__all__ = ["BUILT_IN_IMAGES", "EXTRA_CORRUPTIONS", "ImageSource"]
