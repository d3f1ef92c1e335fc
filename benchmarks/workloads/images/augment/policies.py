"""AutoAugment (Cubuk et al. 2019) and RandAugment (2020), with torchvision's magnitudes."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.workloads.images.augment import colour
from benchmarks.workloads.images.augment.boxes import pick
from benchmarks.workloads.images.augment.geometry import warp
from benchmarks.workloads.images.augment.recipe import STRONGEST, RandAugment
from benchmarks.workloads.images.augment.transfer import Floats, Integers, upload

AUTO_AUGMENT_DRAWS = 5
_Operation = Callable[[torch.Tensor, Floats], torch.Tensor]


def _affine(images: torch.Tensor, **entries: Floats) -> torch.Tensor:
    """Warp by the identity with entries replaced: `xy` is source x per output y, `xc` its shift."""
    matrices = np.tile(np.eye(2, 3), (len(images), 1, 1))
    for name, values in entries.items():
        matrices[:, "xy".index(name[0]), "xyc".index(name[1])] = values
    return warp(images, matrices)


def _shear_x(images: torch.Tensor, level: Floats) -> torch.Tensor:
    # About the top left corner, as in the original.
    return _affine(images, xy=0.3 * level, xc=0.3 * level * images.shape[2] / 2)


def _shear_y(images: torch.Tensor, level: Floats) -> torch.Tensor:
    return _affine(images, yx=0.3 * level, yc=0.3 * level * images.shape[3] / 2)


def _shift(level: Floats, side: int) -> Floats:
    return -np.trunc(level * side * 150 / 331)


def _rotate(images: torch.Tensor, level: Floats) -> torch.Tensor:
    cos, sin = np.cos(np.radians(30 * level)), np.sin(np.radians(30 * level))
    return _affine(images, xx=cos, xy=-sin, yx=sin, yy=cos)


def _adjusting(kind: int) -> _Operation:
    def adjust(images: torch.Tensor, level: Floats) -> torch.Tensor:
        return colour.adjust_(images.float(), np.full(len(level), kind), 1 + 0.9 * level).byte()

    return adjust


# Each takes uint8 images and a level in [-1, 1] for each. RandAugment uses all but the last.
OPERATIONS: dict[str, _Operation] = {
    "Identity": lambda images, level: images,
    "ShearX": _shear_x,
    "ShearY": _shear_y,
    "TranslateX": lambda images, level: _affine(images, xc=_shift(level, images.shape[3])),
    "TranslateY": lambda images, level: _affine(images, yc=_shift(level, images.shape[2])),
    "Rotate": _rotate,
    "Brightness": _adjusting(colour.BRIGHTNESS),
    "Color": _adjusting(colour.SATURATION),
    "Contrast": _adjusting(colour.CONTRAST),
    "Sharpness": lambda images, level: colour.sharpen(images, 1 + 0.9 * level),
    "Posterize": lambda images, level: colour.posterize(images, np.round(8 - 4 * abs(level))),
    "Solarize": lambda images, level: colour.solarize(images, 255 - 255 * abs(level)),
    "AutoContrast": lambda images, level: colour.autocontrast(images),
    "Equalize": lambda images, level: colour.equalize(images),
    "Invert": lambda images, level: ~images,
}


def rand_augment_(images: torch.Tensor, uniform: Floats, settings: RandAugment) -> torch.Tensor:
    """In place. Takes two draws for each operation."""
    for choice, sign in uniform.T.reshape(settings.operations, 2, -1):
        levels = np.copysign(settings.magnitude / STRONGEST, sign - 0.5)
        _apply_(images, pick(choice, len(OPERATIONS) - 1), levels)
    return images


def auto_augment_(images: torch.Tensor, uniform: Floats, name: str) -> torch.Tensor:
    """In place: one of the policy's pairs of operations for each image."""
    policy = _policy(name)
    pair = pick(uniform[:, 0], len(policy.operation))
    for step, (luck, sign) in enumerate(uniform.T[1:].reshape(2, 2, -1)):
        operations = np.where(
            luck < policy.probability[pair, step], policy.operation[pair, step], 0
        )
        _apply_(images, operations, np.copysign(policy.level[pair, step], sign - 0.5))
    return images


def _apply_(images: torch.Tensor, choices: Integers, levels: Floats) -> None:
    """Run each operation once, on the images that chose it."""
    for index, operation in enumerate(OPERATIONS.values()):
        chosen = np.flatnonzero(choices == index)
        if index and len(chosen):
            rows = upload(chosen, images.device)
            images.index_copy_(0, rows, operation(images.index_select(0, rows), levels[chosen]))


class _Policy(NamedTuple):
    """Arrays of shape (pairs, 2)."""

    operation: Integers
    probability: Floats
    level: Floats


@cache
def _policy(name: str) -> _Policy:
    from torchvision.transforms import AutoAugment, AutoAugmentPolicy

    pairs = AutoAugment(AutoAugmentPolicy(name)).policies
    names = list(OPERATIONS)
    table = np.array([[(names.index(op), p, (m or 0) / 9) for op, p, m in pair] for pair in pairs])
    return _Policy(table[..., 0].astype(np.int64), table[..., 1], table[..., 2])
