"""Turning columns of text into a TableArrays, or saying which cell prevents it."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from benchmarks.errors import InputError
from benchmarks.workloads.tables.column import Numbers, TextColumn
from benchmarks.workloads.tables.encoding import KNOTS
from benchmarks.workloads.tables.reading import having
from benchmarks.workloads.tables.roles import Roles
from benchmarks.workloads.tables.table import TableArrays

_MOST_CLASSES = 10_000
_MOST_INPUTS = 100_000
_FEWEST_TOTALLED = 5
_NO_TARGET = "is a missing target. Fill it in or remove the row"
_FEATURE_WAY_OUT = "Correct it, list the column under `categorical`, or list `features` without it"


def checked_table(columns: dict[str, TextColumn], roles: Roles) -> TableArrays:
    columns = having(columns, [*roles.reserved, *(roles.features or ()), *roles.categorical])
    if roles.na == "level":
        columns = {name: replace(column, quoted=lambda: True) for name, column in columns.items()}
    names = roles.features or sorted(set(columns) - set(roles.reserved))
    if not names:
        raise InputError(f"it has no column to predict {roles.target!r} from")
    rows = len(columns[roles.target].text)
    if rows < 3:
        raise InputError(f"it has {rows} data rows. Training, validation and test need one each")
    target = _target(columns[roles.target], roles)
    exposure = _exposure(columns[roles.exposure], roles) if roles.exposure else np.ones(rows)
    is_test = _is_test(columns[roles.split]) if roles.split else np.zeros(rows, dtype=bool)
    features, categorical = _features({name: columns[name] for name in names}, roles)
    return TableArrays(features, categorical, target, exposure, is_test)


def _features(columns: dict[str, TextColumn], roles: Roles) -> tuple[Numbers, NDArray[np.bool_]]:
    values = np.empty((len(columns), len(next(iter(columns.values())).text)))

    def fill(row: Numbers, name: str) -> tuple[bool, int]:
        column = columns[name]
        if name in roles.categorical or column.holds_words:
            row[:], levels = column.levels(roles.lookalikes, of_feature=True)
            return True, len(levels)
        row[:] = column.numbers(roles.decimal, _FEATURE_WAY_OUT)
        return False, KNOTS

    with ThreadPoolExecutor(os.cpu_count()) as threads:
        categorical, widths = zip(*threads.map(fill, values, columns), strict=True)
    sizes = dict(zip(columns, widths, strict=True))
    if (inputs := sum(sizes.values())) > _MOST_INPUTS:
        widest = max(sizes, key=sizes.__getitem__)
        raise InputError(
            f"its features need {inputs:,} inputs, {sizes[widest]:,} of them for column "
            f"{widest!r}, and the limit is {_MOST_INPUTS:,}. List fewer `features`"
        )
    return values, np.array(categorical)


def _target(column: TextColumn, roles: Roles) -> Numbers:
    if roles.kind == "classification":
        return _classes(column, roles)
    column.refuse(column.blank, _NO_TARGET)
    target = column.numbers(roles.decimal, "Correct it, or set `kind: classification`")
    if roles.kind == "counts":
        bad = (target < 0) | (target % 1 != 0)
        column.refuse(bad, "is not a count. Correct it, or set `kind: regression`")
    if _ends_in_a_total(target):
        is_last = np.arange(len(target)) == len(target) - 1
        column.refuse(is_last, "is the sum of the rows above. Remove the row of totals")
    return target


def _ends_in_a_total(target: Numbers) -> bool:
    rest, last = target[:-1], target[-1]
    stands_out = np.count_nonzero(rest) >= _FEWEST_TOTALLED and abs(last) > np.abs(rest).max()
    return bool(stands_out and np.isclose(last, rest.sum(), rtol=1e-4, atol=0))


def _classes(column: TextColumn, roles: Roles) -> Numbers:
    column.refuse(column.missing, f"{_NO_TARGET}. If a class is called NA, set `na: level`")
    ranks, classes = column.levels(roles.lookalikes, of_feature=False)
    if not 2 <= len(classes) <= _MOST_CLASSES:
        raise InputError(
            f"column {column.name!r} has {len(classes):,} distinct values, and classification "
            f"takes 2 to {_MOST_CLASSES:,}. Check `target` and `kind`"
        )
    return ranks


def _exposure(column: TextColumn, roles: Roles) -> Numbers:
    exposure = column.numbers(roles.decimal)
    column.refuse(~(exposure > 0), "is not a positive exposure. Correct it or remove the row")
    return exposure


def _is_test(column: TextColumn) -> NDArray[np.bool_]:
    train, test = (np.asarray(pc.equal(pc.utf8_lower(column.text), s)) for s in ("train", "test"))
    column.refuse(
        ~(train | test), "is neither train nor test. Validation rows are drawn from those in train"
    )
    if not (train.any() and test.any()):
        raise InputError(f"column {column.name!r} must mark both train rows and test rows")
    return test
