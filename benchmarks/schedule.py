"""A mode's rate schedule, applied at every step."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from benchmarks.settings import Count, Positive, Settings, refusal


class Schedule(Settings):
    name: Literal["constant", "cosine", "linear", "step"] = "constant"
    warmup_epochs: float = Field(0, ge=0, strict=True)
    """The rate rises linearly over these epochs, and any decay starts after them."""
    at: tuple[Count, ...] = ()
    """For `step`: the epochs after which the rate is multiplied by `factor`."""
    factor: Positive = 0.1

    @model_validator(mode="after")
    def _steps_go_with_step(self) -> Self:
        if (self.name == "step") != bool(self.at):
            raise refusal(
                "`step` needs `at`, the epochs after which the rate drops, "
                "and no other schedule takes it"
            )
        return self

    def multiplier(self, step: int, steps_per_epoch: int, epochs: int) -> float:
        """What the rate is multiplied by at `step`, counted from 0."""
        warmup = round(self.warmup_epochs * steps_per_epoch)
        if step < warmup:
            return (step + 1) / warmup
        progress = (step - warmup) / (epochs * steps_per_epoch - warmup)
        match self.name:
            case "cosine":
                return (1 + math.cos(math.pi * progress)) / 2
            case "linear":
                return 1 - progress
            case _:
                return self.factor ** sum(step >= epoch * steps_per_epoch for epoch in self.at)
