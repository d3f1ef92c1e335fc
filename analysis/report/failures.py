"""Why trials failed: each cause once for each task and mode, searches included."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from analysis.study import Study


@dataclass(frozen=True)
class FailureCause:
    task: str
    mode: str
    in_search: bool
    trials: int
    cause: str
    """The first line of `error`."""
    error: str
    """As stored for the first of these trials, with its traceback."""


def failure_causes(study: Study) -> tuple[FailureCause, ...]:
    causes = list(_causes(study.trials, None))
    if study.manifest.searches and study.search:
        entries = study.manifest.searches
        modes = {one.name: entry.mode for entry in entries for one in entry.candidates}
        causes += _causes(study.search.trials, modes)
    return tuple(sorted(causes, key=lambda row: (row.task, row.mode)))


def _causes(trials: pd.DataFrame, searched: Mapping[str, str] | None) -> Iterator[FailureCause]:
    """For search trials, `searched` gives each candidate's mode."""
    failed = trials.loc[trials["status"] == "failed", ["task", "mode", "error"]].fillna("")
    errors = defaultdict(list)
    for task, mode, error in failed.itertuples(index=False):
        error = error.strip() or "no cause was recorded"
        errors[task, (searched or {}).get(mode, mode), error.splitlines()[0]].append(error)
    for (task, mode, cause), texts in errors.items():
        yield FailureCause(task, mode, searched is not None, len(texts), cause, texts[0])
