"""The numbers behind a task's figures."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from analysis.results import Clock, Layout, TaskResults
from analysis.stats import Floats, Mask
from analysis.stats.paired import estimate, mean_present
from analysis.store import Manifest

CURVES = ("val_score", "val_loss", "train_score", "train_loss")
_MOST_POINTS = 1000


@dataclass(frozen=True)
class Band:
    """A mean over seeds and its 95% interval, each as [mode, x]."""

    x: Floats
    mean: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True)
class TaskSeries:
    """Arrays with one row for each of the study's modes."""

    clock: Clock
    """Epochs or steps, and their equivalents where those would hide discarded scouts."""
    curves: Mapping[str, Band]
    roc: Band | None
    differences: Floats
    """[mode, seed]: the test score minus the baseline's on that seed or, unpaired, its mean."""
    diverged: Mask
    """[mode, seed]: whether a trial in that difference diverged."""
    reached: Mapping[float, tuple[Floats, Floats]]
    """By target: times on `clock`, and [mode, those] the share of trials that met it by then."""
    schedules: Mapping[str, NDArray[np.object_]]
    """By mode that chooses its optimizer, [seed, epoch - 1]: the one that trained, or ""."""


def task_series(manifest: Manifest, results: TaskResults, roc: pd.DataFrame) -> TaskSeries:
    scores = results.primary()
    task, base = results.task, results.modes.index(manifest.baseline)
    times = results.curves[results.clocks[0]]
    x = _axis(times)
    clock = results.clocks[any(mode.candidates for mode in manifest.modes)]
    diverged = results.status == "diverged"
    return TaskSeries(
        clock=clock,
        curves={name: _band(x, _at(x, times, results.curves[name])) for name in CURVES},
        roc=_roc(manifest, roc[roc["split"] == "test"]),
        differences=scores - (scores[base] if manifest.paired else mean_present(scores[base])),
        diverged=diverged | (diverged[base] & manifest.paired),
        reached={target: _reached(results, target, clock) for target in task.targets},
        schedules={
            mode.name: schedule
            for mode, schedule in zip(manifest.modes, results.optimizers, strict=True)
            if mode.kind != "fixed" and (schedule != "").any()
        },
    )


def _axis(times: Floats) -> Floats:
    """The times of all evaluations, thinned to what a figure can show."""
    x = np.unique(times[np.isfinite(times)])
    if len(x) > _MOST_POINTS:
        return x[np.linspace(0, len(x) - 1, _MOST_POINTS).round().astype(int)]
    return x if len(x) else np.ones(1)


def _at(x: Floats, times: Floats, curves: Floats) -> Floats:
    """Each trial's curve at `x`, since imported runs may be evaluated at times of their own.

    A trial that stopped keeps its last value until its mode's last evaluation, so that a mean is
    never of survivors alone.
    """
    values, known = np.full((*curves.shape[:2], len(x)), np.nan), np.isfinite(times + curves)
    for mode, seed in np.argwhere(known.any(axis=-1)):
        own = known[mode, seed]
        values[mode, seed] = np.interp(x, times[mode, seed, own], curves[mode, seed, own], np.nan)
    ends = np.fmax.reduce(times, axis=(1, 2), keepdims=True)
    return np.where(x <= ends, values, np.nan)


def _band(x: Floats, values: Floats) -> Band:
    """`values` is [mode, seed, x]."""
    over_seeds = estimate(values.swapaxes(1, 2))
    return Band(x, over_seeds.mean, *over_seeds.interval())


def _reached(results: TaskResults, target: float, clock: Clock) -> tuple[Floats, Floats]:
    arrival = results.arrival(target, clock)[:, None]
    times = np.unique(
        [0, *arrival[np.isfinite(arrival)], results.task.steps or results.task.epochs]
    )
    return times, mean_present(np.where(np.isnan(arrival), np.nan, arrival <= times[:, None]))


def _roc(manifest: Manifest, rows: pd.DataFrame) -> Band | None:
    if rows.empty:
        return None
    grid, points = np.unique(rows["fpr"].to_numpy(), return_inverse=True)
    return _band(grid, Layout(manifest, rows, points).numbers("tpr"))
