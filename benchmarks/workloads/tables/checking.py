"""Turning columns of text into a Table, or saying which cell prevents it."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from benchmarks.errors import InputError
from benchmarks.workloads.tables.column import Column, Numbers
from benchmarks.workloads.tables.encoding import KNOTS
from benchmarks.workloads.tables.reading import require
from benchmarks.workloads.tables.roles import Roles
from benchmarks.workloads.tables.table import Table

_MOST_CLASSES = 10_000
_MOST_INPUTS = 100_000
_FEWEST_TOTALLED = 5
_FEATURE_WAY_OUT = "Mend it, list the column under `categorical`, or list `features` without it"


def checked_table(columns: dict[str, Column], roles: Roles) -> Table:
    require(columns, [*roles.reserved, *(roles.features or ()), *roles.categorical])
    names = roles.features or sorted(set(columns) - set(roles.reserved))
    if not names:
        raise InputError(f"it has no column to predict {roles.target!r} from")
    rows = len(columns[roles.target].text)
    if rows < 3:
        raise InputError(f"it has {rows} data rows. Training, validation and test need one each")
    target = _target(columns[roles.target], roles)
    exposure = _exposure(columns[roles.exposure], roles) if roles.exposure else np.ones(rows)
    is_test = _is_test(columns[roles.split]) if roles.split else np.zeros(rows, dtype=bool)
    features, categorical = _features([columns[name] for name in names], roles)
    return Table(features, categorical, target, exposure, is_test)


def _features(columns: list[Column], roles: Roles) -> tuple[Numbers, NDArray[np.bool_]]:
    values = np.empty((len(columns), len(columns[0].text)))

    def fill(row: Numbers, column: Column) -> tuple[bool, int]:
        if column.name in roles.categorical or column.holds_words:
            row[:], levels = column.levels()
            return True, len(levels)
        row[:] = column.numbers(roles.decimal, _FEATURE_WAY_OUT)
        return False, KNOTS

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        categorical, widths = zip(*threads.map(fill, values, columns), strict=True)
    sizes = {column.name: width for column, width in zip(columns, widths, strict=True)}
    if (inputs := sum(sizes.values())) > _MOST_INPUTS:
        widest = max(sizes, key=sizes.__getitem__)
        raise InputError(
            f"its features need {inputs:,} inputs, {sizes[widest]:,} of them for column "
            f"{widest!r}, and the limit is {_MOST_INPUTS:,}. List fewer `features`"
        )
    return values, np.array(categorical)


def _target(column: Column, roles: Roles) -> Numbers:
    column.refuse(column.missing, "is a missing target. Fill it in or remove the row")
    if roles.kind == "classification":
        return _classes(column)
    target = column.numbers(roles.decimal, "Mend it, or set `kind: classification`")
    if roles.kind == "counts":
        bad = (target < 0) | (target % 1 != 0)
        column.refuse(bad, "is not a count. Mend it, or set `kind: regression`")
    if _ends_in_a_total(target):
        is_last = np.arange(len(target)) == len(target) - 1
        column.refuse(is_last, "is the sum of the rows above. Remove the row of totals")
    return target


def _ends_in_a_total(target: Numbers) -> bool:
    rest, last = target[:-1], target[-1]
    stands_out = np.count_nonzero(rest) >= _FEWEST_TOTALLED and abs(last) > np.abs(rest).max()
    return bool(stands_out and np.isclose(last, rest.sum(), rtol=1e-4, atol=0))


def _classes(column: Column) -> Numbers:
    ranks, classes = column.levels()
    if not 2 <= len(classes) <= _MOST_CLASSES:
        raise InputError(
            f"column {column.name!r} has {len(classes):,} distinct values, and classification "
            f"takes 2 to {_MOST_CLASSES:,}. Check `target` and `kind`"
        )
    spellings: dict[str, str] = {}
    for rank, name in enumerate(classes):
        # Single letters may well be classes in both cases; 1.0 is 1 as a float column prints it.
        other = spellings.setdefault(name.casefold().removesuffix(".0") if name[1:] else name, name)
        if other != name:
            column.refuse(ranks == rank, f"may be the class {other!r}. Spell them alike, or apart")
    return ranks


def _exposure(column: Column, roles: Roles) -> Numbers:
    exposure = column.numbers(roles.decimal)
    column.refuse(~(exposure > 0), "is not a positive exposure. Mend it or remove the row")
    return exposure


def _is_test(column: Column) -> NDArray[np.bool_]:
    train, test = (np.asarray(pc.equal(pc.utf8_lower(column.text), s)) for s in ("train", "test"))
    column.refuse(
        ~(train | test), "is neither train nor test. Validation rows are drawn from those in train"
    )
    if not (train.any() and test.any()):
        raise InputError(f"column {column.name!r} must mark both train rows and test rows")
    return test
