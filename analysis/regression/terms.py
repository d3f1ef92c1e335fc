"""The margins and the target that a check applies. A suite can tighten them, never loosen them."""

from dataclasses import dataclass

from analysis.results import TaskResults
from analysis.stats import Floats
from analysis.store import Manifest, TaskEntry


def gate_target(task: TaskEntry) -> float | None:
    """The target whose arrival is checked: the one named, or else the task's first."""
    return next(iter(task.targets), None) if task.gate_target is None else task.gate_target


@dataclass(frozen=True)
class GateTerms:
    """For one task. Each pair holds the reference's side, then the new study's."""

    manifests: tuple[Manifest, Manifest]
    results: tuple[TaskResults, TaskResults]

    @property
    def target(self) -> float | None:
        """The reference's, since an easier or a harder one could each hide a delay."""
        targets = (gate_target(side.task) for side in self.results)
        return next((target for target in targets if target is not None), None)

    @property
    def epochs_margin(self) -> float:
        return min(side.gate.epochs_margin for side in self.manifests)

    @property
    def seconds_margin(self) -> float:
        return min(side.gate.seconds_margin for side in self.manifests)

    def score_margin(self, reference_scores: Floats) -> float:
        return min(side.margin(reference_scores) for side in self.results)
