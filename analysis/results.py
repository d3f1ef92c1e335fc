"""A study's rows as arrays, one set for each task: the form that the statistics take."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from analysis.provenance import hardware
from analysis.stats import Floats, Mask
from analysis.stats.arrival import Window, first_hit, held_from, time_at
from analysis.stats.paired import Sampling, mean_present
from analysis.store import Manifest, TaskEntry
from analysis.study import SCORED, Study, working_seconds

Clock = Literal["epochs", "epoch_equivalents", "steps", "step_equivalents", "train_seconds"]
"""On a task that is counted in steps, `epochs` counts evaluations. Equivalents include scouts."""
CLOCKS: tuple[Clock, ...] = ("epochs", "epoch_equivalents", "train_seconds")
STEP_CLOCKS: tuple[Clock, ...] = ("steps", "step_equivalents", "train_seconds")
UNITS: Mapping[Clock, str] = {
    "epochs": "epochs",
    "epoch_equivalents": "epoch-equivalents",
    "steps": "steps",
    "step_equivalents": "step-equivalents",
    "train_seconds": "seconds",
}
_CURVES = ("train_loss", "train_score", "val_loss", "val_score", *CLOCKS[1:])
_TOTALS = (*CLOCKS, "wall_seconds", "calibration_seconds")


@dataclass(frozen=True)
class TaskResults:
    """One task's results. Arrays are indexed [mode, seed] or [mode, seed, epoch - 1].

    NaN stands wherever there is no finite number, and for every trial that has no result.
    """

    task: TaskEntry
    modes: tuple[str, ...]
    seeds: tuple[int, ...]
    """Of imported runs that are not paired, only places among each mode's own seeds."""
    status: NDArray[np.object_]
    """finished, diverged, failed, missing for a trial that has not ended, or else unplanned."""
    scores: Mapping[tuple[str, str], Floats]
    """By split and metric."""
    curves: Mapping[str, Floats]
    """By column of `epochs`, and by clock."""
    optimizers: NDArray[np.object_]
    totals: Mapping[str, Floats]
    """By clock, and `wall_seconds` and `calibration_seconds`."""
    step_numbers: Floats
    """The steps taken by each evaluation, also on a task that is counted in epochs."""
    machines: NDArray[np.object_]
    """A text that is equal where seconds can be compared."""
    sampling: Sampling
    searched: Mask
    """Which modes were tuned on this task."""
    imported: bool

    @property
    def clocks(self) -> tuple[Clock, ...]:
        """The task's own: that of the final run, that with scouts, and seconds."""
        return CLOCKS if self.task.steps is None else STEP_CLOCKS

    @property
    def planned(self) -> Mask:
        return self.status != "unplanned"

    @property
    def lost(self) -> Mask:
        """The trials that ended without a finite test score on the primary metric."""
        return self.planned & (self.status != "missing") & np.isnan(self.primary())

    @property
    def scored(self) -> Mask:
        return np.isin(self.status, SCORED)

    @property
    def sign(self) -> int:
        """1 where a higher primary metric is better, else -1."""
        return 1 if self.task.direction == "max" else -1

    @property
    def seconds_per_epoch(self) -> Floats:
        """Training seconds for each epoch-equivalent."""
        trained = self.totals["epoch_equivalents"]
        return self.totals["train_seconds"] / np.where(trained > 0, trained, np.nan)

    def primary(self, split: str = "test") -> Floats:
        return self.scores.get((split, self.task.metric), np.full(self.status.shape, np.nan))

    def count(self, status: str) -> NDArray[np.int64]:
        """Each mode's number of trials with `status`."""
        return (self.status == status).sum(axis=1)

    def comparable(self, seconds: Floats, baseline: int) -> Floats:
        """`seconds`, less those timed on another kind of machine than the baseline's same seed."""
        alike = (self.machines == self.machines[baseline]) | (not self.sampling.paired)
        return np.where(alike, seconds, np.nan)

    def margin(self, reference: Floats) -> float:
        """The task's margin in the metric's own units, against the scores `reference`."""
        scale = abs(float(mean_present(reference))) if self.task.relative_margin else 1.0
        return self.task.margin * scale

    def arrival(self, target: float, clock: Clock = "epochs") -> Floats:
        """When each trial first met `target`: infinite if it never did."""
        return self._time(first_hit(self._meets(target)), clock)

    def hold(self, target: float, clock: Clock = "epochs") -> Floats:
        """From when each trial met `target` to its end. A diverged trial holds nothing."""
        epochs = held_from(self._meets(target), np.isfinite(self.curves["epochs"]).sum(axis=-1))
        return self._time(np.where(self.status == "diverged", 0, epochs), clock)

    def restricted(self, target: float, clock: Clock = "epochs") -> Floats:
        """`arrival`, with a miss charged the whole budget."""
        arrival = self.arrival(target, clock)
        return np.where(np.isinf(arrival), self._budget(clock), arrival)

    def window(self, target: float, clock: Clock) -> Window:
        """`restricted`, and the time of one step after the evaluation before it."""
        hit, seen = first_hit(self._meets(target)), self.restricted(target, clock)
        time_before, steps_before = (
            np.where(hit > 1, time_at(np.maximum(hit - 1, 0), curve), 0)
            for curve in (self.curves[clock], self.step_numbers)
        )
        steps_between = np.maximum(time_at(hit, self.step_numbers) - steps_before, 1)
        one_step = np.nan_to_num((seen - time_before) / steps_between)
        return Window(np.where((hit > 0) & self.scored, time_before + one_step, seen), seen)

    def _budget(self, clock: Clock) -> Floats:
        """What the task's budget costs at each trial's own pace, or what it spent if more."""
        in_steps = self.task.steps is not None and clock in STEP_CLOCKS
        progress = self.curves["steps" if in_steps else "epochs"]
        pace = np.fmax.reduce(self.curves[clock], -1) / np.fmax.reduce(progress, -1)
        # A trial that ended before its first evaluation has no pace, and must not gain by that.
        pace = np.where(np.isnan(pace), np.fmax.reduce(pace, axis=None), pace)
        if clock != "train_seconds":
            pace = np.fmax(pace, 1)
        budget = self.task.steps if in_steps else None
        return np.fmax(pace * (budget or self.task.epochs), self.totals[clock])

    def _meets(self, target: float) -> Mask:
        return self.sign * self.curves["val_score"] >= self.sign * target

    def _time(self, epochs: NDArray[np.int64], clock: Clock) -> Floats:
        return np.where(self.scored, time_at(epochs, self.curves[clock]), np.nan)


