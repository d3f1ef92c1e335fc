"""Augmentation of whole batches on the device, with separate randomness for each image.

Images are (N, C, H, W) tensors. Every random choice is made on the host, from a row of uniform
numbers per image, so nothing is read back from the device and no global generator is touched.
"""

from benchmarks.workloads.images.augment.recipe import Augmentation

__all__ = ["Augmentation"]
