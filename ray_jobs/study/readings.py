"""What a design needs to know of a trial that has ended."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from analysis.store import StudyFolder, TrialKey


@dataclass(frozen=True)
class Reading:
    status: str
    score: float | None = None
    """The primary metric: on validation in a search, and else on the test set."""
    lowest_loss: float = math.inf
    """On validation. Like what follows, it is read for a search alone."""
    curve: int = 0
    """A hash of every loss along the way."""
    has_learned: bool = False


def read_scores(
    study: StudyFolder, metrics: Mapping[TrialKey, str], split: str
) -> dict[TrialKey, float]:
    """Each trial's value of the metric that `metrics` names for it."""
    return {
        key: row["value"]
        for row in study.read("metrics", keys=metrics).to_pylist()
        if (row["split"], row["metric"]) == (split, metrics[key := TrialKey.of(row)])
    }


def read_losses(study: StudyFolder, keys: list[TrialKey]) -> dict[TrialKey, list[float]]:
    """The finite validation losses of each trial, in order."""
    losses: dict[TrialKey, list[float]] = defaultdict(list)
    for row in study.read("epochs", [*TrialKey._fields, "val_loss"], keys).to_pylist():
        if row["val_loss"] is not None and math.isfinite(row["val_loss"]):
            losses[TrialKey.of(row)].append(row["val_loss"])
    return losses