def task_results(study: Study) -> list[TaskResults]:
    """The results of each task, in the suite's order."""
    epochs = study.read("epochs", ["epoch", "step", "optimizer", *_CURVES])
    frames = (study.trials.assign(machine=hardware(study.trials)), study.metrics, epochs)
    return [
        _arrange(study.manifest, task, *rows)
        for task, *rows in zip(
            study.manifest.tasks,
            *(split_by_task(frame, study.manifest) for frame in frames),
            strict=True,
        )
    ]


def split_by_task(rows: pd.DataFrame, manifest: Manifest) -> list[pd.DataFrame]:
    """`rows` in one frame for each task of `manifest`."""
    positions = rows.groupby("task").indices
    return [rows.iloc[positions.get(task.name, [])] for task in manifest.tasks]


class Layout:
    """Lays one task's rows out as [mode, seed], or as [mode, seed, position] given `positions`.

    Without rows or `task`, the seed axis has length one, and so fits any task's arrays.
    """

    def __init__(
        self,
        manifest: Manifest,
        rows: pd.DataFrame,
        positions: NDArray[np.intp] | None = None,
        task: str | None = None,
    ) -> None:
        task = task or next(iter(rows["task"]), None)
        axis = manifest.seed_axis(task) if task else (0,)
        places = pd.Index(axis).get_indexer(rows["seed"])
        if task and manifest.imported_seeds and not manifest.paired:
            for mode, found in rows.groupby("mode").indices.items():
                own = manifest.seeds_of(task, mode)
                places[found] = np.searchsorted(own, rows["seed"].to_numpy()[found])
        codes, names = rows["mode"].factorize()
        modes = pd.Index([mode.name for mode in manifest.modes]).get_indexer(names)[codes]
        depth = [] if positions is None else [positions]
        self._rows = rows
        self._cells = (modes, places, *depth)
        sizes = (int(along.max(initial=0)) + 1 for along in depth)
        self._shape: tuple[int, ...] = (len(manifest.modes), len(axis), *sizes)

    def numbers(self, column: str) -> Floats:
        values = self._rows[column].to_numpy(float, na_value=np.nan)
        array = np.full(self._shape, np.nan)
        array[self._cells] = np.where(np.isfinite(values), values, np.nan)
        return array

    def texts(self, column: str, absent: str) -> NDArray[np.object_]:
        codes, names = self._rows[column].fillna(absent).factorize()
        array = np.full(self._shape, absent, dtype=np.object_)
        array[self._cells] = names.to_numpy(object)[codes]
        return array


