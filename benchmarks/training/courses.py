"""How a mode spends its budget: epoch by epoch, or in rounds of scouts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from torch.optim import Optimizer

from benchmarks.paths import Paths
from benchmarks.training.optimizers import build_member, build_roulette, resampling_settings
from benchmarks.training.records import Epoch, History, Scout
from benchmarks.training.trainer import Trainer
from benchmarks.trial import Trial
from roulette_core import Resampling, Roulette, Round, improves, one_shot


@dataclass
class Best:
    """The weights that validation has chosen so far. Epoch 0 is the untrained model."""

    weights: Mapping[str, Any]
    epoch: int = 0
    score: float | None = None


class Strategy:
    def __init__(self, trial: Trial, trainer: Trainer, paths: Paths) -> None:
        self.trial, self.trainer, self.paths = trial, trainer, paths
        self.history, self.best = History(), Best(trainer.copy_weights())
        self.done = self.diverged = False

    def advance(self) -> None:
        """Train up to the next point from which a checkpoint can resume."""
        raise NotImplementedError

    def last_weights(self) -> Mapping[str, Any]:
        return self.trainer.copy_weights()

    def state_dict(self) -> dict[str, Any]:
        return {
            "trainer": self.trainer.state_dict(),
            "history": self.history.state_dict(),
            "best": vars(self.best),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.trainer.load_state_dict(state["trainer"])
        self.history.load_state_dict(state["history"])
        self.best = Best(**state["best"])


class Epochs(Strategy):
    """A fixed optimizer or the roulette, to the end of the budget or until it stops early."""

    def __init__(self, trial: Trial, trainer: Trainer, paths: Paths) -> None:
        super().__init__(trial, trainer, paths)
        self._name = trial.mode.optimizer.rpartition(":")[2]
        self._optimizer: Optimizer | None = None

    @property
    def optimizer(self) -> Optimizer:
        self._optimizer = self._optimizer or self._build()
        return self._optimizer

    def advance(self) -> None:
        optimizer = self.optimizer
        epoch = self.trainer.run_epoch(optimizer, self._name, len(self.history.epochs) + 1)
        self.diverged = not math.isfinite(epoch.val_score)
        if isinstance(optimizer, Roulette):
            optimizer.end_epoch(None if self.diverged else epoch.val_score)
            self.history.events += optimizer.pop_events()
        self.history.epochs.append(epoch)
        self._judge(epoch)

    def last_weights(self) -> Mapping[str, Any]:
        return self.trainer.copy_weights(self.optimizer)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.optimizer.load_state_dict(state["optimizer"])

    def _build(self) -> Optimizer:
        mode, trainer = self.trial.mode, self.trainer
        if mode.kind == "roulette":
            return build_roulette(self.trial, trainer.model, trainer.steps_per_epoch, self.paths)
        return build_member(mode, mode.members(self.paths)[0], trainer.model)

    def _judge(self, epoch: Epoch) -> None:
        task, best = self.trial.task, self.best.score
        if not self.diverged and (
            best is None
            or improves(epoch.val_score, best, direction=task.better, min_delta=task.min_delta)
        ):
            self.best = Best(self.last_weights(), epoch.epoch, epoch.val_score)
        # A roulette that stopped in warm-up would be plain SGD under another name.
        is_roulette = isinstance(self._optimizer, Roulette)
        warmup = (
            self.trial.mode.roulette_settings().earliest_warmup_end()
            if is_roulette and task.early_stopping
            else 0
        )
        waited = epoch.epoch - max(self.best.epoch, warmup)
        stalled = task.early_stopping is not None and waited >= task.early_stopping.patience
        self.done = self.diverged or stalled or epoch.epoch >= task.epochs


class OneShot(Epochs):
    """One round of scouts. A fresh instance of the winner then trains on from its weights."""

    def advance(self) -> None:
        if self.history.scouts:
            super().advance()
            return
        settings = resampling_settings(self.trial, self.paths)
        callbacks = _Scouting(self.trainer, self.trial).callbacks()
        found, _ = one_shot(self.trainer.trained, settings, **callbacks)
        _record(found, self.history, self.trainer)
        if found.kept:
            self._judge(self.history.epochs[-1])
        else:
            self.done = self.diverged = True

    def _build(self) -> Optimizer:
        self._name = next(scout.candidate for scout in self.history.scouts if scout.winner)
        winner = next(
            member for member in self.trial.mode.members(self.paths) if member.name == self._name
        )
        return build_member(self.trial.mode, winner, self.trainer.model)


class Rounds(Strategy):
    """Resampling, until its first rejected round. The incumbent is both best and last."""

    def __init__(self, trial: Trial, trainer: Trainer, paths: Paths) -> None:
        super().__init__(trial, trainer, paths)
        callbacks = _Scouting(trainer, trial).callbacks()
        self._resampling: Resampling[Epoch] = Resampling(
            trainer.trained, resampling_settings(trial, paths), **callbacks
        )

    def advance(self) -> None:
        found = self._resampling.run_round()
        _record(found, self.history, self.trainer)
        if found.kept:
            self.best = Best(self.trainer.copy_weights(), len(self.history.epochs), found.score)
        # A scout that diverges only loses its round, but a round with no score ends the trial.
        self.done, self.diverged = self._resampling.done, found.score is None

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"resampling": self._resampling.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._resampling.load_state_dict(state["resampling"])


class _Scouting:
    """The loop, as resampling calls it. An epoch is validated once, as part of training it."""

    def __init__(self, trainer: Trainer, trial: Trial) -> None:
        self._trainer, self._mode = trainer, trial.mode
        self._latest: list[Epoch] = []

    def callbacks(self) -> dict[str, Any]:
        trainer = self._trainer
        return {
            "train_epoch": self._train_epoch,
            "score": lambda: (
                self._latest.pop().val_score if self._latest else trainer.validate()[1]
            ),
            "build": lambda member: build_member(self._mode, member, trainer.model),
        }

    def _train_epoch(self, optimizer: Optimizer, epoch: int) -> Epoch:
        self._latest = [self._trainer.run_epoch(optimizer, "", epoch)]
        return self._latest[0]


def _record(found: Round[Epoch], history: History, trainer: Trainer) -> None:
    history.scouts += [
        Scout(found.number, name, score, name == found.winner, found.score, found.kept)
        for name, score in found.scout_scores.items()
    ]
    if found.kept and found.winner:
        # The winner is known only when every scout has run, so its epochs are charged as if it
        # had gone last.
        kept = [epoch.result for epoch in found.epochs]
        durations = [trainer.durations[int(epoch.epoch_equivalents) - 1] for epoch in kept]
        history.epochs += [
            replace(
                epoch,
                optimizer=found.winner,
                epoch_equivalents=len(trainer.durations) - (len(kept) - done),
                train_seconds=trainer.seconds - sum(durations[done:]),
            )
            for done, epoch in enumerate(kept, 1)
        ]
