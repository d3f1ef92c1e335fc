"""The ranges of a tuning search, and the quasi-random points drawn from them."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, StrictInt, model_validator

from benchmarks.settings import Count, Positive, Settings, refusal

_Number = Annotated[float, Field(strict=True)]


class Range(Settings):
    """One of four kinds. Bounds are inclusive."""

    loguniform: tuple[Positive, Positive] | None = None
    uniform: tuple[_Number, _Number] | None = None
    integer: tuple[StrictInt, StrictInt] | None = None
    choice: tuple[JsonValue, ...] | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _one_kind_in_order(self) -> Self:
        if len(self.model_dump(exclude_none=True)) != 1:
            raise refusal("give exactly one of loguniform, uniform, integer and choice")
        if self.kind != "choice" and self.values[0] >= self.values[1]:
            raise refusal("the lower bound comes first, and the two must differ", self.kind)
        return self

    @property
    def kind(self) -> Literal["loguniform", "uniform", "integer", "choice"]:
        return next(kind for kind, values in self if values is not None)  # type: ignore[misc]

    @property
    def values(self) -> tuple[Any, ...]:
        return getattr(self, self.kind)

    def at(self, position: float) -> JsonValue:
        """The value at a position in [0, 1). Four digits keep it the same on every platform."""
        if self.kind == "choice":
            return self.values[int(position * len(self.values))]
        low, high = self.values
        if self.kind == "integer":
            return low + int(position * (high - low + 1))
        if self.kind == "loguniform":
            value, scale = low * (high / low) ** position, None
        else:
            value, scale = low + (high - low) * position, high - low
        digits = 3 - math.floor(math.log10(min(scale or value, high - low)))
        return min(max(round(value, digits), low), high)


class Tuning(Settings):
    """One budget for every tuned mode on every task."""

    trials: Annotated[Count, Field(le=1000)]
    """How many settings are tried."""
    seeds: Annotated[Count, Field(le=100)] = 1
    """How many seeds each of them trains on."""
    seed: Annotated[StrictInt, Field(ge=0)] = 0
    """Seeds the search itself."""

    def points(self, ranges: Mapping[str, Range]) -> list[dict[str, JsonValue]]:
        """A scrambled Halton sequence: a larger budget keeps the points of a smaller one."""
        from scipy.stats import qmc

        # The first dimension is the most evenly covered, and the rate matters most.
        names = sorted(ranges, key=lambda name: (name != "lr", name))
        positions = qmc.Halton(len(names), rng=self.seed).random(self.trials).tolist()
        return [
            {name: ranges[name].at(position) for name, position in zip(names, row, strict=True)}
            for row in positions
        ]
