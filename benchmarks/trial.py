"""One task x mode x seed."""

from dataclasses import dataclass

from benchmarks.mode import Mode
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
