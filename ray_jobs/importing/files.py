"""Runs from a CSV or Parquet file."""

import contextlib
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
from pyarrow import ArrowException

from analysis.errors import StudyError
from analysis.importing.table import MOST_ROWS, Rules, RunTable
from benchmarks.workloads.tables.reading import read_columns
from ray_jobs.importing.cells import Cells
from ray_jobs.importing.columns import Columns, spelled

MOST_MEGABYTES = 256


@dataclass(frozen=True)
class TableFile:
    name: str
    encoding: str = "utf-8"
    decimal: str | None = None

    def read(self, columns: Columns, rules: Rules) -> tuple[RunTable, Rules]:
        """The table, and `rules` with the validation column spelled as in it."""
        path = Path(self.name).expanduser()
        if not path.is_file():
            raise StudyError(
                "there is no such file. Give a CSV or Parquet file, or add --from-mlflow URI if it "
                "is an MLflow experiment."
            )
        if path.stat().st_size > MOST_MEGABYTES * 1e6:
            raise StudyError(
                f"it is larger than {MOST_MEGABYTES} MB. Drop columns, or thin its curves."
            )
        # A small Parquet file can hold more rows than memory does.
        with contextlib.suppress(ArrowException, OSError):
            _refuse_row_count(pq.read_metadata(path).num_rows)
        found = read_columns(path, [rules.metric], self.encoding)
        text = pd.DataFrame({name: column.text.to_pandas() for name, column in found.items()})
        _refuse_row_count(len(text))
        roles = columns.among(list(text))
        if rules.validation:
            rules = replace(rules, validation=spelled(rules.validation, list(text), "--validation"))
        # Files that were joined end to end repeat their header.
        text = text[text[rules.metric].str.casefold() != rules.metric.casefold()]
        cells = Cells(text, lambda row: f"data row {row + 1}", self.decimal)
        keys = cells.keys(roles, columns.task)
        taken = {name for names in roles.values() for name in names}
        numbers = {}
        notes = []
        for name in rules.needed(name for name in text if name not in taken):
            try:
                numbers[name] = cells.numbers(name)
            except StudyError as error:
                if name in (rules.metric, rules.validation):
                    raise
                notes.append(f"The column {name} was not imported: {error}")
        return RunTable(
            path.name, keys, pd.DataFrame(numbers), cells.where, notes=tuple(notes)
        ), rules


def _refuse_row_count(rows: int) -> None:
    if not 0 < rows <= MOST_ROWS:
        raise StudyError(f"it has {rows:,} rows, and import takes from 1 to {MOST_ROWS:,}.")
