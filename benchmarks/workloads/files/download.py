"""Fetching a public file, which appears under its name only when whole and verified."""

import hashlib
import os
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from filelock import FileLock

from benchmarks.errors import InputError
from benchmarks.workloads.files.folders import DataFolder
from benchmarks.workloads.files.progress import progress_bar

_PATIENCE_SECONDS = 30


@dataclass(frozen=True)
class Download:
    file: str
    url: str
    md5: str | None

    def into(self, folder: DataFolder) -> Path:
        """The file's path, after fetching it unless this or another process already has."""
        target = folder.for_downloads / self.file
        partial = target.with_name(f".{self.file}.partial")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(target.with_name(f".{self.file}.lock")):
                if not target.exists():
                    try:
                        self._fetch(partial)
                        partial.rename(target)
                    finally:
                        partial.unlink(missing_ok=True)
        except (OSError, HTTPException) as error:
            raise InputError(
                f"cannot download {self.url}: {error}. "
                f"Fetch it some other way and save it as {folder}/{self.file}"
            ) from error
        return target

    def _fetch(self, path: Path) -> None:
        checksum = hashlib.md5(usedforsecurity=False)
        with (
            urlopen(self.url, timeout=_PATIENCE_SECONDS) as response,
            path.open("wb") as file,
            progress_bar(f"Downloading {self.url}", response.length) as advance,
        ):
            while block := response.read(1 << 20):
                file.write(block)
                checksum.update(block)
                advance(len(block))
            if response.length:
                raise OSError(f"the connection closed {response.length} bytes early")
            file.flush()
            os.fsync(file.fileno())
        if self.md5 not in (None, checksum.hexdigest()):
            raise OSError(f"its MD5 is {checksum.hexdigest()}, not {self.md5}")
