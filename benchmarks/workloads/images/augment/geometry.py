"""Operations that move or blank pixels. Each image has its own parameters."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from benchmarks.workloads.images.augment.boxes import Boxes
from benchmarks.workloads.images.augment.recipe import Crop, Interpolation
from benchmarks.workloads.images.augment.transfer import Floats, Integers, upload


def padded_crop(images: torch.Tensor, crop: Crop, corners: Integers) -> torch.Tensor:
    """Windows of the images' own size, at (top, left) `corners` in the padded images."""
    count, _, height, width = images.shape
    mode = "constant" if crop.mode == "zeros" else crop.mode
    padded = functional.pad(images, [crop.padding] * 4, mode)
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)
    top, left = upload(corners, images.device).unbind(1)
    return windows[torch.arange(count, device=images.device), :, top, left]


def flip_(images: torch.Tensor, chosen: NDArray[np.bool_]) -> torch.Tensor:
    """Mirror the chosen images left to right, in place."""
    rows = upload(np.flatnonzero(chosen), images.device)
    return images.index_copy_(0, rows, images.index_select(0, rows).flip(3))


def blank_(images: torch.Tensor, boxes: Boxes) -> torch.Tensor:
    """Zero each box, in place. A box may hang over the edge."""
    rows = upload(_within(boxes.top, boxes.height, images.shape[2]), images.device)
    columns = upload(_within(boxes.left, boxes.width, images.shape[3]), images.device)
    return images.mul_(1 - rows[:, None, :, None] * columns[:, None, None, :])


def _within(start: Integers, length: Integers, side: int) -> NDArray[np.float32]:
    offset = np.arange(side) - start[:, None]
    return ((offset >= 0) & (offset < length[:, None])).astype(np.float32)


def warp(images: torch.Tensor, matrices: Floats) -> torch.Tensor:
    """Nearest-neighbour affine maps of uint8 images, black outside.

    A (2, 3) matrix takes an output pixel's (x, y, 1), from the image's centre, to its source.
    """
    count, channels, height, width = images.shape
    device = images.device
    maps = upload(matrices, device)[..., None, None]
    x = torch.arange(width, device=device) - (width - 1) / 2
    y = torch.arange(height, device=device)[:, None] - (height - 1) / 2

    def source(axis: int, side: int) -> torch.Tensor:
        across, down, shift = maps[:, axis].unbind(1)
        return (across * x + (down * y + (shift + (side - 1) / 2))).round_().clamp_(-1, side)

    # Whatever falls outside lands on a black frame.
    framed = functional.pad(images, [1] * 4).flatten(2)
    pixels = source(0, width).int().add_(source(1, height).int(), alpha=width + 2).add_(width + 3)
    index = pixels.long().view(count, 1, -1).expand(-1, channels, -1)
    return framed.gather(2, index).view(images.shape)


def resized_crop(
    images: torch.Tensor, boxes: Boxes, size: tuple[int, int], interpolation: Interpolation
) -> torch.Tensor:
    """Each uint8 image's box resized to `size`, with the antialiasing filters of Pillow."""
    tall = _resample_rows(images.float(), boxes.top, boxes.height, size[0], interpolation)
    wide = _resample_rows(tall.mT, boxes.left, boxes.width, size[1], interpolation)
    return wide.round_().clamp_(0, 255).byte().mT.contiguous()


def _resample_rows(
    images: torch.Tensor, start: Integers, length: Integers, rows: int, kind: Interpolation
) -> torch.Tensor:
    """Each new row is a weighted sum of a few old ones, which is what an embedding bag computes."""
    count, channels, height, width = images.shape
    lengths, which = np.unique(length, return_inverse=True)
    taps, weights = _filters(lengths, rows, height, kind)
    planes = torch.arange(count * channels, device=images.device).view(count, channels, 1, 1)
    index = upload(taps[which] + start[:, None, None], images.device)[:, None] + planes * height
    shares = upload(weights[which], images.device)[:, None].expand(index.shape)
    sums = functional.embedding_bag(
        index.flatten(0, 2),
        images.contiguous().view(-1, width),
        per_sample_weights=shares.flatten(0, 2),
        mode="sum",
    )
    return sums.view(count, channels, rows, width)


def _filters(
    lengths: Integers, rows: int, longest: int, kind: Interpolation
) -> tuple[Integers, Floats]:
    """For each length and new row: the old rows that it draws on, and their weights."""
    length = lengths[:, None, None]
    reach = math.ceil((2 if kind == "bicubic" else 1) * max(longest / rows, 1))
    centre = (np.arange(rows)[:, None] + 0.5) * length / rows - 0.5
    taps = np.floor(centre).astype(np.int64) + np.arange(1 - reach, reach + 1)
    d = np.abs(taps - centre) / np.maximum(length / rows, 1)
    if kind == "bicubic":  # Keys' kernel with a = -0.5.
        near, far = (1.5 * d - 2.5) * d * d + 1, ((2.5 - 0.5 * d) * d - 4) * d + 2
        weights = np.where(d < 1, near, far * (d < 2))
    else:
        weights = np.maximum(1 - d, 0)
    weights *= (taps >= 0) & (taps < length)
    return taps.clip(0, length - 1), weights / weights.sum(axis=2, keepdims=True)
