"""A mode's learning-rate schedule, applied at every step."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, StrictInt, model_validator

from benchmarks.settings import Count, Positive, Settings, refusal
from benchmarks.training.budget import Budget

_USUAL_DECAY = 0.2


class Schedule(Settings):
    """In a task that is counted in steps, an epoch here is an interval between evaluations."""

    name: Literal["constant", "cosine", "linear", "wsd", "step"] = "constant"
    warmup_epochs: float = Field(0, ge=0, strict=True)
    """The learning rate rises linearly over these epochs, and any decay starts after them."""
    warmup_steps: Annotated[StrictInt, Field(ge=0)] | None = None
    final: Annotated[float, Field(ge=0, le=1, strict=True)] | None = None
    """The share of the peak at which a decay ends. By default 0."""
    decay: Annotated[float, Field(gt=0, le=1, strict=True)] | None = None
    """For `wsd` (warm-up, stable, decay): the last share of the steps, which decays linearly."""
    at: tuple[Count, ...] = ()
    """For `step`: the epochs after which the learning rate is multiplied by `factor`."""
    factor: Positive = 0.1

    @model_validator(mode="after")
    def _settings_fit_the_name(self) -> Self:
        if (self.name == "step") != bool(self.at):
            raise refusal(
                "`step` needs `at`, the epochs after which the learning rate drops, "
                "and no other schedule takes it"
            )
        if self.warmup_epochs and self.warmup_steps:
            raise refusal("give `warmup_epochs` or `warmup_steps`, not both")
        if self.final is not None and self.name in ("constant", "step"):
            raise refusal("`final` is for cosine, linear and wsd", "final")
        if self.decay is not None and self.name != "wsd":
            raise refusal("`decay` is for wsd", "decay")
        return self

    def check_budget(self, budget: Budget) -> None:
        waits = {
            "the schedule's warm-up": self._warmup(budget),
            "the wait for the schedule's first drop (schedule.at)": (
                min(self.at, default=0) * budget.eval_every
            ),
        }
        for phase, steps in waits.items():
            if steps >= budget.steps:
                raise ValueError(f"{phase} fills the whole budget. Shorten it, or train longer.")

    def multiplier(self, step: int, budget: Budget) -> float:
        """What the learning rate is multiplied by at `step`, counted from 0."""
        warmup, final = self._warmup(budget), self.final or 0
        if step < warmup:
            return (step + 1) / warmup
        progress = (step - warmup) / (budget.steps - warmup)
        match self.name:
            case "cosine":
                height = (1 + math.cos(math.pi * progress)) / 2
            case "linear":
                height = 1 - progress
            case "wsd":
                length = min((self.decay or _USUAL_DECAY) * budget.steps, budget.steps - warmup)
                height = min(1, (budget.steps - step) / length)
            case _:
                height = self.factor ** sum(step >= at * budget.eval_every for at in self.at)
        return final + (1 - final) * height

    def _warmup(self, budget: Budget) -> int:
        return self.warmup_steps or round(self.warmup_epochs * budget.eval_every)