def _arrange(
    manifest: Manifest,
    task: TaskEntry,
    trials: pd.DataFrame,
    metrics: pd.DataFrame,
    epochs: pd.DataFrame,
) -> TaskResults:
    layout = partial(Layout, manifest, task=task.name)
    by_trial = layout(trials[trials["status"].isin(SCORED)].assign(working=working_seconds))
    by_epoch = layout(epochs, epochs["epoch"].to_numpy() - 1)
    kinds = metrics.groupby(["split", "metric"], sort=False)
    scores = layout(metrics, kinds.ngroup().to_numpy()).numbers("value")
    curves = {"epochs": by_epoch.numbers("epoch")}
    curves |= {column: by_epoch.numbers(column) for column in _CURVES}
    totals = {column: by_trial.numbers(column) for column in _TOTALS}
    with np.errstate(invalid="ignore", divide="ignore"):
        running = by_trial.numbers("working") / totals["train_seconds"]
    running = np.where(np.isfinite(running), running, 1)
    totals["train_seconds"] = totals["train_seconds"] * running
    curves["train_seconds"] = curves["train_seconds"] * running[..., None]
    if manifest.imported_from and task.steps is None:
        # Runs made elsewhere may be evaluated every fifth epoch, or twice in one.
        for clocks in (curves, totals):
            clocks["epochs"] = clocks["epoch_equivalents"]
    step_numbers = by_epoch.numbers("step")
    curves |= _step_clocks(task, curves, step_numbers)
    totals |= _step_clocks(task, totals, np.fmax.reduce(step_numbers, axis=-1))

    modes = tuple(mode.name for mode in manifest.modes)
    seeds, owned = manifest.seed_axis(task.name), [manifest.seeds_of(task.name, m) for m in modes]
    planned = [
        np.isin(seeds, own) if manifest.paired else np.arange(len(seeds)) < len(own)
        for own in owned
    ]
    status = layout(trials).texts("status", absent="missing")
    searched = [
        one.mode for one in manifest.searches if one.tasks is None or task.name in one.tasks
    ]
    return TaskResults(
        task=task,
        modes=modes,
        seeds=seeds,
        status=np.where(planned, status, "unplanned"),
        scores={kind: scores[..., index] for index, kind in enumerate(kinds.size().index)},
        curves=curves,
        optimizers=by_epoch.texts("optimizer", absent=""),
        totals=totals,
        step_numbers=step_numbers,
        machines=by_trial.texts("machine", absent=""),
        sampling=Sampling(manifest.paired, manifest.looks),
        searched=np.array([mode in searched for mode in modes]),
        imported=manifest.imported_from is not None,
    )


def _step_clocks(
    task: TaskEntry, clocks: Mapping[str, Floats], stored: Floats
) -> dict[str, Floats]:
    """`clocks` in steps; NaN for a task that is counted in epochs."""
    interval = task.eval_every or np.nan
    nominal = np.minimum(clocks["epochs"] * interval, task.steps or np.nan)
    steps = np.where(np.isnan(stored) | (task.steps is None), nominal, stored)
    scouts = (clocks["epoch_equivalents"] - clocks["epochs"]) * interval
    return {"steps": steps, "step_equivalents": steps + scouts}
