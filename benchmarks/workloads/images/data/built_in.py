"""Finding a built-in data set in DIR/NAME, in whichever form it was left there, or fetching it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from benchmarks.errors import InputError
from benchmarks.workloads.files.cache import CacheEntry, visible_files
from benchmarks.workloads.files.download import Download
from benchmarks.workloads.files.folders import DataFolder
from benchmarks.workloads.images.data.archives import is_archive, unpacked
from benchmarks.workloads.images.data.catalogue import CATALOGUE, Published
from benchmarks.workloads.images.data.decoded import Decoded
from benchmarks.workloads.images.data.depth import Depth
from benchmarks.workloads.images.data.native import read_digits
from benchmarks.workloads.images.data.origin import ImageOrigin
from benchmarks.workloads.images.data.parquet import read_parquets
from benchmarks.workloads.images.data.pixels import Shape, survey
from benchmarks.workloads.images.data.shards import Shard, split_of_file


class Digits(ImageOrigin):
    def _entry(self) -> CacheEntry:
        return self._entry_for(self.title, [])

    def _read(self, scratch: Path) -> list[Shard]:
        return read_digits()


@dataclass(frozen=True)
class BuiltIn(ImageOrigin):
    also_in: str | None = None
    """Another data set's name, whose folder may hold this one too."""

    def needed(self) -> str | None:
        if remote := [folder for folder in self._folders if folder.needs_copy]:
            return f"copy {remote[0]} to this node and decode {self.title}"
        if self._entry().ready:
            return None
        if missing := self._missing():
            urls = ", ".join(download.url for download in missing)
            return f"download {urls} to {self._folder.for_downloads}"
        return f"decode {self.title}"

    def prepare(self) -> Decoded:
        if (entry := self._entry()).ready:
            return Decoded.load(entry.folder)
        missing = self._missing()
        for index, download in enumerate(missing):
            try:
                download.into(self._folder)
            except InputError as error:
                others = "".join(f", and likewise {later.url}" for later in missing[index + 1 :])
                raise InputError(f"{error}{others}") from error
        return super().prepare()

    @property
    def _published(self) -> Published:
        return CATALOGUE[self.title]

    @cached_property
    def _folders(self) -> list[DataFolder]:
        return [DataFolder(name, self.paths) for name in (self.title, self.also_in) if name]

    @property
    def _folder(self) -> DataFolder:
        return self._folders[0]

    def _local(self) -> list[Path]:
        return [path for folder in self._folders for path in folder.local()]

    def _entry(self) -> CacheEntry:
        return self._entry_for(self.title, self._local())

    def _files(self) -> list[str]:
        foreign = {d.file for other in CATALOGUE.values() for d in other.downloads}
        foreign -= {download.file for download in self._published.downloads}
        endings = tuple(f"/{name}" for name in foreign)
        files = (file for folder in self._local() for file in visible_files(folder))
        return [file for file in files if not file.endswith(endings)]

    def _missing(self) -> list[Download]:
        files = self._files()
        if self._published.find(files) or self._parquet(files) or any(map(is_archive, files)):
            return []
        names = {Path(file).name for file in files}
        return [download for download in self._published.downloads if download.file not in names]

    def _read(self, scratch: Path) -> list[Shard]:
        files = self._files()
        archives = [Path(file) for file in files if is_archive(file)]
        names = [download.file for download in self._published.downloads]
        # The published archive goes first: a folder beside it may be half unpacked.
        official = [archive for archive in archives if archive.name in names][:1]
        shards = [] if official else self._read_loose(files)
        shards = shards or self._read_loose(unpacked(official or archives, scratch))
        if not shards:
            held = ", ".join(str(archive) for archive in official or archives) or self._folder
            raise InputError(
                f"{held} does not hold all of {self.title}. "
                f"Replace it with {', '.join(names)}, or remove it to have that downloaded"
            )
        return shards

    def _read_loose(self, files: Sequence[str]) -> list[Shard]:
        if found := self._published.find(files):
            return self._published.read(found)
        return read_parquets(self._parquet(files))

    def _parquet(self, files: Sequence[str]) -> dict[Path, str]:
        """Each file's split, if they make up a whole data set."""
        # SVHN's repository also has uncropped `full_numbers`, and an `extra` split.
        paths = [Path(f) for f in files if f.endswith(".parquet") and "/full_numbers/" not in f]
        splits = {p: split for p in paths if (split := split_of_file(p, p.parent.parent))}
        whole = "train" in splits.values() and len(set(splits.values())) > 1
        return splits if whole and self._published.as_parquet else {}

    def _numbered(self, shards: list[Shard]) -> tuple[list[Shard], int]:
        classes = self._published.classes
        for shard in shards:
            labels = shard.labels
            if labels.dtype.kind not in "if" or labels.min() < 0 or labels.max() >= classes:
                raise InputError(
                    f"{shard.origin} is not {self.title}, whose labels run from 0 to "
                    f"{classes - 1}. Name other data with `path`"
                )
        return shards, classes

    def _survey(self, shards: list[Shard]) -> tuple[Shape, Depth]:
        shape = self._published.shape
        arrays = [shard for shard in shards if not callable(shard.images)]
        depth = survey(arrays, None)[1] if arrays else Depth()
        return Shape(shape.channels, *(self.decoding.size or shape[1:])), depth
