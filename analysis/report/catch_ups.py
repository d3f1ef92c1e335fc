"""How much sooner each mode reaches the baseline's level, on tasks with or without targets."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from analysis.report.targets import Speedup, speedups
from analysis.results import TaskResults


def catch_ups(results: TaskResults, baseline: str) -> Iterator[Speedup]:
    """Speed-ups to the best validation score that every finished run of the baseline reached.

    That target comes from the results, so these are only descriptive.
    """
    row = results.modes.index(baseline)
    curves = results.sign * results.curves["val_score"][row, results.status[row] == "finished"]
    level = np.fmin.reduce(np.fmax.reduce(curves, axis=-1), initial=np.inf)
    # One evaluation says nothing about when.
    if np.isfinite(level) and curves.shape[-1] > 1:
        task = results.task.model_copy(update={"targets": (float(results.sign * level),)})
        yield from speedups(replace(results, task=task), baseline)
