"""A store's studies, and the rows in each."""

import functools
import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import FileType

from analysis.errors import StudyError, suggestion
from analysis.store.files import Files
from analysis.store.manifest import FORMAT_VERSION, Manifest, TrialKey
from analysis.store.schemas import SCHEMAS, Folder

_MANIFEST = "study.json"
_FOLDER_NAME = re.compile(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]*")
_WEIGHTS = "weights"
_MOST_NAME_BYTES = 200
_REMOTE_READERS = 16


@functools.cache
def safe_stem(*names: str) -> str:
    """Users' names as part of a file's: readable, safe anywhere, and unique by their digest."""
    words = (re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40] or "x" for name in names)
    return "_".join([*words, hashlib.sha256(json.dumps(names).encode()).hexdigest()[:10]])


def weights_file(stem: str) -> str:
    return f"{_WEIGHTS}/{stem}.pt"


def file_stem(key: TrialKey) -> str:
    words, _, digest = safe_stem(key.task, key.mode).rpartition("_")
    return f"{words}_{key.seed}_{digest}"


@dataclass(frozen=True)
class StudyFolder:
    """One study's files. It may not exist yet."""

    files: Files

    @property
    def search(self) -> StudyFolder:
        """The tuning trials: a study of their own, so that no paired test can meet them."""
        return StudyFolder(self.files / "search")

    def find_manifest(self) -> Manifest | None:
        content = self.files.read(_MANIFEST)
        if content is None:
            return None
        where = f"{self.files.location}/{_MANIFEST}"
        try:
            fields = json.loads(content)
            version = fields["format_version"]
            if version <= FORMAT_VERSION:
                return Manifest.model_validate(fields)
        except (ValueError, KeyError, TypeError) as error:
            raise StudyError(f"{where} is damaged: {error}") from None
        raise StudyError(
            f"{where} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade roulette-bench."
        )

    def manifest(self) -> Manifest:
        manifest = self.find_manifest()
        if manifest is None:
            raise StudyError(f"there is no study in {self.files.location}")
        return manifest

    def write_manifest(self, manifest: Manifest) -> None:
        self.files.write(_MANIFEST, manifest.model_dump_json(indent=2).encode())

    def write(self, folder: Folder, key: TrialKey, rows: Iterable[Mapping[str, Any]]) -> None:
        """Replace a trial's rows in `folder`. Columns that a row leaves out are null."""
        table = pa.Table.from_pylist([{**key._asdict(), **row} for row in rows], SCHEMAS[folder])
        buffer = pa.BufferOutputStream()
        pq.write_table(table, buffer, write_page_checksum=True, write_statistics=False)
        self.files.write(f"{folder}/{file_stem(key)}.parquet", buffer.getvalue().to_pybytes())

    def add_missing_columns(self) -> None:
        """Give rows of an earlier format today's columns, as nulls. Call it before adding trials.

        Other readers take a folder's columns from its first file, and would drop the newer ones.
        """
        for table in self._read_files("trials", self.stamps("trials"), SCHEMAS["trials"].names):
            if table.schema != SCHEMAS["trials"]:
                rows = table.to_pylist()
                self.write("trials", TrialKey.of(rows[0]), rows)

    def read(
        self,
        folder: Folder,
        columns: Sequence[str] | None = None,
        keys: Iterable[TrialKey] | None = None,
    ) -> pa.Table:
        """The rows of `folder`, of all trials or of `keys`. A damaged file is an error."""
        stems = sorted(self.stamps(folder)) if keys is None else [file_stem(key) for key in keys]
        names = list(SCHEMAS[folder].names if columns is None else columns)
        tables = self._read_files(folder, stems, names)
        # A file of an earlier format lacks the newer columns, which then read as null.
        empty = SCHEMAS[folder].empty_table().select(names)
        return pa.concat_tables([empty, *tables], promote_options="default")

    def stamps(self, folder: Folder) -> dict[str, tuple[int, int]]:
        """The time and size of each file in `folder`, by stem: a cheap way to see changes."""
        return {
            entry.base_name.removesuffix(".parquet"): (entry.mtime_ns, entry.size)
            for entry in (self.files / folder).entries()
            if entry.base_name.endswith(".parquet")
        }

    def discard(self, keys: Iterable[TrialKey], keep_in: str | None = None) -> None:
        """Remove trials' files, after copying them to the subfolder `keep_in` if one is given."""
        stems = {file_stem(key) for key in keys}
        # `trials` comes first, so an interruption leaves nothing that looks finished.
        names = [
            f"{folder}/{stem}.parquet"
            for folder in SCHEMAS
            for stem in stems & self.stamps(folder).keys()
        ]
        kept = {f"{_WEIGHTS}/{entry.base_name}" for entry in (self.files / _WEIGHTS).entries()}
        names += kept.intersection(map(weights_file, stems))
        if keep_in is not None:
            for name in names:
                self.files.write(f"{keep_in}/{name}", self.files.read(name) or b"")
        for name in names:
            self.files.remove(name)

    def _read_files(
        self, folder: Folder, stems: Iterable[str], columns: list[str]
    ) -> list[pa.Table]:
        names = [f"{folder}/{stem}.parquet" for stem in stems]
        with ThreadPoolExecutor(pa.cpu_count() if self.files.is_local else _REMOTE_READERS) as pool:
            found = pool.map(lambda name: self._read_file(name, columns), names)
            return [table for table in found if table is not None]

    def _read_file(self, name: str, columns: list[str]) -> pa.Table | None:
        content = self.files.read(name)
        if content is None:
            return None
        try:
            file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
            return file.read(columns, use_threads=False)
        except (pa.ArrowException, OSError, KeyError) as error:
            raise StudyError(
                f"{self.files.location}/{name} is damaged ({error}). "
                "Delete it and its namesake in trials/, then run the study again to retrain it."
            ) from None


class Store:
    """A folder or URI that holds studies."""

    def __init__(self, uri: str | Path) -> None:
        self.files = Files.at(uri)

    def folder(self, name: str) -> StudyFolder:
        """Where the study `name` lies or would lie."""
        if not _FOLDER_NAME.fullmatch(name) or len(name.encode()) > _MOST_NAME_BYTES:
            raise StudyError(
                f"{name!r} cannot name a study. The name becomes a folder's: at most "
                f"{_MOST_NAME_BYTES} bytes, no slash, and no dot at the start."
            )
        return StudyFolder(self.files / name)

    def study(self, name: str) -> StudyFolder:
        """The study `name`, which must exist."""
        folder = self.folder(name)
        if folder.find_manifest() is None:
            hint = suggestion(name, self.names(), "`roulette list` shows them.")
            raise StudyError(f"there is no study {name!r} in {self.files.location}. {hint}")
        return folder

    def names(self) -> list[str]:
        return sorted(
            entry.base_name
            for entry in self.files.entries()
            if entry.type == FileType.Directory
            and self.files.read(f"{entry.base_name}/{_MANIFEST}") is not None
        )
