"""What every strategy has: its settings in a mode, and its progress in a trial."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from torch.optim import Optimizer

from benchmarks.paths import Paths
from benchmarks.recipe import Recipe
from benchmarks.training import hidden_state
from benchmarks.training.budget import Budget
from benchmarks.training.optimizers import Grouping, require_learning_rates
from benchmarks.training.records import Epoch, TrialHistory
from benchmarks.training.trainer import Trainer
from roulette_core import Member, build_optimizer, improves

if TYPE_CHECKING:
    from benchmarks.mode import Mode

type Kind = Literal["fixed", "roulette", "resampling", "one-shot"]


class StrategySpec(ABC):
    """A mode's `optimizer` and `args`, as its strategy reads them."""

    kind: ClassVar[Kind]

    def __init__(self, mode: Mode) -> None:
        self.mode = mode

    @abstractmethod
    def check(self) -> None:
        """Refuse `args` that are wrong whatever the task. Loads nothing."""

    @abstractmethod
    def plugins(self) -> list[str]: ...

    @abstractmethod
    def members(self, paths: Paths) -> list[Member]:
        """Every optimizer that it may build."""

    @abstractmethod
    def identity(self, paths: Paths, recipe: Recipe | None) -> dict[str, Any]:
        """What replaces `optimizer` and `args` in the mode's identity."""

    @abstractmethod
    def start(self, trainer: Trainer, paths: Paths) -> Strategy: ...

    def check_budget(self, budget: Budget) -> None:  # noqa: B027
        """Raise a ValueError if the budget is so short that the mode would silently be another."""

    def described(self) -> dict[str, Any]:
        """What a study's manifest says of the strategy."""
        return {"kind": self.kind}

    def traits(self) -> dict[str, bool]:
        """Those fields of `revisions.Traits` that follow from its settings."""
        return {}

    def intervals(self, evaluations: int) -> float:
        """About how many intervals a trial trains, scouts included, if it does not stop early."""
        return evaluations

    def build(self, member: Member, trainer: Trainer) -> Optimizer:
        grouping = self.grouping(trainer)
        optimizer = build_optimizer(member, grouping.parameters(), trainer.model)
        grouping.apply(optimizer, member.name)
        if self.mode.schedule:
            require_learning_rates(optimizer, member.name)
        return optimizer

    def grouping(self, trainer: Trainer) -> Grouping:
        decays = self.mode.decay_biases_and_norms
        return Grouping(trainer.model, trainer.recipe.groups, decays_vectors=decays)


@dataclass
class Best:
    """The weights that validation has chosen so far. Epoch 0 is the untrained model."""

    weights: Mapping[str, Any]
    epoch: int = 0
    score: float | None = None


class Strategy(ABC):
    def __init__(self, spec: StrategySpec, trainer: Trainer, paths: Paths) -> None:
        self.trainer = trainer
        self.members = {member.name: member for member in spec.members(paths)}
        self.history, self.best = TrialHistory(), Best(trainer.copy_weights())
        self.done = self.diverged = False
        self.scores_test = True

    @abstractmethod
    def advance(self) -> None:
        """Train up to the next point from which a checkpoint can resume."""

    def last_weights(self) -> Mapping[str, Any]:
        return self.trainer.copy_weights()

    def state_dict(self) -> dict[str, Any]:
        return {
            "trainer": self.trainer.state_dict(),
            "history": self.history.state_dict(),
            "best": vars(self.best),
            "own": self._own_state(),
            "hidden": self._hidden_state(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Raises a ValueError if a plug-in had state that the checkpoint does not hold."""
        self.history.load_state_dict(state["history"])
        # An optimizer is built on the initial weights, as it was the first time.
        self._load_own_state(state["own"])
        self.trainer.load_state_dict(state["trainer"])
        self.best = Best(**state["best"])
        hidden_state.refuse_lost_state(state["hidden"], self._hidden_state())

    @abstractmethod
    def _own_state(self) -> dict[str, Any]: ...

    @abstractmethod
    def _load_own_state(self, state: dict[str, Any]) -> None: ...

    def _optimizers(self) -> Mapping[str, Optimizer]:
        """Those that outlive a checkpoint, by their members' names."""
        return {}

    def _hidden_state(self) -> dict[str, str]:
        members = self.members.items()
        plugins = {name: one.optimizer for name, one in members if callable(one.optimizer)}
        live = self._optimizers() if plugins else {}
        own = {name: optimizer for name, optimizer in live.items() if name in plugins}
        model, loss = self.trainer.model, self.trainer.workload.own_loss
        return hidden_state.digests(model, loss, own, plugins.values())


class SingleRun(Strategy):
    """One optimizer, to the end of the budget or until it stops early."""

    _optimizer: Optimizer | None = None

    @property
    def optimizer(self) -> Optimizer:
        if self._optimizer is None:
            self._optimizer = self._build()
        return self._optimizer

    def advance(self) -> None:
        epoch = self._named(self.trainer.train(self.optimizer, len(self.history.epochs) + 1))
        self.history.epochs.append(epoch)
        self.diverged = not math.isfinite(epoch.val_score)
        self._judge(epoch)

    def last_weights(self) -> Mapping[str, Any]:
        return self.trainer.copy_weights(self.optimizer)

    @abstractmethod
    def _build(self) -> Optimizer: ...

    def _named(self, epoch: Epoch) -> Epoch:
        """The row with what trained it."""
        return replace(epoch, optimizer=next(iter(self._optimizers())))

    def _patient_from(self) -> float:
        """The epoch from which early stopping may count."""
        return 0

    def _own_state(self) -> dict[str, Any]:
        return self.optimizer.state_dict()

    def _load_own_state(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state)

    def _judge(self, epoch: Epoch) -> None:
        recipe, best = self.trainer.recipe, self.best.score
        if not self.diverged and (
            best is None
            or improves(epoch.val_score, best, direction=recipe.better, min_delta=recipe.min_delta)
        ):
            self.best = Best(self.last_weights(), epoch.epoch, epoch.val_score)
        waited = epoch.epoch - max(self.best.epoch, self._patient_from())
        stalled = recipe.early_stopping is not None and waited >= recipe.early_stopping.patience
        self.done = self.diverged or stalled or epoch.epoch >= recipe.evaluations
