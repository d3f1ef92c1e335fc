"""A task's `augment:` block."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StrictInt, field_validator, model_validator

from benchmarks.settings import Settings

LARGEST_SIDE = 4096
STRONGEST = 30


def _rising(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"give the lower bound first: [{bounds[1]}, {bounds[0]}]")
    return bounds


Pixels = Annotated[StrictInt, Field(ge=1, le=LARGEST_SIDE)]
Strength = Annotated[float, Field(ge=0, le=1, strict=True)]
_Share = Annotated[float, Field(gt=0, le=1)]
_Ratio = Annotated[float, Field(gt=0)]
Shares = Annotated[tuple[_Share, _Share], AfterValidator(_rising)]
Ratios = Annotated[tuple[_Ratio, _Ratio], AfterValidator(_rising)]
Interpolation = Literal["bilinear", "bicubic"]


class Crop(Settings):
    """Pad each side, then cut out a window of the original size."""

    padding: Pixels
    mode: Literal["zeros", "reflect"] = "zeros"


class ResizedCrop(Settings):
    """Cut out a box of random area and shape, and resize it."""

    size: Pixels | None = None
    """The side of the result. By default the images keep their size."""
    scale: Shares = (0.08, 1.0)
    ratio: Ratios = (3 / 4, 4 / 3)
    interpolation: Interpolation = "bilinear"


class RandAugment(Settings):
    operations: Annotated[StrictInt, Field(ge=1, le=16)] = 2
    magnitude: Annotated[StrictInt, Field(ge=0, le=STRONGEST)] = 9


class Jitter(Settings):
    """Each factor is uniform within its strength of 1. They apply in a random order."""

    brightness: Strength = 0.0
    contrast: Strength = 0.0
    saturation: Strength = 0.0


class Erase(Settings):
    """Zero a box of random area and shape."""

    probability: Strength = 0.5
    scale: Shares = (0.02, 0.33)
    ratio: Ratios = (0.3, 3.3)


class EvaluationResize(Settings):
    """For validation and test images: resize, then keep the centre at the training size."""

    resize: Pixels
    """The shorter side after resizing."""
    interpolation: Interpolation = "bilinear"


class Augmentation(Settings):
    """The steps apply in this order. Normalising comes between `jitter` and `cutout`."""

    resized_crop: ResizedCrop | None = None
    crop: Crop | None = None
    auto_augment: Literal["cifar10", "imagenet", "svhn"] | None = None
    rand_augment: RandAugment | None = None
    flip: bool = False
    jitter: Jitter | None = None
    cutout: Pixels | None = None
    """The side of a zeroed square, which may hang over the edge."""
    erase: Erase | None = None
    evaluation: EvaluationResize | None = None

    @model_validator(mode="before")
    @classmethod
    def _false_is_off(cls, block: Any) -> Any:
        if not isinstance(block, dict):
            return block
        return {k: v for k, v in block.items() if v is not False or k not in cls.model_fields}

    @field_validator("resized_crop", "rand_augment", "erase", mode="before")
    @classmethod
    def _true_is_the_defaults(cls, value: object) -> object:
        return {} if value is True else value

    @field_validator("crop", mode="before")
    @classmethod
    def _a_number_is_the_padding(cls, value: object) -> object:
        return {"padding": value} if isinstance(value, int) else value

    @field_validator("jitter", mode="before")
    @classmethod
    def _a_number_is_every_strength(cls, value: object) -> object:
        is_number = isinstance(value, int | float)
        return dict.fromkeys(Jitter.model_fields, value) if is_number else value

    @model_validator(mode="after")
    def _evaluation_covers_the_crop(self) -> Self:
        size = self.resized_crop and self.resized_crop.size
        if size and self.evaluation and self.evaluation.resize < size:
            raise ValueError(f"evaluation.resize must be at least resized_crop.size, {size}")
        return self
