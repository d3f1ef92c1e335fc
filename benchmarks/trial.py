"""One task x mode x seed, and its identity."""

import hashlib
import json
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

    def plugins(self) -> list[str]:
        return list(dict.fromkeys([*self.task.plugins(), *self.mode.plugins()]))

    def settings(self, paths: Paths) -> dict[str, Any]:
        """All that can change its numbers, but for the seed."""
        return {
            "task": self.task.identity(paths),
            "mode": self.mode.identity(paths, self.task),
            "data": self.data,
        }


def canonical(settings: dict[str, Any]) -> str:
    """A trial's settings as the store holds them."""
    return json.dumps(settings, sort_keys=True, separators=(",", ":"))


def identity_of(settings: str) -> str:
    """A trial's identity, from its canonical settings."""
    return hashlib.sha256(settings.encode()).hexdigest()[:16]
