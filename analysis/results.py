"""A study's rows as arrays, one set for each task: the form that the statistics take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from analysis.stats import Floats, Mask
from analysis.stats.arrival import first_hit, held_from, time_at
from analysis.stats.paired import mean_present
from analysis.store import Manifest, TaskEntry
from analysis.study import SCORED, Study

Clock = Literal["epochs", "epoch_equivalents", "train_seconds"]
CLOCKS: tuple[Clock, ...] = get_args(Clock)
UNITS = {"epochs": "epochs", "epoch_equivalents": "epoch-equivalents", "train_seconds": "seconds"}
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
    status: NDArray[np.object_]
    """finished, diverged, failed, or missing for a trial that has not ended."""
    scores: Mapping[tuple[str, str], Floats]
    """By split and metric."""
    curves: Mapping[str, Floats]
    """By column of `epochs`, and by clock."""
    optimizers: NDArray[np.object_]
    totals: Mapping[str, Floats]
    """By clock, and `wall_seconds` and `calibration_seconds`."""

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

    def _budget(self, clock: Clock) -> Floats:
        """What the task's epochs cost at each trial's own pace, or what it spent if more."""
        pace = np.fmax.reduce(self.curves[clock], -1) / np.fmax.reduce(self.curves["epochs"], -1)
        # A trial that ended before its first epoch has no pace, and must not gain by that.
        pace = np.where(np.isnan(pace), np.fmax.reduce(pace, axis=None), pace)
        if clock != "train_seconds":
            pace = np.fmax(pace, 1)
        return np.fmax(pace * self.task.epochs, self.totals[clock])

    def _meets(self, target: float) -> Mask:
        return self.sign * self.curves["val_score"] >= self.sign * target

    def _time(self, epochs: NDArray[np.int64], clock: Clock) -> Floats:
        return np.where(self.scored, time_at(epochs, self.curves[clock]), np.nan)


def task_results(study: Study) -> list[TaskResults]:
    """The results of each task, in the suite's order."""
    frames = (study.trials, study.metrics, study.read("epochs", ["epoch", "optimizer", *_CURVES]))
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


class Grid:
    """Lays one task's rows out as [mode, seed], or as [mode, seed, position] given `positions`."""

    def __init__(
        self, manifest: Manifest, rows: pd.DataFrame, positions: NDArray[np.intp] | None = None
    ) -> None:
        codes, names = rows["mode"].factorize()
        modes = pd.Index([mode.name for mode in manifest.modes]).get_indexer(names)[codes]
        depth = [] if positions is None else [positions]
        self._rows = rows
        self._cells = (modes, pd.Index(manifest.seeds).get_indexer(rows["seed"]), *depth)
        sizes = (int(axis.max(initial=0)) + 1 for axis in depth)
        self._shape: tuple[int, ...] = (len(manifest.modes), len(manifest.seeds), *sizes)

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
    by_trial = Grid(manifest, trials[trials["status"].isin(SCORED)])
    by_epoch = Grid(manifest, epochs, epochs["epoch"].to_numpy() - 1)
    kinds = metrics.groupby(["split", "metric"], sort=False)
    scores = Grid(manifest, metrics, kinds.ngroup().to_numpy()).numbers("value")
    return TaskResults(
        task=task,
        modes=tuple(mode.name for mode in manifest.modes),
        seeds=manifest.seeds,
        status=Grid(manifest, trials).texts("status", absent="missing"),
        scores={kind: scores[..., index] for index, kind in enumerate(kinds.size().index)},
        curves={"epochs": by_epoch.numbers("epoch")}
        | {column: by_epoch.numbers(column) for column in _CURVES},
        optimizers=by_epoch.texts("optimizer", absent=""),
        totals={column: by_trial.numbers(column) for column in _TOTALS},
    )
