"""The three things measured for each task and mode, and their pairing between two studies."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from analysis.provenance import HARDWARE
from analysis.results import TaskResults, task_results
from analysis.stats import Floats
from analysis.stats.arrival import log_ratios
from analysis.stats.paired import mean_present
from analysis.store import Gate, TaskEntry
from analysis.study import KEY, Study

Measure = Literal["score", "epochs", "seconds"]
_Losses = tuple[Floats, float, str]
"""A pairing's last three fields."""


@dataclass(frozen=True)
class Measured:
    """A study, with its results arranged for pairing."""

    study: Study

    @cached_property
    def tasks(self) -> dict[str, TaskResults]:
        return {results.task.name: results for results in task_results(self.study)}

    @cached_property
    def hardware(self) -> dict[tuple[str, str, int], str]:
        """By trial, a text that is equal where two trials' seconds can be compared."""
        rows = self.study.trials[[*KEY, *HARDWARE]].itertuples(index=False)
        return {row[: len(KEY)]: repr(row[len(KEY) :]) for row in map(tuple, rows)}


@dataclass(frozen=True)
class Pairing:
    """One measure of one task and mode in two studies. Arrays follow the newer study's seeds."""

    task: str
    mode: str
    measure: Measure
    metric: str
    """The measure as people read it."""
    new: Floats
    reference: Floats
    losses: Floats
    """Positive where the new study is worse. Log ratios for seconds, else differences."""
    margin: float
    """On the scale of `losses`."""
    skipped: str = ""
    """Why this cannot be measured, if it cannot."""

    @property
    def step(self) -> float:
        return 1 if self.measure == "epochs" else 0

    def mean(self, values: Floats) -> float:
        """The mean of `values` over the paired seeds."""
        return float(mean_present(np.where(np.isnan(self.losses), np.nan, values)))


def gate_target(task: TaskEntry) -> float | None:
    """The target whose epochs are checked: the one named, or else the task's first."""
    return next(iter(task.targets), None) if task.gate_target is None else task.gate_target


def metric_names(task: TaskEntry) -> dict[Measure, str]:
    target = gate_target(task)
    epochs = "epochs to target" if target is None else f"epochs to {target:g}"
    return {"score": task.metric, "epochs": epochs, "seconds": "seconds per epoch"}


def measurements(results: TaskResults, target: float | None) -> dict[Measure, Floats]:
    """Each measure as [mode, seed]."""
    absent = np.full(results.status.shape, np.nan)
    return {
        "score": results.primary(),
        "epochs": absent if target is None else results.restricted(target),
        "seconds": results.seconds_per_epoch,
    }


def pairings(new: Measured, reference: Measured, name: str) -> Iterator[Pairing]:
    """The task `name`'s three measures for each mode in both, under the new study's margins."""
    results, gate = new.tasks[name], new.study.manifest.gate
    target = gate_target(results.task)
    earlier = dict(_by_mode(reference, name, target))
    for mode, now in _by_mode(new, name, target):
        if mode not in earlier:
            continue
        before = earlier[mode].reindex(now.index)
        checks: dict[Measure, _Losses] = {
            "score": _score_losses(now, before, results),
            "epochs": _epoch_losses(now, before, gate, target),
            "seconds": _second_losses(now, before, gate),
        }
        for measure, metric in metric_names(results.task).items():
            ours, theirs = now[measure].to_numpy(), before[measure].to_numpy()
            yield Pairing(name, mode, measure, metric, ours, theirs, *checks[measure])


def _by_mode(side: Measured, name: str, target: float | None) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each mode's measurements, a row for each seed."""
    results = side.tasks[name]
    columns = {
        **{str(measure): values for measure, values in measurements(results, target).items()},
        "calibration": results.totals["calibration_seconds"],
        "arrival": results.arrival(np.nan if target is None else target),
    }
    for row, mode in enumerate(results.modes):
        hardware = [side.hardware.get((name, mode, seed)) for seed in results.seeds]
        own = {column: values[row] for column, values in columns.items()}
        yield mode, pd.DataFrame({**own, "hardware": hardware}, results.seeds)


def _score_losses(now: pd.DataFrame, before: pd.DataFrame, results: TaskResults) -> _Losses:
    losses = results.sign * (before["score"] - now["score"])
    return losses.to_numpy(), results.margin(before["score"].to_numpy()), ""


def _epoch_losses(
    now: pd.DataFrame, before: pd.DataFrame, gate: Gate, target: float | None
) -> _Losses:
    losses, skipped = now["epochs"] - before["epochs"], ""
    if target is None:
        skipped = "the task has no target"
    elif losses.notna().any() and not np.isfinite([now["arrival"], before["arrival"]]).any():
        skipped = "no trial of either study reached the target"
    return losses.to_numpy(), gate.epochs_margin * before["epochs"][losses.notna()].mean(), skipped


def _second_losses(now: pd.DataFrame, before: pd.DataFrame, gate: Gate) -> _Losses:
    slowdown, machine = (
        log_ratios(now[column].to_numpy(), before[column].to_numpy())
        for column in ("seconds", "calibration")
    )
    like, timed = (now["hardware"] == before["hardware"]).to_numpy(), ~np.isnan(slowdown)
    # A lone like pair on a mixed cluster has no spread, and would block every pass.
    unlike = (timed & ~like).any() and (timed & like).sum() < 2
    losses = np.where(like, slowdown - machine, np.nan)
    return losses, float(np.log1p(gate.seconds_margin)), "the hardware differs" if unlike else ""
