"""The three things measured for each task and mode: score, time to a target, and seconds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from analysis.provenance import hardware
from analysis.results import TaskResults, task_results
from analysis.store import TaskEntry
from analysis.study import KEY, SCORED, Study

Measure = Literal["score", "epochs", "seconds"]
"""`epochs` is the time to a target, also where that is counted in steps."""


@dataclass(frozen=True)
class MeasuredStudy:
    study: Study

    @cached_property
    def tasks(self) -> dict[str, TaskResults]:
        return {results.task.name: results for results in task_results(self.study)}

    def by_mode(self, name: str, target: float | None) -> dict[str, pd.DataFrame]:
        """For each mode on the task `name`, a row for each planned seed, NaN without a result.

        The columns are the measures, `arrived`, and what says if seconds can be compared.
        """
        results, manifest = self.tasks[name], self.study.manifest
        task, absent = results.task, np.full(results.status.shape, np.nan)
        evaluations = absent if target is None else results.restricted(target)
        columns = {
            "status": results.status,
            "score": results.primary(),
            "epochs": np.minimum(evaluations * resolution(task), budget(task)),
            "arrived": np.isfinite(absent if target is None else results.arrival(target)),
        }
        frames = {}
        for row, mode in enumerate(results.modes):
            seeds = list(manifest.seeds_of(name, mode))
            frame = self._timings.reindex(pd.MultiIndex.from_product([[name], [mode], seeds]))
            frame = frame.set_axis(seeds).assign(
                **{column: values[row, : len(seeds)] for column, values in columns.items()}
            )
            frame["seconds"] *= task.epochs / budget(task)
            frames[mode] = frame
        return frames

    @cached_property
    def _timings(self) -> pd.DataFrame:
        trials = self.study.trials[self.study.trials["status"].isin(SCORED)].set_index(KEY)
        uncontended = trials["uncontended_seconds"]
        trained = trials["epoch_equivalents"].where(trials["epoch_equivalents"] > 0)
        # Before trials stored their uncontended seconds, a GPU ran the CPU's calibration loop.
        has_gpu_loop = (trials["gpu_share"] > 0) & uncontended.notna()
        columns = {
            "seconds": uncontended.fillna(trials["train_seconds"]) / trained,
            "calibration": trials["calibration_seconds"],
            "loop": np.where(has_gpu_loop, "gpu", "cpu"),
            "hardware": hardware(trials),
        }
        return pd.DataFrame(columns)


def budget(task: TaskEntry) -> int:
    """In the task's own unit: steps or epochs."""
    return task.steps or task.epochs


def resolution(task: TaskEntry) -> int:
    """The steps or epochs between two evaluations."""
    return (task.steps and task.eval_every) or 1


def metric_names(task: TaskEntry, target: float | None) -> dict[Measure, str]:
    unit = "step" if task.steps else "epoch"
    arrival = f"{unit}s to {'target' if target is None else f'{target:g}'}"
    return {"score": task.metric, "epochs": arrival, "seconds": f"seconds per {unit}"}
