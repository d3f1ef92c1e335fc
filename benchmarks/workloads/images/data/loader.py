"""Images from the user's own function."""

import hashlib
import random
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.errors import InputError, unknown
from benchmarks.paths import Paths
from benchmarks.plugins import blaming, load_plugin, plugin_identity
from benchmarks.workloads.files.cache import CacheEntry, digest
from benchmarks.workloads.images.data.origin import ImageOrigin
from benchmarks.workloads.images.data.pixels import as_images
from benchmarks.workloads.images.data.shards import Picture, Shard, as_labels, split_named

_FORMS = (
    "Return (images, labels), a data set of (image, label) pairs, "
    "or a dict of either under 'train' and 'test'"
)
_SECOND_LOOKS = 500
"""Enough to catch a transform that alters one image in a hundred."""
_contents: dict[tuple[str, Paths], str] = {}
"""A hash of what each loader gave in this run, so that the next trial need not run it."""


@dataclass(frozen=True)
class Loader(ImageOrigin):
    args: dict[str, Any]
    files: tuple[str, ...] | None

    def needed(self) -> str | None:
        known = self.files is not None or self._run in _contents
        return None if known and self._entry().ready else f"run {self.title} and decode its images"

    @cached_property
    def _call(self) -> str:
        code = plugin_identity(self.title, self.paths)
        return digest([code, self.args, str(self.paths.suite_dir)])

    @property
    def _run(self) -> tuple[str, Paths]:
        return self._call, self.paths

    def _entry(self) -> CacheEntry:
        if self.files is not None:
            sources = [self.paths.resolve(file) for file in self.files]
            if absent := [source for source in sources if not source.exists()]:
                raise InputError(
                    f"{absent[0]} is in the `files` of {self.title} but does not exist"
                )
            return self._entry_for("loaded", sources, self._call)
        # Nothing says what the loader reads, so only its output can show that the data changed.
        if self._run not in _contents:
            with self._as_users_code():
                _contents[self._run] = _hash(self._load())
        return CacheEntry(self._entry_for("loaded", [], self._call).slot, _contents[self._run])

    def _build(self, folder: Path) -> None:
        with self._as_users_code():
            if self.files is None and _hash(self._load()) != _contents[self._run]:
                raise InputError(
                    "it gave different images when called again, so paired trials "
                    "would not share their data. Seed its generators"
                )
        with self._as_users_code():
            super()._build(folder)

    def _read(self, scratch: Path) -> list[Shard]:
        return self._load()

    def _load(self) -> list[Shard]:
        result = load_plugin(self.title, self.paths)(**deepcopy(self.args))
        shards = []
        for name, part in (result if isinstance(result, Mapping) else {"train": result}).items():
            if (split := split_named(str(name))) is None:
                raise InputError(unknown("split", name, ["train", "val", "test"]))
            shards.append(_shard(split, f"the {name} split", part))
        return shards

    @contextmanager
    def _as_users_code(self) -> Iterator[None]:
        """In the suite's folder, under seeded global generators, and blamed for what it raises."""
        python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
        try:
            with (
                blaming(self.title),
                chdir(self.paths.suite_dir),
                torch.random.fork_rng(devices=[]),
            ):
                random.seed(0)
                np.random.seed(0)  # noqa: NPY002
                torch.default_generator.manual_seed(0)
                yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002


def _shard(split: str, origin: str, part: Any) -> Shard:
    if isinstance(part, tuple) and len(part) == 2:
        images, labels = part
        if not _starts_with_label(labels):
            raise InputError(f"{origin} is a pair, but not of images and labels. {_FORMS}")
        labels = as_labels(labels, origin)
        if isinstance(images, np.ndarray | torch.Tensor) and np.ndim(images) > 1:
            return Shard(split, origin, labels, as_images(images, origin))
        if len(images) != len(labels):
            raise InputError(f"{origin} has {len(images)} images but {len(labels)} labels")
        part = list(zip(images, labels, strict=True))
    if not (_is_indexed(part) and isinstance(part[0], tuple | list) and len(part[0]) == 2):
        raise InputError(
            f"{origin} is a {type(part).__name__} without (image, label) pairs. {_FORMS}"
        )
    _refuse_random_transforms(origin, part)
    labels = as_labels([np.asarray(part[row][1]) for row in range(len(part))], origin)
    return Shard(split, origin, labels, partial(_pictures, origin, part))


def _refuse_random_transforms(origin: str, pairs: Any) -> None:
    if isinstance(pairs, list | tuple):
        return
    for row in np.linspace(0, len(pairs) - 1, _SECOND_LOOKS).astype(int).tolist():
        if _stored(pairs[row][0]) != _stored(pairs[row][0]):
            raise InputError(
                f"image {row} in {origin} differs each time it is read, as with a random "
                "transform. A loader's images are stored once, so one draw would serve all epochs. "
                "Remove the transform and use the task's `augment`, or write a "
                "`workload: file.py:build`, which reads its data live (docs/workloads.md)"
            )


def _is_indexed(items: Any) -> bool:
    return hasattr(items, "__len__") and hasattr(items, "__getitem__") and len(items) > 0


def _starts_with_label(items: Any) -> bool:
    if not _is_indexed(items):
        return False
    first = next(iter(items))
    return not isinstance(first, tuple) and np.ndim(first) < 2


def _pictures(origin: str, pairs: Any) -> Iterator[Picture]:
    for row in range(len(pairs)):
        image = pairs[row][0]
        yield Picture(str(image) if _is_path(image) else f"image {row} in {origin}", image)


def _is_path(image: object) -> bool:
    return isinstance(image, str | PathLike)


def _hash(shards: list[Shard]) -> str:
    content = hashlib.sha256()
    for shard in shards:
        content.update(repr((shard.split, shard.labels.tolist())).encode())
        images = shard.images
        for image in images if isinstance(images, np.ndarray) else (p.content for p in images()):
            content.update(_stored(image))
    return content.hexdigest()[:16]


def _stored(image: Any) -> bytes:
    if _is_path(image):
        return Path(image).read_bytes()
    values = np.asarray(image)
    palette = image.getpalette() if hasattr(image, "getpalette") else None
    return repr((values.shape, palette)).encode() + values.tobytes()
