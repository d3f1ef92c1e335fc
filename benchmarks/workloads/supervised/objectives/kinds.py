"""Choosing a task's objective."""

from benchmarks.workloads.supervised.data import Kind, LabelledData
from benchmarks.workloads.supervised.objectives.classification import Classification
from benchmarks.workloads.supervised.objectives.defaults import DEFAULTS
from benchmarks.workloads.supervised.objectives.numeric import Counts, Regression
from benchmarks.workloads.supervised.objectives.objective import Measure, Objective
from benchmarks.workloads.tables.layout import Tabular

_OBJECTIVES: dict[Kind, type[Objective]] = {
    "classification": Classification,
    "counts": Counts,
    "regression": Regression,
}


def objective_for(
    kind: Kind,
    loss: Measure | None = None,
    score: Measure | None = None,
    score_name: str | None = None,
    *,
    data: LabelledData | None = None,
) -> Objective:
    """The objective of `kind`, with the user's `loss` and `score` in place of its own.

    `score_name` is the user's score's name among the metrics. Pass the trial's `data`: a
    regression takes its target's scale from it, and otherwise trains in the target's raw unit.
    """
    name = DEFAULTS[kind].metric if score is None else score_name or "score"
    scale = data.target_scale if isinstance(data, Tabular) else 1.0
    return _OBJECTIVES[kind](name, loss, score, scale)
