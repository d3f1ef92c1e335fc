"""How each run ended, and which of its evaluations is scored."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.errors import StudyError
from analysis.importing.evaluations import Evaluations
from analysis.importing.table import Rules, RunTable
from analysis.output.words import count, listing
from analysis.store import TrialKey
from analysis.study import KEY


@dataclass(frozen=True)
class Run:
    key: TrialKey
    status: str
    """finished, diverged or failed."""
    points: slice
    """Its rows among the evaluations."""
    evaluated: tuple[int, ...] = ()
    """Those of them that hold the metric or the validation score."""
    scored: int | None = None
    chosen: int | None = None
    """The row that validation chose: `scored`, unless the run was tested only once."""
    error: str | None = None


def score_runs(table: RunTable, found: Evaluations, rules: Rules) -> tuple[list[Run], list[str]]:
    """The runs, and what a reader should know about their lengths."""
    scorer = _Scorer(table, found, rules)
    runs = [
        scorer.run(TrialKey(task, mode, int(seed)), slice(int(rows[0]), int(rows[-1]) + 1))
        for (task, mode, seed), rows in found.points.groupby(KEY).indices.items()
    ]
    ends = pd.DataFrame(
        [
            (*run.key, run.evaluated[-1], index)
            for index, run in enumerate(runs)
            if run.status == "finished"
        ],
        columns=[*KEY, "point", "run"],
    )
    ends = ends.assign(at=scorer.at[ends["point"].to_numpy(int)])
    ends["longest"] = ends.groupby(["task", "mode"])["at"].transform("max")
    short = ends[ends["at"] < ends["longest"]]
    notes = list(_unequal_budgets(ends, found.clock))
    for one in short.itertuples():
        cause = (
            f"ends at {found.clock} {one.at:.12g} ({scorer.where(one.point)}), and another seed "
            f"goes on to {one.longest:.12g}"
        )
        if rules.short_runs is None:
            others = (
                f" So {'does' if len(short) == 2 else 'do'} {count(len(short) - 1, 'other run')}."
            )
            raise StudyError(
                f"{_label(runs[one.run].key)} {cause}.{others * (len(short) > 1)} Add --short-runs "
                "stopped if such runs stopped early by design, and are to be scored like the "
                "others, or --short-runs failed if they crashed or are still running."
            )
        if rules.short_runs == "failed":
            run = runs[one.run]
            runs[one.run] = Run(run.key, "failed", run.points, run.evaluated, error=f"It {cause}.")
    if len(short) and rules.short_runs == "stopped":
        names = listing(_label(runs[index].key) for index in short["run"])
        notes.append(f"Taken to have stopped early, and scored like the other runs: {names}.")
    return runs, notes


class _Scorer:
    def __init__(self, table: RunTable, found: Evaluations, rules: Rules) -> None:
        self._table, self._rules = table, rules
        self.at, self._rows = (found.points[name].to_numpy() for name in ("at", "row"))
        self._metric = found.numbers[rules.metric].to_numpy()
        self._validation = found.numbers[rules.validation or rules.metric].to_numpy()
        self._evaluated = ~np.isnan(self._metric) | ~np.isnan(self._validation)
        # pandas saves NaN as an empty cell. So a row without any number, at a time when other
        # runs of the task were evaluated, is an evaluation that gave none.
        is_due = (
            pd.Series(self._evaluated).groupby([found.points["task"], self.at]).transform("any")
        )
        self._evaluated |= (is_due & found.numbers.isna().all(axis=1)).to_numpy()

    def where(self, point: int) -> str:
        return self._table.where(int(self._rows[point]))

    def run(self, key: TrialKey, points: slice) -> Run:
        rules, rows = self._rules, points.start + np.flatnonzero(self._evaluated[points])
        evaluated = tuple(rows.tolist())
        tested = rows[~np.isnan(self._metric[rows])]

        def failed(error: str) -> Run:
            return Run(key, "failed", points, evaluated, error=error)

        if key in self._table.unfinished:
            return failed(self._table.unfinished[key])
        if not len(tested):
            return failed(f"It has no {rules.metric} ({self.where(points.start)}).")
        scored = chosen = last = evaluated[-1]
        if rules.validation:
            chosen = self._best(key, rows if len(tested) == 1 else tested)
            scored = int(tested[0]) if len(tested) == 1 else chosen
        if not np.isfinite(self._metric[scored]):
            return failed(f"Its {rules.metric} is no finite number ({self.where(scored)}).")
        ending = np.array([self._metric[last], self._validation[last]])
        status = "diverged" if np.isinf(ending).any() or np.isnan(ending).all() else "finished"
        return Run(key, status, points, evaluated, scored, chosen if rules.validation else None)

    def _best(self, key: TrialKey, rows: np.ndarray) -> int:
        """The first of equals, as in training."""
        scores = self._validation[rows]
        if np.isnan(scores).all():
            raise StudyError(
                f"{_label(key)} has no {self._rules.validation} at any evaluation that has "
                f"{self._rules.metric}, from {self.where(rows[0])} on. Fill it in, or leave "
                "--validation out to score each run's last evaluation."
            )
        sign = 1 if self._rules.validation_better == "max" else -1
        return int(rows[np.where(np.isfinite(scores), sign * scores, -np.inf).argmax()])


def _unequal_budgets(ends: pd.DataFrame, clock: str | None) -> Iterator[str]:
    for task, rows in ends.groupby("task"):
        lengths = rows.groupby("mode")["longest"].first()
        if lengths.nunique() > 1:
            each = listing((f"{mode} {length:.12g}" for mode, length in lengths.items()), most=10)
            yield f"On {task}, the modes did not run for equally many {clock}s: {each}."


def _label(key: TrialKey) -> str:
    return f"{key.mode} on {key.task} with seed {key.seed}"
