"""The roulette, which hears each validation score."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch.optim import Optimizer

from benchmarks.paths import Paths
from benchmarks.recipe import Recipe
from benchmarks.streams import stream_seed
from benchmarks.training.budget import Budget
from benchmarks.training.records import Epoch
from benchmarks.training.strategies.base import SingleRun
from benchmarks.training.strategies.mixture import MixtureSpec
from benchmarks.training.trainer import Trainer
from roulette_core import Member, Roulette, RouletteSettings, Timetable


class RouletteSpec(MixtureSpec[RouletteSettings]):
    kind = "roulette"
    schema = RouletteSettings
    scaled = ("lr", "weight_decay")

    def members(self, paths: Paths) -> list[Member]:
        return list(self.settings(paths).members().values())

    def identity(self, paths: Paths, recipe: Recipe | None) -> dict[str, Any]:
        """The default warm-up and a stated one of 17 epochs part ways on a short task."""
        identity = super().identity(paths, recipe)
        if recipe and self._timetable(Budget.before_reading(recipe)).proportional:
            identity["args"]["turns"] = "in proportion"
        return identity

    def check_budget(self, budget: Budget) -> None:
        settings, epochs = self.settings(), math.ceil(budget.steps / budget.eval_every)
        if settings.warmup_is_stated() and settings.warmup_epochs >= epochs:
            raise ValueError(
                f"the roulette's warm-up (args.warmup_epochs) takes {settings.warmup_epochs} "
                f"epochs, and the task has only {epochs}. Shorten it, or train longer."
            )
        self._timetable(budget)

    def traits(self) -> dict[str, bool]:
        return {"plateau_warmup": self.settings().warmup == "plateau"}

    def length(self, budget: Budget) -> dict[str, Any]:
        """In a task of steps, a warm-up that is stated in epochs counts intervals."""
        has_epochs = budget.batches_per_epoch or self.settings().warmup_is_stated()
        return {
            "total_steps": budget.steps,
            "steps_per_epoch": budget.eval_every if has_epochs else None,
        }

    def start(self, trainer: Trainer, paths: Paths) -> RouletteRun:
        return RouletteRun(self, trainer, paths)

    def _timetable(self, budget: Budget) -> Timetable:
        return Timetable.of(self.settings(), **self.length(budget))


class RouletteRun(SingleRun):
    def __init__(self, spec: RouletteSpec, trainer: Trainer, paths: Paths) -> None:
        super().__init__(spec, trainer, paths)
        settings, grouping = spec.settings(paths), spec.grouping(trainer)
        stated = {name: getattr(settings, name) for name in settings.model_fields_set}
        self._roulette = Roulette(
            grouping.parameters(),
            seed=stream_seed(trainer.seed, "draws"),
            model=trainer.model,
            direction=trainer.recipe.better,
            # The loop ends a trial at a non-finite gradient, and does so for all modes alike.
            skip_nonfinite=False,
            **spec.length(trainer.budget),
            **spec.scales(),
            **stated,
        )
        grouping.apply(self._roulette, "the roulette")

    def _build(self) -> Optimizer:
        return self._roulette

    def _named(self, epoch: Epoch) -> Epoch:
        roulette = self._roulette
        epoch = replace(epoch, optimizer=roulette.current, lr=roulette.current_lr)
        roulette.end_epoch(epoch.val_score if math.isfinite(epoch.val_score) else None)
        self.history.events += roulette.pop_events()
        return epoch

    def _patient_from(self) -> float:
        """A roulette that stopped in warm-up would be plain SGD under another name."""
        steps = self._roulette.warmup_steps
        return math.inf if steps is None else steps / self.trainer.budget.eval_every

    def _optimizers(self) -> Mapping[str, Optimizer]:
        return self._roulette.member_optimizers()
