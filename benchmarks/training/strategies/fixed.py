"""One optimizer from a library or a plug-in, for the whole budget."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from torch.optim import Optimizer

from benchmarks.errors import InputError
from benchmarks.paths import Paths
from benchmarks.plugins import is_plugin, load_plugin, plugin_identity
from benchmarks.recipe import Recipe
from benchmarks.training.records import Epoch
from benchmarks.training.strategies.base import SingleRun, StrategySpec
from benchmarks.training.trainer import Trainer
from roulette_core import Member


class FixedSpec(StrategySpec):
    kind = "fixed"

    def check(self) -> None:
        """Only the optimizer itself can judge its arguments, and preflight builds it."""

    def plugins(self) -> list[str]:
        return [self.mode.optimizer] if is_plugin(self.mode.optimizer) else []

    def members(self, paths: Paths) -> list[Member]:
        mode = self.mode
        optimizer = load_plugin(mode.optimizer, paths) if self.plugins() else mode.optimizer
        return [Member(name=mode.name, optimizer=optimizer, args=mode.args)]

    def identity(self, paths: Paths, recipe: Recipe | None) -> dict[str, Any]:
        return {"optimizer": plugin_identity(self.mode.optimizer, paths)} if self.plugins() else {}

    def build(self, member: Member, trainer: Trainer) -> Optimizer:
        optimizer = super().build(member, trainer)
        if not self.mode.decay_biases_and_norms and "weight_decay" not in optimizer.defaults:
            raise InputError(
                f"{member.name} has no `weight_decay`, so `decay_biases_and_norms` would do nothing"
            )
        return optimizer

    def start(self, trainer: Trainer, paths: Paths) -> FixedRun:
        return FixedRun(self, trainer, paths)


class FixedRun(SingleRun):
    def __init__(self, spec: FixedSpec, trainer: Trainer, paths: Paths) -> None:
        super().__init__(spec, trainer, paths)
        self._spec = spec

    def _build(self) -> Optimizer:
        return self._spec.build(self.members[self._spec.mode.name], self.trainer)

    def _named(self, epoch: Epoch) -> Epoch:
        return replace(epoch, optimizer=self._spec.mode.optimizer.rpartition(":")[2])

    def _optimizers(self) -> Mapping[str, Optimizer]:
        return {self._spec.mode.name: self.optimizer}
