"""Fetching a public file, which appears under its name only when whole and verified."""

import hashlib
import os
import time
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

from filelock import FileLock

from benchmarks.errors import InputError
from benchmarks.workloads.files.folders import DataFolder
from benchmarks.workloads.files.progress import progress_bar

_PATIENCE_SECONDS = 30
_RETRIES = 5
_BACKOFF_SECONDS = 0.5
_PASSING_FAULTS = (408, 429, 500, 502, 503, 504)
# Some hosts refuse Python's own User-Agent. A range counts the bytes as they are stored.
_HEADERS = {"User-Agent": "roulette-bench (data set download)", "Accept-Encoding": "identity"}


@dataclass(frozen=True)
class Download:
    file: str
    url: str
    md5: str

    def into(self, folder: DataFolder) -> Path:
        """The file's path, after fetching it unless this or another process already has.

        What a failed or killed call had fetched is kept, hidden, and the next call adds to it.
        """
        target = folder.for_downloads / self.file
        partial = target.with_name(f".{self.file}.partial")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(target.with_name(f".{self.file}.lock")):
                if not target.exists():
                    self._fetch_and_verify(partial)
                    partial.rename(target)
        except OSError as error:
            raise InputError(
                f"cannot download {self.url}: {error}. "
                f"Fetch it some other way and save it as {folder}/{self.file}"
            ) from error
        return target

    def _fetch_and_verify(self, partial: Path) -> None:
        for _ in range(2):  # The pieces of the first try may be from two versions of the file.
            self._fetch(partial)
            with partial.open("rb") as file:
                os.fsync(file.fileno())
                md5 = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
            if md5.hexdigest() == self.md5:
                return
            partial.unlink()
        raise OSError(f"its MD5 is {md5.hexdigest()}, not {self.md5}")

    def _fetch(self, partial: Path) -> None:
        """urllib3 retries a request until its body starts. A body that breaks off resumes here."""
        from urllib3.exceptions import HTTPError

        partial.touch()
        furthest, failures = partial.stat().st_size, 0
        while True:
            try:
                return self._fetch_the_rest(partial)
            except HTTPError as error:
                size = partial.stat().st_size
                furthest, failures = max(furthest, size), 0 if size > furthest else failures + 1
                if failures > _RETRIES:
                    raise OSError(f"it keeps breaking off after {size:,} bytes") from error
                time.sleep(_BACKOFF_SECONDS * (2**failures - 1))

    def _fetch_the_rest(self, partial: Path) -> None:
        import requests
        from requests.adapters import HTTPAdapter, Retry

        start = partial.stat().st_size
        headers = _HEADERS | ({"Range": f"bytes={start}-"} if start else {})
        retry = Retry(_RETRIES, backoff_factor=_BACKOFF_SECONDS, status_forcelist=_PASSING_FAULTS)
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=retry))
            reply = session.get(self.url, headers=headers, stream=True, timeout=_PATIENCE_SECONDS)
            with reply:
                if reply.status_code == HTTPStatus.RANGE_NOT_SATISFIABLE:
                    return  # Nothing is left to fetch.
                reply.raise_for_status()
                resumed = reply.status_code == HTTPStatus.PARTIAL_CONTENT
                title = f"{'Resuming' if resumed else 'Downloading'} {self.url}"
                with (
                    partial.open("ab" if resumed else "wb") as file,
                    progress_bar(title, reply.raw.length_remaining) as advance,
                ):
                    for block in reply.raw.stream(1 << 16, decode_content=False):
                        advance(file.write(block))
