"""Random rectangles, from uniform numbers in [0, 1): one row of them for each image."""

from typing import NamedTuple

import numpy as np

from benchmarks.workloads.images.augment.recipe import Erase, ResizedCrop
from benchmarks.workloads.images.augment.transfer import Floats, Integers

_ATTEMPTS = 10  # As in torchvision.
BOX_DRAWS = 2 + 2 * _ATTEMPTS


class Boxes(NamedTuple):
    top: Integers
    left: Integers
    height: Integers
    width: Integers


def pick(uniform: Floats, choices: int | Integers) -> Integers:
    """Integers in range(choices), each equally likely."""
    return (uniform * choices).astype(np.int64)


def squares(uniform: Floats, size: tuple[int, int], side: int) -> Boxes:
    """Cutout's squares (DeVries and Taylor 2017), centred on any pixel. Takes two draws."""
    top, left = (pick(uniform[:, axis], size[axis]) - side // 2 for axis in (0, 1))
    sides = np.full(len(uniform), side)
    return Boxes(top, left, sides, sides)


def crop_boxes(uniform: Floats, size: tuple[int, int], crop: ResizedCrop) -> Boxes:
    """Where no attempt fits, the largest central box of a permitted ratio."""
    height, width = size
    widths, heights = _attempts(uniform, height * width, crop)
    fits = (heights > 0) & (heights <= height) & (widths > 0) & (widths <= width)
    central_height = max(1, min(height, round(width / crop.ratio[0])))
    central_width = max(1, min(width, round(height * crop.ratio[1])))
    top, left = (height - central_height) // 2, (width - central_width) // 2
    return _first(uniform, size, heights, widths, fits, (top, left, central_height, central_width))


def erased_boxes(uniform: Floats, size: tuple[int, int], erase: Erase) -> Boxes:
    """Empty for an image that is spared. Takes one draw more than BOX_DRAWS."""
    heights, widths = _attempts(uniform, size[0] * size[1], erase)
    fits = (heights < size[0]) & (widths < size[1]) & (uniform[:, -1:] < erase.probability)
    return _first(uniform, size, heights, widths, fits, (0, 0, 0, 0))


def _attempts(uniform: Floats, area: int, shape: ResizedCrop | Erase) -> Integers:
    """Pairs of sides whose area is uniform and whose ratio is log-uniform."""
    areas = area * np.interp(uniform[:, 2:BOX_DRAWS:2], (0, 1), shape.scale)
    ratios = np.exp(np.interp(uniform[:, 3:BOX_DRAWS:2], (0, 1), np.log(shape.ratio)))
    return np.sqrt([areas * ratios, areas / ratios]).round().astype(np.int64)


def _first(
    uniform: Floats,
    size: tuple[int, int],
    heights: Integers,
    widths: Integers,
    fits: np.typing.NDArray[np.bool_],
    otherwise: tuple[int, int, int, int],
) -> Boxes:
    first = np.arange(len(fits)), fits.argmax(axis=1)
    height, width = heights[first], widths[first]
    top, left = pick(uniform[:, 0], size[0] - height + 1), pick(uniform[:, 1], size[1] - width + 1)
    return Boxes(*np.where(fits[first], [top, left, height, width], np.array(otherwise)[:, None]))
