"""A place that images come from, and the way from there into the cache."""

import tempfile
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks.errors import InputError
from benchmarks.paths import Paths
from benchmarks.workloads.files.cache import CacheEntry
from benchmarks.workloads.images.data.decoded import FORMAT, Decoded, number_classes, write_decoded
from benchmarks.workloads.images.data.depth import Depth
from benchmarks.workloads.images.data.pixels import Shape, survey
from benchmarks.workloads.images.data.shards import Shard, train_and_test


class Decoding(NamedTuple):
    size: tuple[int, int] | None
    classes: int | None


@dataclass(frozen=True)
class ImageOrigin(ABC):
    title: str
    """The data set's name, path or loader, as written in the suite."""
    decoding: Decoding
    paths: Paths

    def needed(self) -> str | None:
        return None if self._entry().ready else f"decode {self.title}"

    def prepare(self) -> Decoded:
        return Decoded.load(self._entry().build_once(self._build))

    @abstractmethod
    def _entry(self) -> CacheEntry: ...

    @abstractmethod
    def _read(self, scratch: Path) -> list[Shard]:
        """`scratch` is an empty folder that lasts until the shards are decoded."""

    def _entry_for(self, name: str, sources: list[Path], *settings: object) -> CacheEntry:
        key = [FORMAT, self.decoding, *settings]
        return CacheEntry.of(self.paths.cache_dir, name, sources, key)

    def _build(self, folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            shards = [shard for shard in self._read(Path(scratch)) if len(shard.labels)]
            shards, classes = self._numbered(train_and_test(shards))
            kept = self.decoding.classes or classes
            if kept > classes:
                raise InputError(f"{self.title} has {classes} classes, so it cannot keep {kept}")
            write_decoded(folder, self.title, shards, *self._survey(shards), kept)

    def _numbered(self, shards: list[Shard]) -> tuple[list[Shard], int]:
        if not any(shard.split == "train" for shard in shards):
            raise InputError(f"{self.title} has no training images")
        shards, classes = number_classes(shards)
        if classes < 2:
            raise InputError(f"{self.title} has only one class. Classifying takes two or more")
        return shards, classes

    def _survey(self, shards: list[Shard]) -> tuple[Shape, Depth]:
        return survey(shards, self.decoding.size)
