"""From stored uint8 images to a model's inputs."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from benchmarks.errors import InputError
from benchmarks.workloads.images.augment import boxes, colour, geometry, policies
from benchmarks.workloads.images.augment.recipe import Augmentation, Jitter
from benchmarks.workloads.images.augment.transfer import Floats, upload


class _Step(NamedTuple):
    draws: int
    """How many uniform numbers it takes for each image."""
    apply: Callable[[torch.Tensor, Floats], torch.Tensor]


class Pipeline:
    """A recipe made ready for images of one shape. It may overwrite the images it is given."""

    def __init__(
        self,
        recipe: Augmentation,
        shape: tuple[int, ...],
        mean: Floats,
        deviation: Floats,
        device: torch.device,
    ) -> None:
        """`shape` is (C, H, W). `mean` and `deviation` are per channel, from 0 to 255."""
        self._recipe = recipe
        self._stored = shape[1], shape[2]
        side = recipe.resized_crop and recipe.resized_crop.size
        self._size = (side, side) if side else self._stored
        self.output_shape = (shape[0], *self._size)
        self.normalization = mean, deviation
        self._mean = upload(mean, device).view(-1, 1, 1) if mean.any() else None
        self._deviation = upload(deviation, device).view(-1, 1, 1)
        self._refuse_what_cannot_fit()
        self._steps = [*self._steps_on_bytes(), *self._steps_on_floats()]
        self._draws = sum(step.draws for step in self._steps)

    def for_training(self, images: torch.Tensor, random: np.random.RandomState) -> torch.Tensor:
        """Each image takes the next row of draws, so it does not matter how they are batched."""
        uniform = random.random_sample((len(images), self._draws))
        for step in self._steps:
            images = step.apply(images, uniform[:, : step.draws])
            uniform = uniform[:, step.draws :]
        return _channels_last(images)

    def for_scoring(self, images: torch.Tensor) -> torch.Tensor:
        resizing = self._recipe.evaluation or self._recipe.resized_crop
        if resizing and self._scoring_size != self._stored:
            whole = boxes.Boxes(*np.tile([[0], [0], *zip(self._stored)], len(images)))
            images = geometry.resized_crop(
                images, whole, self._scoring_size, resizing.interpolation
            )
        height, width = self._size
        top, left = round((images.shape[2] - height) / 2), round((images.shape[3] - width) / 2)
        centre = images[..., top : top + height, left : left + width]
        return _channels_last(self._normalize(centre))

    @property
    def _scoring_size(self) -> tuple[int, int]:
        """The size before the centre is cut out."""
        side = self._recipe.evaluation.resize if self._recipe.evaluation else min(self._size)
        height, width = self._stored
        return side * height // min(self._stored), side * width // min(self._stored)

    def _refuse_what_cannot_fit(self) -> None:
        recipe, side = self._recipe, min(self._size)
        images = f"images of {self._size[0]}x{self._size[1]} pixels"
        if recipe.crop and recipe.crop.padding >= side:
            raise InputError(f"augment.crop.padding must be under {side} for {images}")
        if recipe.cutout and recipe.cutout > side:
            raise InputError(f"augment.cutout must be at most {side} for {images}")
        if recipe.evaluation and recipe.evaluation.resize < side:
            raise InputError(f"augment.evaluation.resize must be at least {side} for {images}")

    def _steps_on_bytes(self) -> Iterator[_Step]:
        if resized := self._recipe.resized_crop:
            yield _Step(
                boxes.BOX_DRAWS,
                lambda x, u: geometry.resized_crop(
                    x, boxes.crop_boxes(u, self._stored, resized), self._size, resized.interpolation
                ),
            )
        if crop := self._recipe.crop:
            shifts = 2 * crop.padding + 1
            yield _Step(2, lambda x, u: geometry.padded_crop(x, crop, boxes.pick(u, shifts)))
        if name := self._recipe.auto_augment:
            yield _Step(
                policies.AUTO_AUGMENT_DRAWS, lambda x, u: policies.auto_augment_(x, u, name)
            )
        if rand := self._recipe.rand_augment:
            yield _Step(2 * rand.operations, lambda x, u: policies.rand_augment_(x, u, rand))
        if self._recipe.flip:
            yield _Step(1, lambda x, u: geometry.flip_(x, u[:, 0] < 0.5))

    def _steps_on_floats(self) -> Iterator[_Step]:
        if jitter := self._recipe.jitter:
            yield _Step(6, lambda x, u: _jitter(x, u, jitter))
        yield _Step(0, lambda x, u: self._normalize(x))
        if side := self._recipe.cutout:
            yield _Step(2, lambda x, u: geometry.blank_(x, boxes.squares(u, self._size, side)))
        if erase := self._recipe.erase:
            yield _Step(
                boxes.BOX_DRAWS + 1,
                lambda x, u: geometry.blank_(x, boxes.erased_boxes(u, self._size, erase)),
            )

    def _normalize(self, images: torch.Tensor) -> torch.Tensor:
        pixels = images.float()
        if self._mean is not None:
            pixels.sub_(self._mean)
        return pixels.div_(self._deviation)


def _jitter(images: torch.Tensor, uniform: Floats, jitter: Jitter) -> torch.Tensor:
    """Three draws shuffle the kinds, and three more give their factors."""
    strengths = np.array([jitter.brightness, jitter.contrast, jitter.saturation])
    pixels = images.float()
    for kinds, draw in zip(uniform[:, :3].argsort(axis=1).T, uniform[:, 3:].T, strict=True):
        colour.adjust_(pixels, kinds, 1 + strengths[kinds] * (2 * draw - 1))
    return pixels


def _channels_last(images: torch.Tensor) -> torch.Tensor:
    # The steps work on whole planes, where the CPU's vector instructions apply.
    if images.shape[1] == 1:
        return images.contiguous()
    return torch.stack(images.unbind(1), dim=3).permute(0, 3, 1, 2)
