"""A table's rows, merged into one for each run and point in training."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.errors import StudyError
from analysis.importing.table import CLOCKS, MOST_NAMES, MOST_RUNS, Rules, RunTable
from analysis.study import KEY

_POINT = [*KEY, "at"]


@dataclass(frozen=True)
class Evaluations:
    """Both frames are in order of run and time, and share their index."""

    clock: str | None
    points: pd.DataFrame
    """The run's key, `at` for the time on `clock`, and `row` for its first row in the table."""
    numbers: pd.DataFrame


def evaluations(table: RunTable, rules: Rules) -> Evaluations:
    """Rows that repeat or complete each other become one. Rows that contradict are refused."""
    _refuse_too_many(table.keys)
    judged = table.numbers[list(filter(None, (rules.metric, rules.validation)))]
    clock = _clock(table.keys, judged)
    at = table.keys[clock] if clock else pd.Series(0.0, table.keys.index)
    if len(untimed := at.index[at.isna() & judged.notna().any(axis=1)]):
        raise StudyError(f"{table.where(untimed[0])} has a score but no {clock}. Fill it in.")
    points = table.keys[KEY].assign(at=at.fillna(0) + rules.zero_based, row=at.index)
    groups = points.groupby(_POINT).ngroup()
    by_point = table.numbers.where(at.notna(), axis=0).groupby(groups)
    differs = by_point.min() < by_point.max()
    for name in judged:
        if differs[name].any():
            rows = table.numbers.loc[groups == differs[name].idxmax(), name].dropna()
            raise StudyError(_contradiction(table, clock, rows))
    # A training loss may be logged many times in an epoch, and the last one stands.
    return Evaluations(clock, points.groupby(groups).first(), by_point.last())


def _refuse_too_many(keys: pd.DataFrame) -> None:
    sizes = [
        ("tasks", keys["task"].nunique(), MOST_NAMES),
        ("modes", keys["mode"].nunique(), MOST_NAMES),
        ("runs", keys.groupby(KEY).ngroups, MOST_RUNS),
    ]
    for noun, size, most in sizes:
        if size > most:
            raise StudyError(
                f"it has {size:,} {noun}, and a study takes {most:,}. Check what --column names, "
                "or import it in parts."
            )


def _clock(keys: pd.DataFrame, judged: pd.DataFrame) -> str | None:
    """Of two, the epoch if it tells all evaluations apart: steps vary with the batch size."""
    clocks = [clock for clock in CLOCKS if clock in keys and keys[clock].notna().any()]
    if len(clocks) < 2:
        return next(iter(clocks), None)
    for name in judged:
        rows = keys[judged[name].notna()].drop_duplicates()
        if rows["epoch"].isna().any() or rows.duplicated([*KEY, "epoch"]).any():
            return "step"
    return "epoch"


def _contradiction(table: RunTable, clock: str | None, values: pd.Series) -> str:
    first, second = values.drop_duplicates().index[:2]
    run = table.keys.loc[first]
    when = f" at {clock} {run[clock]:.12g}" if clock else ""
    both = " and ".join(
        f"{value:.12g}" if np.isfinite(value) else "no finite number"
        for value in values[[first, second]]
    )
    curve = "" if clock else "If they are points of a curve, add --column epoch=COLUMN. "
    return (
        f"{table.where(first)} and {table.where(second)} both give {values.name} for "
        f"{run['mode']} on {run['task']}, seed {run['seed']}{when}: {both}. {curve}"
        "If they are different settings, make the column that tells them apart a part of the "
        "mode: --column mode=optimizer --column mode=lr. Otherwise remove one."
    )
