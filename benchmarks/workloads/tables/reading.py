"""A CSV or Parquet file as named columns of text, so that both meet the same checks."""

import glob
import io
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial, reduce
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.errors import InputError, unknown
from benchmarks.workloads.files.spelling import folded
from benchmarks.workloads.tables.column import MISSING_WORDS, Mask, TextColumn, first

_MOST_TITLE_ROWS = 100
_OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_PARQUET = "SELECT COLUMNS(*)::VARCHAR FROM read_parquet(?, hive_partitioning = false)"
# Left to guess, DuckDB drops a row that starts with #, and takes an apostrophe for a quote.
# With the padding and a null marker that never occurs, null means a cell that its row lacks.
_CSV = """FROM read_csv(
    ?, all_varchar = true, header = false, hive_partitioning = false,
    comment = '', quote = '"', escape = '"',
    null_padding = true, nullstr = ?, allow_quoted_nulls = false, parallel = ?
)"""
_NEVER = "\0"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in any refusal."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read_columns(path: Path, required: list[str], encoding: str) -> dict[str, TextColumn]:
    """The file's named columns. A CSV's header is the first row that holds `required[0]`."""
    if path.suffix.lower() in (".parquet", ".pq"):
        columns = _parquet_columns(path)
    else:
        columns = _csv_columns(path, required[0], encoding)
    return having(_by_name(columns), required)


def having(columns: dict[str, TextColumn], names: list[str]) -> dict[str, TextColumn]:
    """The columns, which must include `names` in some spelling, and now have them in that one."""
    columns = respelled(columns, names)
    for name in names:
        if name not in columns:
            raise InputError(unknown("column", name, columns))
    return columns


def respelled(columns: dict[str, TextColumn], names: list[str]) -> dict[str, TextColumn]:
    """Give each of `names` to the one column that has it in another letter case or spacing."""
    columns = dict(columns)
    for name in (name for name in names if name not in columns):
        alike = [other for other in columns if other not in names and folded(other) == folded(name)]
        if len(alike) == 1:
            columns[name] = columns.pop(alike[0])
    return columns


def _parquet_columns(path: Path) -> Iterator[TextColumn]:
    table = _query(_PARQUET, path)
    with pq.ParquetFile(path) as file:
        floats = {field.name for field in file.schema_arrow if pa.types.is_floating(field.type)}
    for name, cells in zip(table.column_names, table.columns, strict=True):
        text = _trimmed(cells).fill_null("")
        yield TextColumn(name, text) if name in floats else TextColumn(name, text, lambda: True)


def _csv_columns(path: Path, landmark: str, encoding: str) -> Iterator[TextColumn]:
    with ThreadPoolExecutor() as threads:
        texts = list(threads.map(_trimmed, _read_csv(path, encoding, [_NEVER]).columns))
    top = list(zip(*(text[:_MOST_TITLE_ROWS].to_pylist() for text in texts), strict=True))
    header = _header(top, landmark)
    start = top.index(header) + 1
    filled = reduce(pc.or_, (pc.not_equal(text[start:].fill_null(""), "") for text in texts))
    # Read only if some column of words has such a cell.
    bare_as_null: Callable[[], pa.Table] = cache(lambda: _read_csv(path, encoding, MISSING_WORDS))

    def quoted(index: int) -> Mask:
        cells = bare_as_null().column(index)[start:].filter(filled)
        return np.asarray(pc.is_in(cells, pa.array(MISSING_WORDS)))

    for index, name in enumerate(header):
        text = texts[index][start:].filter(filled)
        if name and (row := first(text.is_null())) is not None:
            raise InputError(
                f"data row {row + 1} ends before column {name!r}. Correct or remove it"
            )
        if name is None and (row := first(pc.not_equal(text, ""))) is not None:
            raise InputError(
                f"data row {row + 1} has more cells than the header. "
                "Put quotes around any value that holds the separator"
            )
        yield TextColumn(name or "", text, partial(quoted, index))


def _header(top: list[tuple[str | None, ...]], landmark: str) -> tuple[str | None, ...]:
    """The first row that names `landmark`, unless it is a title: one that ends sooner."""
    rows = [row for row in top if folded(landmark) in (folded(cell) for cell in row if cell)]
    if not rows:
        fullest = max(top, key=lambda row: sum(map(bool, row)), default=())
        names = [name for name in fullest if name]
        raise InputError(unknown("column", landmark, names) if names else "it is empty")
    return max(rows[:2], key=lambda row: max(i for i, cell in enumerate(row) if cell))


def _read_csv(path: Path, encoding: str, nulls: list[str]) -> pa.Table:
    # DuckDB takes one kind of line ending in a file, and Python's text files make them all one.
    with TemporaryDirectory() as scratch:
        copy, has_quotes = Path(scratch, "table.csv"), False
        try:
            with (
                io.TextIOWrapper(pa.input_stream(path), encoding) as text,
                copy.open("w", encoding="utf-8") as file,
            ):
                while block := text.read(1 << 20):
                    file.write(block)
                    has_quotes |= '"' in block
        except UnicodeError as error:
            raise InputError(
                f"it is not text in {encoding}. Save it as Parquet or as CSV in UTF-8, "
                "or set `encoding` to windows-1252, latin-1 or utf-16"
            ) from error
        except OSError as error:
            raise InputError(f"cannot read it ({error})") from error
        # Quotes may hold a line break, and DuckDB can then pad rows only on one thread.
        return _query(_CSV, copy, nulls, not has_quotes)


def _query(query: str, path: Path, *params: object) -> pa.Table:
    import duckdb

    try:
        with duckdb.connect(config=_OFFLINE) as connection:
            connection.execute("SET enable_progress_bar = false")
            return connection.sql(query, params=[glob.escape(str(path)), *params]).to_arrow_table()
    except duckdb.Error as error:
        cause = " ".join(str(error).split("\n\n")[0].splitlines()[:3]).replace(str(path), "it")
        raise InputError(
            f"cannot read it ({cause}). Save it as Parquet, or as CSV in UTF-8"
        ) from error


def _trimmed(cells: pa.ChunkedArray) -> pa.Array:
    return pc.utf8_trim_whitespace(cells.combine_chunks())


def _by_name(columns: Iterable[TextColumn]) -> dict[str, TextColumn]:
    named: dict[str, TextColumn] = {}
    for column in columns:
        if (name := column.name.strip()) in named:
            raise InputError(f"two columns are named {name!r}. Rename one")
        # These hold the row labels of pandas or R, which would give away a sorted target.
        if name and not name.startswith(("__index_level_", "Unnamed: ")):
            named[name] = replace(column, name=name)
    return named
