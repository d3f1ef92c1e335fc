"""Image data sets: reading them as they are stored, decoding them once, and batching them."""

from benchmarks.workloads.images.data.catalogue import BUILT_IN_IMAGES
from benchmarks.workloads.images.data.native import EXTRA_CORRUPTIONS
from benchmarks.workloads.images.data.source import ImageSource

__all__ = ["BUILT_IN_IMAGES", "EXTRA_CORRUPTIONS", "ImageSource"]
