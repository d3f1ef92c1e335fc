"""A CSV or Parquet file as named columns of text, so that both meet the same checks."""

import glob
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.errors import InputError, unknown
from benchmarks.workloads.tables.column import Column, first

_MOST_TITLE_ROWS = 100
_OFFLINE: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_PARQUET = "SELECT COLUMNS(*)::VARCHAR FROM read_parquet(?, hive_partitioning = false)"
# Left to guess, DuckDB drops a row that starts with #, and takes an apostrophe for a quote.
# With the padding and a null marker that never occurs, null means a cell that its row lacks.
_CSV = """FROM read_csv(
    ?, encoding = ?, all_varchar = true, header = false, hive_partitioning = false,
    comment = '', quote = '"', escape = '"',
    null_padding = true, nullstr = chr(0), parallel = false
)"""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in any refusal."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def read_columns(path: Path, required: list[str], encoding: str) -> dict[str, Column]:
    """The file's named columns. A CSV's header is the first row that holds `required[0]`."""
    import duckdb

    is_parquet = path.suffix.lower() in (".parquet", ".pq")
    pattern = glob.escape(str(path))
    query, params = (_PARQUET, [pattern]) if is_parquet else (_CSV, [pattern, encoding])
    try:
        with duckdb.connect(config=_OFFLINE) as connection:
            connection.execute("SET enable_progress_bar = false")
            table = connection.sql(query, params=params).to_arrow_table()
    except duckdb.Error as error:
        cause = " ".join(str(error).split("\n\n")[0].splitlines()[:3])
        raise InputError(
            f"cannot read it ({cause}). Save it as Parquet, or as CSV in UTF-8 with one kind of "
            "line ending; for another encoding, set `encoding` to utf-16 or latin-1"
        ) from error
    texts = [pc.utf8_trim_whitespace(column.combine_chunks()) for column in table.columns]
    if is_parquet:
        columns = _named(table.column_names, [text.fill_null("") for text in texts])
    else:
        columns = _under_header(texts, required[0])
    require(columns, required)
    return columns


def require(columns: dict[str, Column], names: list[str]) -> None:
    for name in names:
        if name not in columns:
            raise InputError(unknown("column", name, columns))


def _under_header(texts: list[pa.Array], landmark: str) -> dict[str, Column]:
    top = list(zip(*(text[:_MOST_TITLE_ROWS].to_pylist() for text in texts), strict=True))
    header = next((row for row in top if landmark in row), None)
    if header is None:
        fullest = max(top, key=lambda row: sum(map(bool, row)), default=())
        names = [name for name in fullest if name]
        raise InputError(unknown("column", landmark, names) if names else "it is empty")
    below = [text[top.index(header) + 1 :] for text in texts]
    filled = reduce(pc.or_, (pc.not_equal(text.fill_null(""), "") for text in below))
    below = [text.filter(filled) for text in below]
    for name, text in zip(header, below, strict=True):
        if name and (row := first(text.is_null())) is not None:
            raise InputError(f"data row {row + 1} ends before column {name!r}. Mend or remove it")
        if name is None and (row := first(pc.not_equal(text, ""))) is not None:
            raise InputError(
                f"data row {row + 1} has more cells than the header. "
                "Put quotes around any value that holds the separator"
            )
    return _named([name or "" for name in header], below)


def _named(names: list[str], texts: list[pa.Array]) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for name, text in zip(map(str.strip, names), texts, strict=True):
        if name in columns:
            raise InputError(f"two columns are named {name!r}. Rename one")
        # These hold the row labels of pandas or R, which would give away a sorted target.
        if name and not name.startswith(("__index_level_", "Unnamed: ")):
            columns[name] = Column(name, text)
    return columns
