"""The user's own files: a folder of images per class, Parquet, .npz, or an archive of these."""

import os
from dataclasses import dataclass
from pathlib import Path

from benchmarks.errors import InputError
from benchmarks.workloads.files.cache import CacheEntry, visible_files
from benchmarks.workloads.images.data.archives import is_archive, unpacked
from benchmarks.workloads.images.data.class_folders import read_class_folders
from benchmarks.workloads.images.data.npz import read_npz
from benchmarks.workloads.images.data.origin import ImageOrigin
from benchmarks.workloads.images.data.parquet import read_parquets
from benchmarks.workloads.images.data.shards import Shard, split_of_file


@dataclass(frozen=True)
class OwnFiles(ImageOrigin):
    label: str | None

    @property
    def _path(self) -> Path:
        return Path(os.path.normpath(self.paths.resolve(self.title)))

    def _entry(self) -> CacheEntry:
        if "://" in self.title:
            raise InputError(
                "a data set's `path` must be on a disk that every node sees, not a URI"
            )
        if not self._path.exists():
            raise InputError(f"{self._path} does not exist. Paths start from the suite's folder")
        return self._entry_for("images", [self._path], self.label)

    def _read(self, scratch: Path) -> list[Shard]:
        root = self._path if self._path.is_dir() else self._path.parent
        files = list(visible_files(self._path))
        shards = self._read_loose(root, files)
        if not shards and (archives := [Path(file) for file in files if is_archive(file)]):
            shards = self._read_loose(scratch, unpacked(archives, scratch))
        if not shards:
            raise InputError(
                f"{self._path} holds no labelled images. "
                "Give a folder of images for each class, Parquet files or .npz files"
            )
        return shards

    def _read_loose(self, root: Path, files: list[str]) -> list[Shard]:
        in_folders = read_class_folders(root, files)
        # One folder of pictures beside other data is more likely a README's figures than a class.
        if any(len(set(shard.labels)) > 1 for shard in in_folders):
            return in_folders
        if splits := self._splits(root, files, ".parquet"):
            return read_parquets(splits, self.label)
        if splits := self._splits(root, files, ".npz"):
            return [shard for file, split in splits.items() for shard in read_npz(file, split)]
        return in_folders

    def _splits(self, root: Path, files: list[str], suffix: str) -> dict[Path, str]:
        """A lone file is training data whatever its name, and so are files that name no split."""
        paths = [Path(file) for file in files if file.lower().endswith(suffix)]
        splits = {path: split_of_file(path, root) if len(paths) > 1 else None for path in paths}
        unnamed = [path for path in paths if splits[path] is None]
        if unnamed and "train" in splits.values():
            raise InputError(
                f"{unnamed[0]} lies beside training files but names no split. "
                "Put train, val or test in its name, or move it away"
            )
        return {path: split or "train" for path, split in splits.items()}
