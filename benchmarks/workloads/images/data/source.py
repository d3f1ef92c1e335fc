"""A task's `dataset:` block, for images."""

from typing import Annotated, Any, Self

import numpy as np
import torch
from pydantic import Field, JsonValue, StrictInt, field_validator, model_validator

from benchmarks.errors import InputError, unknown
from benchmarks.paths import Paths
from benchmarks.plugins import is_plugin
from benchmarks.settings import Settings
from benchmarks.workloads.files.cache import digest
from benchmarks.workloads.images.augment.pipeline import Pipeline
from benchmarks.workloads.images.augment.recipe import Augmentation, Pixels
from benchmarks.workloads.images.data.batching import ImageData, ImageSplit
from benchmarks.workloads.images.data.built_in import BuiltIn, Digits
from benchmarks.workloads.images.data.catalogue import BUILT_IN_IMAGES
from benchmarks.workloads.images.data.decoded import Decoded
from benchmarks.workloads.images.data.loader import Loader
from benchmarks.workloads.images.data.origin import Decoding, ImageOrigin
from benchmarks.workloads.images.data.own import OwnFiles
from benchmarks.workloads.supervised.data import Holdout, Kind, LabelledData

_DEFAULT_TEST = Holdout(size=0.2)


class ImageSource(Settings):
    """Exactly one of `name`, `path` and `loader` says where the images are."""

    name: str | None = None
    path: Annotated[str, Field(min_length=1)] | None = None
    label: str | None = None
    """With `path`: the Parquet column of labels."""
    loader: str | None = None
    args: dict[str, JsonValue] = Field(default_factory=dict)
    files: tuple[str, ...] | None = None
    """With `loader`: all that it reads. It then runs again only when one of these changes."""

    size: Pixels | tuple[Pixels, Pixels] | None = None
    """The side, or the height and width, after decoding."""
    classes: Annotated[StrictInt, Field(ge=2)] | None = None
    """Keep only the first so many."""
    test: Holdout | None = None
    """For data without a test split. By default a fifth of the rows, with seed 42."""
    normalize: bool = True
    """To the training rows' mean and deviation, by channel. If false, only scale to [0, 1]."""

    @field_validator("name")
    @classmethod
    def _is_built_in(cls, name: str | None) -> str | None:
        if name is not None and name not in BUILT_IN_IMAGES:
            raise ValueError(unknown("data set", name, BUILT_IN_IMAGES))
        return name

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        if [self.name, self.path, self.loader].count(None) != 2:
            raise ValueError("give exactly one of `name`, `path` and `loader`")
        if self.loader is not None and not is_plugin(self.loader):
            raise ValueError("write `loader` as file.py:function or package.module:function")
        if self.loader is None and (self.args or self.files is not None):
            raise ValueError("`args` and `files` go with `loader`")
        if self.path is None and self.label is not None:
            raise ValueError("`label` goes with `path`")
        return self

    @property
    def kind(self) -> Kind:
        return "classification"

    def identity(self) -> dict[str, Any]:
        """The settings that affect results. Those that only find the images are left to `prepare`'s
        fingerprint, so that moving the data changes nothing."""
        return self.model_dump(
            mode="json", include={"name", "size", "classes", "test", "normalize"}
        )

    def needed(self, paths: Paths) -> str | None:
        """What `prepare` still has to download or decode. Writes and fetches nothing."""
        return "; ".join(filter(None, (o.needed() for o in self._origins(paths)))) or None

    def prepare(self, paths: Paths) -> str:
        """Fetch, decode and cache what is missing. Returns a fingerprint of the decoded content."""
        return digest([part.fingerprint for part in self._decoded(paths)])

    def open(
        self,
        paths: Paths,
        *,
        validation: Holdout,
        seed: int,
        augmentation: Augmentation,
        device: torch.device,
    ) -> LabelledData:
        """One trial's data. `seed` is the trial's, for a holdout that follows it."""
        data, *others = self._decoded(paths)
        rows = data.rows("train")
        if "test" in data.splits:
            test = data.rows("test")
        else:
            rows, test = (
                rows[part] for part in (self.test or _DEFAULT_TEST).split(len(rows), seed)
            )
        train, val = (rows[part] for part in validation.split(len(rows), seed))
        splits = {
            "train": ImageSplit(data, train),
            "val": ImageSplit(data, val),
            "test": ImageSplit(data, test),
        }
        splits |= {
            name: ImageSplit(other, other.rows(name)) for other in others for name in other.splits
        }
        unit = np.array([[0.0], [255.0]])
        mean, deviation = data.mean_and_deviation(train) if self.normalize else unit
        pipeline = Pipeline(augmentation, data.images.shape[1:], mean, deviation, device)
        return ImageData(splits, pipeline, device)

    def _decoded(self, paths: Paths) -> list[Decoded]:
        origins = self._origins(paths)
        parts = [origin.prepare() for origin in origins]
        if self.test and "test" in parts[0].splits:
            raise InputError(f"{origins[0].title} has a test split of its own. Remove `test`")
        return parts

    def _origins(self, paths: Paths) -> list[ImageOrigin]:
        """The one to train on, then any that only add test splits."""
        size = (self.size, self.size) if isinstance(self.size, int) else self.size
        decoding = Decoding(size, self.classes)
        if self.path is not None:
            return [OwnFiles(self.path, decoding, paths, self.label)]
        if self.loader is not None:
            return [Loader(self.loader, decoding, paths, self.args, self.files)]
        assert self.name is not None
        if self.name == "digits":
            return [Digits(self.name, decoding, paths)]
        own = BuiltIn(self.name, decoding, paths)
        if self.name == "cifar100-c":
            return [BuiltIn("cifar100", decoding, paths, also_in=self.name), own]
        return [own]
