"""The `dataset:` block of a task on a table."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import torch
from pydantic import model_validator

from benchmarks.errors import InputError, unknown
from benchmarks.paths import Paths
from benchmarks.workloads.files.cache import CacheEntry
from benchmarks.workloads.files.folders import DataFolder
from benchmarks.workloads.supervised.data import Holdout
from benchmarks.workloads.tables import claims
from benchmarks.workloads.tables.batching import TableData
from benchmarks.workloads.tables.checking import checked_table
from benchmarks.workloads.tables.encoding import Indices
from benchmarks.workloads.tables.reading import read_columns, reading
from benchmarks.workloads.tables.roles import Roles
from benchmarks.workloads.tables.table import TableArrays

BUILT_IN_TABLES = (claims.NAME,)
_CACHE_FORMAT = 2
_HOW_IT_IS_SAVED = {"path", "encoding", "decimal", "na", "lookalikes"}


class TableSource(Roles):
    """A built-in table by `name`, or the user's CSV or Parquet file at `path`."""

    name: str | None = None
    path: str | None = None
    test: Holdout | None = None
    """The test rows of a table without a `split` column."""
    encoding: Literal["utf-8", "utf-16", "latin-1", "windows-1252"] = "utf-8"

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, block: Any) -> Any:
        if not isinstance(block, Mapping):
            return block
        if block.get("name") in BUILT_IN_TABLES:
            split = {"split": None} if block.get("test") else {}
            block = {**claims.ROLES.model_dump(), **split, **block}
        elif block.get("name") is not None:
            raise ValueError(unknown("table", block["name"], BUILT_IN_TABLES))
        if block.get("split") is None and block.get("test") is None:
            return {**block, "test": Holdout(size=0.2)}
        if isinstance(block.get("test"), int | float):
            return {**block, "test": {"size": block["test"]}}
        return block

    @model_validator(mode="after")
    def _one_source_and_one_split(self) -> Self:
        if (self.name is None) == (self.path is None):
            raise ValueError("give either a built-in table's `name` or a file's `path`")
        if self.split and self.test:
            raise ValueError("`split` and `test` both choose the test rows. Give one of them")
        return self

    def identity(self) -> dict[str, Any]:
        """The settings that affect results. Where and how the file is saved does not."""
        settings = self.model_dump(mode="json", exclude=_HOW_IT_IS_SAVED)
        return settings | {"categorical": sorted(self.categorical)}

    def needed(self, paths: Paths) -> str | None:
        """What `prepare` would fetch, if anything. Writes nothing."""
        if self.path is not None:
            self._files(paths)
            return None
        folder = DataFolder(claims.NAME, paths)
        if folder.needs_copy:
            return f"a copy of {folder}"
        return None if claims.find_files(folder) else claims.TO_DOWNLOAD

    def prepare(self, paths: Paths) -> str:
        """Read, check and cache the table, once per node. Returns its content's fingerprint."""
        return (self._cached(paths) / "fingerprint").read_text()

    def open(
        self, paths: Paths, *, validation: Holdout, seed: int, device: torch.device | str
    ) -> TableData:
        table = TableArrays.load(self._cached(paths))
        return TableData(table, self.kind, self._splits(table, validation, seed), device)

    def _splits(self, table: TableArrays, validation: Holdout, seed: int) -> dict[str, Indices]:
        if self.test is None:
            rest, test = np.flatnonzero(~table.is_test), np.flatnonzero(table.is_test)
        else:
            rest, test = self.test.split(len(table.target), seed)
        train, val = validation.split(len(rest), seed)
        return {"train": rest[train], "val": rest[val], "test": test}

    def _files(self, paths: Paths) -> list[Path]:
        if self.path is None:
            folder = DataFolder(claims.NAME, paths)
            return claims.find_files(folder) or claims.download(folder)
        path = paths.resolve(self.path)
        if not path.is_file():
            raise InputError(f"{path} is not a file. Give a CSV or Parquet file as `path`")
        return [path]

    def _cached(self, paths: Paths) -> Path:
        files = self._files(paths)
        settings = [_CACHE_FORMAT, self.model_dump(mode="json", exclude={"path", "test"})]
        entry = CacheEntry.of(paths.cache_dir, self.name or "table", files, settings)
        return entry.build_once(lambda folder: self._build(files, folder))

    def _build(self, files: list[Path], folder: Path) -> None:
        columns = claims.read_claims(files, self.encoding, self.decimal) if self.name else {}
        with reading(files[0]):
            table = checked_table(
                columns or read_columns(files[0], self.reserved, self.encoding), self
            )
        table.save(folder)
        (folder / "fingerprint").write_text(table.fingerprint())
