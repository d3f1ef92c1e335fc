"""One task x mode x seed."""

from dataclasses import dataclass
from typing import Any

from benchmarks.mode import Mode
from benchmarks.paths import Paths
from benchmarks.task import Task


@dataclass(frozen=True)
class Trial:
    task: Task
    """With its precision resolved."""
    mode: Mode
    """With its settings for this task applied."""
    seed: int
    data: str
    """The fingerprint that the task's data must have."""
    scores_test: bool = True
    """False in a tuning search, which never reads the test set."""

    def settings(self, paths: Paths) -> dict[str, Any]:
        """All that can change its numbers, but for the seed."""
        return {
            "task": self.task.identity(paths),
            "mode": self.mode.identity(paths),
            "data": self.data,
        }
