"""Where and with what a study's trials were trained."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass

import pandas as pd

from analysis.output.words import listing
from analysis.study import SCORED

HARDWARE = ("device", "precision", "threads", "gpu_share")
"""The columns that must agree for two trials' seconds to be comparable."""


@dataclass(frozen=True)
class Origin:
    """One value of a column of provenance or of a package's version, and the trials with it."""

    name: str
    value: str
    trials: int


def hardware(trials: pd.DataFrame) -> pd.Series:
    """For each of `trials`, a text that is equal where two trials' seconds can be compared."""
    # One failed trial's null turns a column of whole numbers into floats.
    columns = trials[list(HARDWARE)].astype({"threads": float, "gpu_share": float})
    return pd.Series(map(repr, columns.itertuples(index=False, name=None)), trials.index, str)


def origins(trials: pd.DataFrame) -> tuple[Origin, ...]:
    """The provenance of those of `trials` that have a result."""
    scored = trials[trials["status"].isin(SCORED)]
    counts: Counter[tuple[str, str]] = Counter()
    for column in ("commit", *HARDWARE):
        for value, n in scored[column].value_counts().items():
            counts[column, value if isinstance(value, str) else f"{value:g}"] += n
    for versions, n in scored["versions"].value_counts().items():
        for package, version in json.loads(versions or "{}").items():
            counts[package, str(version)] += n
    return tuple(Origin(name, value, n) for (name, value), n in counts.items() if value)


def values_by_name(trials: pd.DataFrame) -> dict[str, list[str]]:
    """The distinct values of each part of `trials`' provenance."""
    values = defaultdict(list)
    for origin in origins(trials):
        values[origin.name].append(origin.value)
    return {name: sorted(found) for name, found in values.items()}


def whereabouts(trials: pd.DataFrame) -> str:
    """The modes and tasks of `trials`, with how many each has."""
    sizes = trials.groupby(["task", "mode"]).size()
    return listing(f"{mode} on {task} ({n})" for (task, mode), n in sizes.items())
