"""Host arrays to the device, without waiting for it."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


def upload(array: NDArray[Any], device: torch.device) -> torch.Tensor:
    """The array on the device, with float64 narrowed to float32. On CPU it may share memory."""
    tensor = torch.from_numpy(array.astype(np.float32) if array.dtype == np.float64 else array)
    if device.type == "cuda":
        # A copy from pageable memory may wait for all the work that is queued.
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def per_image(values: NDArray[Any], images: torch.Tensor) -> torch.Tensor:
    """One value for each image, shaped to broadcast over its pixels."""
    return upload(values, images.device).view(-1, 1, 1, 1)
