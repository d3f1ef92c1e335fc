"""The roulette as a torch optimizer."""

import math
import operator
import warnings
from collections.abc import Callable
from dataclasses import replace
from types import EllipsisType
from typing import Any, SupportsFloat

import torch
import torch.distributed as dist
from pydantic import ValidationError
from torch import nn
from torch.optim import Optimizer
from torch.optim.optimizer import ParamsT

from roulette_core.finite import all_finite
from roulette_core.optimizers.building import check_arguments
from roulette_core.optimizers.capabilities import (
    densify_gradients,
    needs_closure,
    parameters_of,
    set_mode,
)
from roulette_core.optimizers.patches.base import Copyable, Group, evaluate
from roulette_core.roulette.policy import REPLACEMENT, Event, Policy
from roulette_core.roulette.pool import NEUTRAL, Pool
from roulette_core.roulette.timetable import Timetable
from roulette_core.settings import RouletteSettings

Closure = Callable[[], Any]
_BETAS = (0.9, 0.999)


class Roulette(Copyable):
    """OptiRoulette: a warm-up under one optimizer, then a member drawn at random for each turn.

    `total_steps` and `steps_per_epoch` count calls of `step()`. A run of more than 17 epochs has
    the paper's turns of one epoch. Any other is cut into 100 turns, of which 17 are warm-up. With
    `warmup_epochs` or the fast preset, a turn is an epoch and `total_steps` is optional;
    `steps_per_epoch=None` then leaves it to `end_epoch` to mark the epochs.

    `lr` and `weight_decay`, here or on a group, mean what they mean for AdamW, and each member's
    own value follows in proportion. `model` is for members that need it. Other keywords are the
    fields of `RouletteSettings`.

    >>> model = nn.Linear(4, 2)
    >>> optimizer = Roulette(model.parameters(), total_steps=1000)
    >>> optimizer.current, optimizer.current_lr
    ('sgd', 0.1)
    """

    def __init__(
        self,
        params: ParamsT,
        *,
        total_steps: int | None = None,
        steps_per_epoch: int | EllipsisType | None = ...,
        seed: int = 0,
        lr: float = NEUTRAL["lr"],
        weight_decay: float = NEUTRAL["weight_decay"],
        model: nn.Module | None = None,
        skip_nonfinite: bool = True,
        **settings: Any,
    ) -> None:
        self.settings = _checked(settings)
        timetable = _timetable(self.settings, total_steps, steps_per_epoch)
        for member in self.settings.members().values():
            check_arguments(member, model)
        self.skip_nonfinite = skip_nonfinite
        # Whatever changes lives inside these three, because Lightning calls our methods on a
        # proxy, which would keep any attribute that they set.
        self._policy = Policy(self.settings, timetable, _of_rank_zero(operator.index(seed)))
        self._pool = Pool(self.settings, model)
        self._notes: dict[str, Any] = {"skipped_steps": 0, "warned": []}
        super().__init__(params, {"lr": lr, "weight_decay": weight_decay, "betas": _BETAS})

    @property
    def current(self) -> str:
        """The member that took the last step or, before any, takes the first."""
        return self._policy.at.current

    @property
    def current_lr(self) -> float:
        """That member's effective learning rate for its first group; NaN if it has none."""
        values = self._pool.effective(self.current, self.param_groups, self._policy.at.scaled_after)
        return float(values[0].get("lr", math.nan))

    @property
    def skipped_steps(self) -> int:
        """How many steps were skipped for a non-finite gradient."""
        return self._notes["skipped_steps"]

    @property
    def warmup_steps(self) -> int | None:
        """How many steps warm-up took; None until it has ended."""
        at, timetable = self._policy.at, self._policy.timetable
        return None if at.warming_up else at.warmup_steps or timetable.earliest_warmup_end

    def current_optimizer(self) -> Optimizer:
        return self._pool.get(self.current, self.param_groups)

    def upcoming_optimizer(self) -> Optimizer:
        return self._pool.get(self._policy.upcoming(), self.param_groups)

    def member_optimizers(self) -> dict[str, Optimizer]:
        """The members that have had a turn and may have another, by name."""
        return {name: self._pool.get(name, self.param_groups) for name in self._pool.living()}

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
            densify_gradients(self.current_optimizer())
            if self.skip_nonfinite and not all_finite(p.grad for p in parameters_of(self)):
                self._note_skip()
            else:
                self._step_member()
        self._policy.end_step()
        return loss

    def end_epoch(self, score: SupportsFloat | None = None) -> None:
        """Close the open epoch, unless the step count has, and judge the member by `score`.

        Call it after each validation. Where turns are counted in steps it ends no turn, and the
        score goes to the member that took the last step.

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
        if unscored and at.warming_up and self.settings.warmup == "plateau":
            self._warn_once("scores", "Without end_epoch(score), warm-up takes half the run.")
        if at.warming_up and at.step + 1 == self._policy.timetable.total_steps:
            self._warn_once("epochs", "The run ends in warm-up: call end_epoch() after each epoch.")

    def _step_member(self, *closure: Closure) -> Any:
        at = self._policy.at
        self._pool.pass_on_momentum(at.current, self.param_groups)
        with self._pool.scaled(at.current, self.param_groups, at.scaled_after) as member:
            return member.step(*closure)

    def _step_by_closure(self, closure: Closure | None) -> Any:
        if closure is None:
            raise TypeError(f"member {self.current!r} needs a closure: call step(closure).")

        def dense_closure() -> Any:
            loss = closure()
            densify_gradients(self.current_optimizer())
            return loss

        densify_gradients(self.current_optimizer())
        if not self.skip_nonfinite:
            return self._step_member(dense_closure)
        # Such a member takes gradients as it goes, so only the outcome can be checked.
        params = parameters_of(self)
        before = [param.detach().clone() for param in params]
        loss = self._step_member(dense_closure)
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


def _checked(settings: dict[str, Any]) -> RouletteSettings:
    try:
        return RouletteSettings(**settings)
    except ValidationError as error:
        first = error.errors()[0]
    name, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
    if first["type"] == "extra_forbidden" and name in settings:
        member = {"name": "adamw", "args": {name: settings[name]}}
        cause = f"the roulette has no such setting. If it is a member's, write pool=[{member}, ...]"
    raise ValueError(f"{name}: {cause}" if name else cause)


def _timetable(
    settings: RouletteSettings, total: int | None, per_epoch: int | EllipsisType | None
) -> Timetable:
    if per_epoch is not ...:
        return Timetable.of(settings, total_steps=total, steps_per_epoch=per_epoch)
    # Only a caller who wrote None has promised to call end_epoch().
    timetable = Timetable.of(settings, total_steps=total, steps_per_epoch=None)
    if not settings.warmup_is_stated():
        return timetable
    if settings.warmup_epochs or not (total or settings.switch_every_steps):
        raise ValueError(
            "with warmup_epochs or the fast preset, Roulette counts epochs. Add "
            "steps_per_epoch=len(loader), or steps_per_epoch=None and call end_epoch()."
        )
    return replace(timetable, proportional=True)


def _of_rank_zero[T](value: T) -> T:
    """Ranks that disagreed on a seed or a score would go on to draw different members."""
    box = [value]
    if dist.is_available() and dist.is_initialized():
        dist.broadcast_object_list(box, src=0)
    return box[0]
