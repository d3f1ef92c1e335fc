"""The ranges of a tuning search, and the points that it starts from."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, StrictInt, model_validator

from benchmarks.settings import Count, Positive, Settings, refusal

_Number = Annotated[float, Field(strict=True)]
Point = dict[str, JsonValue]
"""A value for each key of a search."""

LR_KEYS = ("lr", "args.lr", "learning_rate", "args.learning_rate")
USUAL_TRIALS = 7
_MOST_DRAWS = 100_000


class Range(Settings):
    """One of four kinds. Bounds are inclusive."""

    loguniform: tuple[Positive, Positive] | None = None
    uniform: tuple[_Number, _Number] | None = None
    integer: tuple[StrictInt, StrictInt] | None = None
    choice: tuple[JsonValue, ...] | None = Field(default=None, min_length=1)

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

    def size(self) -> float:
        """How many different values it holds."""
        if self.kind == "choice":
            return len({json.dumps(value, sort_keys=True) for value in self.values})
        return self.values[1] - self.values[0] + 1 if self.kind == "integer" else math.inf


class Tuning(Settings):
    """One budget for every tuned mode on every task."""

    trials: Annotated[Count, Field(le=1000)] | None = None
    """How many settings are tried. Without it, only the learning rates left unstated are."""
    seeds: Annotated[Count, Field(le=100)] = 1
    """How many seeds each of them trains on."""
    seed: Annotated[StrictInt, Field(ge=0)] = 0
    """Seeds the search itself."""

    @property
    def budget(self) -> int:
        return self.trials or USUAL_TRIALS

    def brackets(self, ranges: Mapping[str, Range]) -> bool:
        """Whether the search follows its own results, as the default one of a lone `lr` does."""
        is_lone_lr = len(ranges) == 1 and all(
            key in LR_KEYS and span.kind == "loguniform" for key, span in ranges.items()
        )
        return self.trials is None and is_lone_lr

    def candidates(self, ranges: Mapping[str, Range]) -> dict[str, Point]:
        """The different points to try first, each by a label that stays the same over runs."""
        if not self.brackets(ranges):
            return self._quasi_random(ranges)
        ((key, span),) = ranges.items()
        return lr_candidates(key, _logarithmic_grid(*span.values))

    def _quasi_random(self, ranges: Mapping[str, Range]) -> dict[str, Point]:
        """A scrambled Halton sequence, without repeats. A larger budget keeps a smaller one's."""
        from scipy.stats import qmc

        # The first dimension is the most evenly covered, and the learning rate matters most.
        names = sorted(ranges, key=lambda name: (name != "lr", name))
        wanted = min(self.budget, math.prod(span.size() for span in ranges.values()))
        sequence = qmc.Halton(len(names), rng=self.seed)
        found: dict[str, tuple[str, Point]] = {}
        while len(found) < wanted and (drawn := sequence.num_generated) < _MOST_DRAWS:
            for number, row in enumerate(sequence.random(self.budget).tolist(), drawn + 1):
                point = {name: ranges[name].at(at) for name, at in zip(names, row, strict=True)}
                found.setdefault(json.dumps(point, sort_keys=True), (str(number), point))
        return dict(list(found.values())[: self.budget])


def lr_candidates(key: str, lrs: Iterable[float]) -> dict[str, Point]:
    """Three digits keep each the same on every platform."""
    return {f"lr={lr:.3g}": {key: float(f"{lr:.3g}")} for lr in lrs}


def _logarithmic_grid(low: float, high: float) -> list[float]:
    """About a decade apart, and few enough to leave trials for refining."""
    gaps = min(max(round(math.log10(high / low)), 2), 4)
    return [low * (high / low) ** (index / gaps) for index in range(gaps + 1)]
