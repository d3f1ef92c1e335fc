"""Work that each node does once: a folder built under a lock, which appears whole or not at all."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock

from benchmarks.errors import InputError


@dataclass(frozen=True)
class CacheEntry:
    """The place of one result. `slot` keeps only the latest version, so edits fill no disk."""

    slot: Path
    version: str

    @classmethod
    def of(cls, cache_dir: Path, name: str, sources: Iterable[Path], settings: object) -> Self:
        """The entry for what JSON `settings` make of `sources`, files or folders. Writes nothing.

        Put a format number in `settings`, and raise it whenever the builder's output changes.
        """
        paths = list(sources)
        slot = digest([[str(path) for path in paths], settings])
        stamps = [_stamp(file) for path in paths for file in visible_files(path)]
        return cls(cache_dir / f"{name}-{slot}", digest(stamps))

    @property
    def folder(self) -> Path:
        return self.slot / self.version

    @property
    def ready(self) -> bool:
        return self.folder.is_dir()

    def build_once(self, build: Callable[[Path], object]) -> Path:
        """The finished folder. One caller has `build` fill an empty one while the others wait."""
        if self.ready:
            return self.folder
        try:
            self.slot.mkdir(parents=True, exist_ok=True)
            with FileLock(self.slot / ".lock"):
                if not self.ready:
                    self._build(build)
        except OSError as error:
            raise InputError(f"cannot prepare data in {self.slot}: {error}") from error
        return self.folder

    def _build(self, build: Callable[[Path], object]) -> None:
        partial = self.slot / ".partial"
        for old in [path for path in self.slot.iterdir() if path.is_dir()]:
            # Renamed first, so that a half-deleted version never looks whole.
            shutil.rmtree(partial, ignore_errors=True)
            if old.exists():
                shutil.rmtree(old.rename(partial))
        partial.mkdir()
        try:
            build(partial)
            for file in visible_files(partial):
                with open(file, "rb") as written:  # noqa: PTH123
                    os.fsync(written.fileno())
            partial.rename(self.folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def digest(value: object) -> str:
    """A short, stable hash of a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def is_hidden(name: str) -> bool:
    """Whether a file or folder is the litter of a file manager, an archiver or a download."""
    return name.startswith(".") or name in ("__MACOSX", "@eaDir", "lost+found")


def visible_files(path: Path) -> Iterator[str]:
    """The file `path`, or all that is not hidden under the folder `path`, in a fixed order.

    Links are followed, except those that lead back to a folder above them. Paths are strings
    because making 100,000 Path objects costs more than listing them.
    """
    return _walk(str(path), frozenset()) if path.is_dir() else iter([str(path)])


def _walk(folder: str, above: frozenset[str]) -> Iterator[str]:
    real = os.path.realpath(folder)
    if real in above:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"cannot list {folder}: {error.strerror}") from error
    for entry in entries:
        if is_hidden(entry.name):
            continue
        if entry.is_dir():
            yield from _walk(entry.path, above | {real})
        else:
            yield entry.path


def _stamp(file: str) -> tuple[object, ...]:
    try:
        status = os.stat(file)  # noqa: PTH116
    except FileNotFoundError:
        return (file,)
    # The change time gives away a file that `cp -p` or `rsync` replaced with one of equal size.
    return file, status.st_size, status.st_mtime_ns, status.st_ctime_ns
