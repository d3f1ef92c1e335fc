"""The roulette as a torch optimizer."""

import math
import operator
import warnings
from collections.abc import Callable
from typing import Any, SupportsFloat, TypeVar

import torch
import torch.distributed as dist
from torch import nn
from torch.optim import Optimizer
from torch.optim.optimizer import ParamsT

from roulette_core.finite import all_finite
from roulette_core.optimizers.building import check_arguments
from roulette_core.optimizers.capabilities import needs_closure, parameters_of, set_mode
from roulette_core.optimizers.patches.mended import Copyable, Group, evaluate
from roulette_core.roulette.policy import REPLACEMENT, Event, Policy
from roulette_core.roulette.pool import NEUTRAL, Pool
from roulette_core.settings import RouletteSettings

T = TypeVar("T")
Closure = Callable[[], Any]
_BETAS = (0.9, 0.999)


class Roulette(Copyable):
    """OptiRoulette: a warm-up under one optimizer, then a member drawn at random for each epoch.

    `steps_per_epoch` counts calls of `step()`; with None, only `end_epoch` marks epochs. Given
    `total_steps`, a warm-up that would fill the run is refused. `lr` and `weight_decay`, here or
    on a group, mean what they mean for AdamW, and each member's own value follows in proportion.
    `model` is for members that need it. Other keywords are the fields of `RouletteSettings`.

    >>> model = nn.Linear(4, 2)
    >>> optimizer = Roulette(model.parameters(), steps_per_epoch=100)
    >>> optimizer.current, optimizer.current_lr
    ('sgd', 0.1)
    """

    def __init__(
        self,
        params: ParamsT,
        *,
        steps_per_epoch: int | None,
        total_steps: int | None = None,
        seed: int = 0,
        lr: float = NEUTRAL["lr"],
        weight_decay: float = NEUTRAL["weight_decay"],
        model: nn.Module | None = None,
        skip_nonfinite: bool = True,
        **settings: Any,
    ) -> None:
        self.settings = RouletteSettings(**settings)
        _check_length(self.settings, steps_per_epoch, total_steps)
        for member in self.settings.members().values():
            check_arguments(member, model)
        self.skip_nonfinite = skip_nonfinite
        # Whatever changes lives inside these three, because Lightning calls our methods on a
        # proxy, which would keep any attribute that they set.
        self._policy = Policy(self.settings, steps_per_epoch, _of_rank_zero(operator.index(seed)))
        self._pool = Pool(self.settings, model)
        self._notes: dict[str, Any] = {"skipped_steps": 0, "warned": []}
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "betas": _BETAS})

    @property
    def current(self) -> str:
        """The member that took the last step or, before any, takes the first."""
        return self._policy.at.current

    @property
    def current_lr(self) -> float:
        """That member's effective rate for its first group; NaN if it has no rate."""
        values = self._pool.effective(self.current, self.param_groups, self._policy.at.scaled_after)
        return float(values[0].get("lr", math.nan))

    @property
    def skipped_steps(self) -> int:
        """How many steps were skipped for a non-finite gradient."""
        return self._notes["skipped_steps"]

    def current_optimizer(self) -> Optimizer:
        return self._pool.get(self.current, self.param_groups)

    def upcoming_optimizer(self) -> Optimizer:
        return self._pool.get(self._policy.upcoming(), self.param_groups)

    def pop_events(self) -> list[Event]:
        """The switches, rewards and replacements since the last call, oldest first."""
        events = list(self._policy.events)
        self._policy.events.clear()
        return events

    def step(self, closure: Closure | None = None) -> Any:
        self._begin_step()
        if needs_closure(self.current_optimizer()):
            loss = self._step_by_closure(closure)
        else:
            loss = evaluate(closure)
            if self.skip_nonfinite and not all_finite(p.grad for p in parameters_of(self)):
                self._note_skip()
            else:
                self._step_member()
        self._policy.end_step()
        return loss

    def end_epoch(self, score: SupportsFloat | None = None) -> None:
        """Close the open epoch, unless the step count has, and judge the member by `score`.

        In a distributed run every rank must call this, and all use rank 0's score.
        """
        self._policy.end_epoch(_of_rank_zero(None if score is None else float(score)))

    def train(self) -> None:
        """Trainers call this and `eval` for the sake of Schedule-Free members."""
        set_mode(self.current_optimizer(), "train")

    def eval(self) -> None:
        set_mode(self.current_optimizer(), "eval")

    def add_param_group(self, param_group: Group) -> None:
        for key in NEUTRAL:
            if not 0 <= (value := param_group.get(key, self.defaults[key])) < math.inf:
                raise ValueError(f"{key} must be a finite number of at least 0, not {value}")
        super().add_param_group(param_group)
        self._pool.load_state_dict(self._pool.state_dict())  # members are rebuilt with the group

    def state_dict(self) -> dict[str, Any]:
        own = {
            "kinds": self._kinds(),
            "policy": self._policy.state_dict(),
            "pool": self._pool.state_dict(),
            "skipped_steps": self.skipped_steps,
        }
        return super().state_dict() | {"roulette": own}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if (own := state_dict.get("roulette")) is None:
            raise ValueError("this state is another optimizer's. Load the model's weights only.")
        if own["kinds"] != self._kinds():
            raise ValueError(
                f"this state is of a roulette with the members {own['kinds']}, not "
                f"{self._kinds()}. Build the roulette with the settings it was saved with."
            )
        super().load_state_dict(state_dict)
        self._policy.load_state_dict(own["policy"])
        self._pool.load_state_dict(own["pool"])
        self._notes["skipped_steps"] = own["skipped_steps"]

    def _kinds(self) -> dict[str, str]:
        return {name: member.kind for name, member in self._pool.members.items()}

    def _begin_step(self) -> None:
        previous, at = self.current, self._policy.at
        if reason := self._policy.begin_step():
            self._pool.evicted = previous if reason == REPLACEMENT else None
        if self.current != previous:
            self._pool.switch(previous, self.current, self.param_groups, self._policy.candidates())
        if any(tuple(group["betas"]) != _BETAS for group in self.param_groups):
            self._warn_once("betas", "Roulette ignores a group's betas: members keep their own.")
        unscored = not at.scored_epoch and at.epoch >= self.settings.plateau_min_epochs
        if unscored and self.settings.warmup == "plateau":
            self._warn_once("scores", "A plateau warm-up never ends without end_epoch(score).")

    def _step_member(self, *closure: Closure) -> Any:
        at = self._policy.at
        self._pool.pass_on_momentum(at.current, self.param_groups)
        with self._pool.scaled(at.current, self.param_groups, at.scaled_after) as member:
            return member.step(*closure)

    def _step_by_closure(self, closure: Closure | None) -> Any:
        if closure is None:
            raise TypeError(f"member {self.current!r} needs a closure: call step(closure).")
        if not self.skip_nonfinite:
            return self._step_member(closure)
        # Such a member takes gradients as it goes, so only the outcome can be checked.
        params = parameters_of(self)
        before = [param.detach().clone() for param in params]
        loss = self._step_member(closure)
        if not all_finite([*params, *(param.grad for param in params)]):
            with torch.no_grad():
                torch._foreach_copy_(params, before)
            self._pool.free(self.current)
            self._note_skip()
        return loss

    def _note_skip(self) -> None:
        self._notes["skipped_steps"] += 1
        count = self.skipped_steps
        if str(count).rstrip("0") == "1":  # the 1st, 10th, 100th, ...
            warnings.warn(
                f"Roulette skipped step {self._policy.at.step + 1}: its gradient is not finite "
                f"({count} skipped so far; see skipped_steps).",
                RuntimeWarning,
                stacklevel=4,
            )

    def _warn_once(self, topic: str, message: str) -> None:
        if topic not in self._notes["warned"]:
            self._notes["warned"].append(topic)
            warnings.warn(message, stacklevel=5)


def _check_length(settings: RouletteSettings, per_epoch: int | None, total: int | None) -> None:
    if per_epoch is None:
        return
    if not (per_epoch >= 1 and per_epoch % 1 == 0):
        raise ValueError(
            f"steps_per_epoch must be a whole number of at least 1, not {per_epoch}. "
            "With None, end_epoch() marks the epochs."
        )
    epochs = settings.earliest_warmup_end()
    if total is not None and epochs and epochs * per_epoch >= total:
        raise ValueError(
            f"warm-up takes at least {epochs} epochs of {per_epoch} steps and the run has "
            f"{total} steps, so no member would be drawn. Shorten the warm-up "
            "(warmup_epochs) or train for longer."
        )


def _of_rank_zero[T](value: T) -> T:
    """Ranks that disagreed on a seed or a score would go on to draw different members."""
    box = [value]
    if dist.is_available() and dist.is_initialized():
        dist.broadcast_object_list(box, src=0)
    return box[0]
