"""Rounds of scouts. An "epoch" of resampling is one of the budget's intervals."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from torch.optim import Optimizer

from benchmarks.paths import Paths
from benchmarks.training.optimizers import require_learning_rates
from benchmarks.training.records import Epoch, Scout, TrialHistory
from benchmarks.training.strategies.base import Best, Kind, SingleRun, Strategy
from benchmarks.training.strategies.mixture import MixtureSpec
from benchmarks.training.trainer import Trainer
from roulette_core import Member, Resampling, ResamplingSettings, Round, one_shot
from roulette_core.roulette.pool import NEUTRAL


class ResamplingSpec(MixtureSpec[ResamplingSettings]):
    kind: ClassVar[Kind] = "resampling"
    schema = ResamplingSettings
    scaled = ("lr",)

    def members(self, paths: Paths) -> list[Member]:
        return list(self.settings(paths).candidates)

    def described(self) -> dict[str, Any]:
        settings = self.settings()
        return super().described() | {
            "candidates": tuple(member.name for member in settings.candidates),
            "scout_epochs": settings.scout_epochs,
            "keeps_state": settings.keep_state,
        }

    def traits(self) -> dict[str, bool]:
        return {"scouts": True}

    def intervals(self, evaluations: int) -> float:
        settings = self.settings()
        losers = (len(settings.candidates) - 1) * settings.scout_epochs
        return evaluations + losers * self._rounds(evaluations)

    def build(self, member: Member, trainer: Trainer) -> Optimizer:
        optimizer = super().build(member, trainer)
        if "lr" in self.scales():
            require_learning_rates(optimizer, member.name)
            for group in optimizer.param_groups:
                group["lr"] *= self.scales()["lr"] / NEUTRAL["lr"]
        return optimizer

    def start(self, trainer: Trainer, paths: Paths) -> Strategy:
        return Rounds(self, trainer, paths)

    def _rounds(self, evaluations: int) -> int:
        return math.ceil(evaluations / self.settings().round_epochs)


class OneShotSpec(ResamplingSpec):
    kind = "one-shot"

    def start(self, trainer: Trainer, paths: Paths) -> Strategy:
        return OneShot(self, trainer, paths)

    def _rounds(self, evaluations: int) -> int:
        return 1


class Rounds(Strategy):
    """Resampling, until its first rejected round. The incumbent is both best and last."""

    def __init__(self, spec: ResamplingSpec, trainer: Trainer, paths: Paths) -> None:
        super().__init__(spec, trainer, paths)
        self._resampling: Resampling[Epoch] = Resampling(**_scouting(spec, trainer, paths))

    def advance(self) -> None:
        found = self._resampling.run_round()
        _record(found, self.history, self.trainer)
        if found.kept:
            self.best = Best(self.trainer.copy_weights(), len(self.history.epochs), found.score)
        # A scout that diverges only loses its round, but a round with no score ends the trial.
        self.done, self.diverged = self._resampling.done, found.score is None

    def _own_state(self) -> dict[str, Any]:
        return self._resampling.state_dict()

    def _load_own_state(self, state: dict[str, Any]) -> None:
        self._resampling.load_state_dict(state)


class OneShot(SingleRun):
    """One round of scouts. A fresh instance of the winner then trains on from its weights."""

    def __init__(self, spec: ResamplingSpec, trainer: Trainer, paths: Paths) -> None:
        super().__init__(spec, trainer, paths)
        self._spec, self._paths = spec, paths

    def advance(self) -> None:
        if self.history.scouts:
            super().advance()
            return
        found, _ = one_shot(**_scouting(self._spec, self.trainer, self._paths))
        _record(found, self.history, self.trainer)
        if found.kept:
            self._judge(self.history.epochs[-1])
        else:
            self.done = self.diverged = True

    @property
    def _winner(self) -> str:
        return next(scout.candidate for scout in self.history.scouts if scout.winner)

    def _build(self) -> Optimizer:
        return self._spec.build(self.members[self._winner], self.trainer)

    def _optimizers(self) -> Mapping[str, Optimizer]:
        return {self._winner: self.optimizer}


def _scouting(spec: ResamplingSpec, trainer: Trainer, paths: Paths) -> dict[str, Any]:
    """Resampling's arguments. An interval is validated once, as part of training it."""
    recipe, unscored = trainer.recipe, list[Epoch]()

    def train_epoch(optimizer: Optimizer, interval: int) -> Epoch:
        unscored[:] = [trainer.train(optimizer, interval)]
        return unscored[0]

    of_the_task = {
        "direction": recipe.better,
        "min_delta": recipe.min_delta,
        "max_epochs": recipe.evaluations,
    }
    return {
        "model": trainer.trained,
        "settings": spec.settings(paths).model_copy(update=of_the_task),
        "train_epoch": train_epoch,
        "score": lambda: unscored.pop().val_score if unscored else trainer.validate()[1],
        "build": lambda member: spec.build(member, trainer),
    }


def _record(found: Round[Epoch], history: TrialHistory, trainer: Trainer) -> None:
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
