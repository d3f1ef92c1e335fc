"""What training yields. The fields are the store's columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

import torch

from roulette_core import Event


@dataclass(frozen=True)
class Epoch:
    """One interval and the validation after it. `epoch` counts the intervals, from 1."""

    epoch: int
    step: int
    optimizer: str
    lr: float | None
    train_loss: float
    train_score: float
    val_loss: float
    val_score: float
    epoch_equivalents: float
    train_seconds: float
    ended_at: datetime


@dataclass(frozen=True)
class Scout:
    round: int
    candidate: str
    scout_score: float | None
    winner: bool
    round_score: float | None
    kept: bool


@dataclass
class TrialHistory:
    epochs: list[Epoch] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    scouts: list[Scout] = field(default_factory=list)

    def state_dict(self) -> dict[str, Any]:
        """Plain values only, so that it loads with `weights_only`."""
        return {
            "epochs": [vars(row) | {"ended_at": row.ended_at.isoformat()} for row in self.epochs],
            "events": [vars(row) for row in self.events],
            "scouts": [vars(row) for row in self.scouts],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.epochs = [
            Epoch(**row | {"ended_at": datetime.fromisoformat(row["ended_at"])})
            for row in state["epochs"]
        ]
        self.events = [Event(**row) for row in state["events"]]
        self.scouts = [Scout(**row) for row in state["scouts"]]


@dataclass(frozen=True)
class Metric:
    split: str
    metric: str
    value: float


@dataclass(frozen=True)
class RocPoint:
    split: str
    fpr: float
    tpr: float


@dataclass(frozen=True)
class TrialSummary:
    status: Literal["finished", "diverged"]
    epochs: int
    best_epoch: int
    epoch_equivalents: float
    train_seconds: float
    uncontended_seconds: float
    parameters: int
    peak_memory_bytes: int
    optimizer_state_bytes: int
    revision: int


@dataclass(frozen=True)
class Outcome:
    summary: TrialSummary
    metrics: list[Metric]
    roc: list[RocPoint]
    weights: Mapping[str, torch.Tensor]
    """At the best validation score."""
