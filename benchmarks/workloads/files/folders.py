"""Where a data set's files are on this node, and where its downloads go."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from pyarrow import fs

from benchmarks.errors import InputError
from benchmarks.paths import Paths
from benchmarks.workloads.files.cache import CacheEntry, digest, is_hidden
from benchmarks.workloads.files.progress import progress_bar


@dataclass(frozen=True)
class DataFolder:
    """DIR/NAME, where DIR may be read-only or a URI."""

    name: str
    paths: Paths

    def __str__(self) -> str:
        """DIR/NAME for messages, without a URI's credentials or options."""
        data_dir = self.paths.data_dir
        if self._is_remote:
            data_dir = re.sub(r"://.*@", "://", data_dir).partition("?")[0]
        return f"{data_dir.rstrip('/')}/{self.name}"

    @property
    def needs_copy(self) -> bool:
        """Whether `local` has files to fetch from a URI first. Writes nothing."""
        return self._is_remote and bool(self._remote_files) and not self._copy.ready

    def local(self) -> list[Path]:
        """The existing folders to look in, in order: the user's, then that of earlier downloads.

        Files behind a URI are copied to this node once, and again if they change.
        """
        folders = [self._spare]
        if not self._is_remote:
            folders.insert(0, self._own)
        elif self._remote_files:
            folders.insert(0, self._copy.build_once(self._copy_into))
        return [folder for folder in folders if folder.is_dir()]

    @property
    def for_downloads(self) -> Path:
        """DIR/NAME where that can be written, or else a folder in the cache. May not exist yet."""
        if self._is_remote:
            return self._spare
        nearest = next(path for path in [self._own, *self._own.parents] if path.exists())
        return self._own if nearest.is_dir() and os.access(nearest, os.W_OK) else self._spare

    @property
    def _is_remote(self) -> bool:
        return "://" in self.paths.data_dir

    @property
    def _own(self) -> Path:
        return Path(self.paths.data_dir) / self.name

    @property
    def _spare(self) -> Path:
        return self.paths.cache_dir / "downloads" / self.name

    @cached_property
    def _remote(self) -> tuple[fs.FileSystem, PurePosixPath]:
        try:
            filesystem, root = fs.FileSystem.from_uri(self.paths.data_dir)
        except (OSError, ValueError) as error:
            # pyarrow's own message quotes the URI, credentials included.
            cause = type(error).__name__
            raise InputError(f"cannot open {self} ({cause}). Check the data folder's URI") from None
        return filesystem, PurePosixPath(root) / self.name

    @cached_property
    def _remote_files(self) -> dict[str, fs.FileInfo]:
        filesystem, root = self._remote
        selector = fs.FileSelector(str(root), allow_not_found=True, recursive=True)
        try:
            listing = filesystem.get_file_info(selector)
        except OSError as error:
            raise InputError(f"cannot list {self}: {error}") from error
        files = {PurePosixPath(i.path).relative_to(root): i for i in listing if i.is_file}
        # `..` counts as hidden, so no key in a bucket can lead out of the copy.
        return {str(p): files[p] for p in sorted(files) if not any(map(is_hidden, p.parts))}

    @cached_property
    def _copy(self) -> CacheEntry:
        stamps = [(name, info.size, info.mtime_ns) for name, info in self._remote_files.items()]
        slot = self.paths.cache_dir / "copies" / f"{self.name}-{digest(str(self))}"
        return CacheEntry(slot, digest(stamps))

    def _copy_into(self, folder: Path) -> None:
        total = sum(info.size for info in self._remote_files.values())
        with progress_bar(f"Copying {self}", total) as advance:
            for name, info in self._remote_files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                fs.copy_files(info.path, str(folder / name), source_filesystem=self._remote[0])
                advance(info.size)
