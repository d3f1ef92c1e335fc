"""The part of a task that the training loop reads. It says nothing about data or models."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, StrictBool, model_validator

from benchmarks.runtime import Precision
from benchmarks.settings import Count, Name, Positive, Settings, refusal
from roulette_core import Direction

MOST_EVALUATIONS = 100_000
MOST_STEPS = 10**9
_USUAL_EVALUATIONS = 20

_AtLeastZero = Annotated[float, Field(ge=0, strict=True)]


class EarlyStopping(Settings):
    patience: Count = 5
    min_delta: _AtLeastZero = 0
    """An epoch, or a round of resampling, counts as better only by more than this."""


class ParameterGroup(Settings):
    match: Annotated[str, Field(min_length=1)]
    """A shell-style pattern for the names that `named_parameters()` gives."""
    lr_scale: _AtLeastZero = 1.0
    weight_decay: _AtLeastZero | None = None


class Recipe(Settings):
    """All modes share it. The defaults are the OptiRoulette paper's protocol."""

    name: Name
    epochs: Annotated[Count, Field(le=MOST_EVALUATIONS)] | None = None
    steps: Annotated[Count, Field(le=MOST_STEPS)] | None = None
    eval_every: Count | None = None
    batch_size: Count = 128
    accumulate: Annotated[Count, Field(le=65_536)] = 1
    """The batches in a step."""
    groups: tuple[ParameterGroup, ...] = Field((), max_length=1000)
    clip_norm: Positive | None = 2.0
    reshuffle: StrictBool = True
    early_stopping: EarlyStopping | None = None
    precision: Literal["auto", Precision] = "auto"
    compile: StrictBool = False
    """Train through torch.compile, with CUDA graphs on a GPU."""
    metric: Name = "loss"
    """The primary metric: it chooses the best weights, and decides the verdict."""
    direction: Direction | None = None

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.epochs is None and self.steps is None:
            raise refusal("`epochs` is missing. Give the budget as `epochs` or as `steps`")
        if self.epochs and self.steps:
            raise refusal("give the budget as `epochs` or as `steps`, not both", "steps")
        if self.epochs and self.eval_every:
            raise refusal("it goes with `steps`. Epochs are each validated", "eval_every")
        if self.evaluations > MOST_EVALUATIONS:
            raise refusal(f"a trial has at most {MOST_EVALUATIONS:,} evaluations", "eval_every")
        return self

    @property
    def step_budget(self) -> tuple[int, int] | tuple[None, None]:
        """`steps` and the steps between evaluations, for a task that is counted in steps."""
        if self.steps is None:
            return None, None
        usual = math.ceil(self.steps / _USUAL_EVALUATIONS)
        return self.steps, min(self.eval_every or usual, self.steps)

    @property
    def evaluations(self) -> int:
        """How often a whole run is validated."""
        steps, every = self.step_budget
        return math.ceil(steps / every) if steps and every else self.epochs or 0

    @property
    def better(self) -> Direction:
        return self.direction or "min"

    @property
    def min_delta(self) -> float:
        return self.early_stopping.min_delta if self.early_stopping else 0
