"""The three things measured for each task and mode: score, time to a target, and seconds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from analysis.provenance import hardware
from analysis.results import TaskResults, task_results
from analysis.store import TaskEntry, TrialKey
from analysis.study import KEY, SCORED, Study, working_seconds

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
            seeds, planned = list(manifest.seeds_of(name, mode)), results.planned[row]
            frame = self._timings.reindex(pd.MultiIndex.from_product([[name], [mode], seeds]))
            frame = frame.set_axis(seeds).assign(
                **{column: values[row, planned] for column, values in columns.items()}
            )
            frame["seconds"] *= task.epochs / budget(task)
            frames[mode] = frame
        return frames

    @cached_property
    def steps_per_unit(self) -> dict[str, float]:
        """By task, the steps in an epoch; 1 for a task that is counted in steps."""
        scored = self.study.trials.query("epochs > 0").drop_duplicates("task")
        keys = map(TrialKey.of, scored.to_dict("records"))
        rows = self.study.folder.read("epochs", ["task", "step"], keys).to_pandas()
        firsts = rows.groupby("task")["step"].min()
        tasks = self.study.manifest.tasks
        return {task.name: 1 if task.steps else firsts.get(task.name, np.nan) for task in tasks}

    @cached_property
    def _timings(self) -> pd.DataFrame:
        trials = self.study.trials[self.study.trials["status"].isin(SCORED)].set_index(KEY)
        trained = trials["epoch_equivalents"].where(trials["epoch_equivalents"] > 0)
        columns = {
            "seconds": working_seconds(trials) / trained,
            "products": trials["calibration_seconds"],
            "tiny_step": trials["calibration_step_seconds"],
            "gpu_share": trials["gpu_share"],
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
