"""A mode: a way to optimize, as a suite states it."""

import json
import math
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    Field,
    JsonValue,
    StrictBool,
    StrictFloat,
    ValidationError,
    field_validator,
    model_validator,
)

from benchmarks.errors import unknown
from benchmarks.paths import Paths
from benchmarks.plugins import is_plugin
from benchmarks.recipe import Recipe
from benchmarks.schedule import Schedule
from benchmarks.search import Range
from benchmarks.settings import Name, Settings, refusal
from benchmarks.training.budget import Budget
from benchmarks.training.strategies import MIXTURES, FixedSpec, StrategySpec
from roulette_core import optimizer_names
from roulette_core.settings import checked_window


class Mode(Settings):
    name: Name
    optimizer: str
    """A library optimizer, a plug-in, `roulette`, `resampling` or `one-shot`."""
    args: dict[str, JsonValue] = Field(default_factory=dict)
    schedule: Schedule | None = None
    average: Annotated[StrictFloat, AfterValidator(checked_window)] | None = None
    """Score and keep an average of the weights over about this last share of the steps."""
    decay_biases_and_norms: StrictBool = True
    closure: StrictBool = False
    """Pass `step` a closure even though its signature does not demand one."""
    second_order: StrictBool = False
    search: dict[str, Range] = Field(default_factory=dict, max_length=32)
    per_task: dict[str, dict[str, JsonValue]] = Field(default_factory=dict)
    """Settings for single tasks, named as in `search`."""

    @field_validator("optimizer")
    @classmethod
    def _is_known(cls, optimizer: str) -> str:
        known = [*MIXTURES, *optimizer_names()]
        if is_plugin(optimizer):
            return optimizer
        if optimizer.endswith(".py"):
            raise refusal(
                f"{optimizer} names a file alone. Add its class, as in {optimizer}:MyOptimizer"
            )
        if "." in optimizer:
            raise refusal(f"an import path needs a colon: {':'.join(optimizer.rsplit('.', 1))}")
        if optimizer.lower() not in known:
            raise refusal(unknown("optimizer", optimizer, known))
        return optimizer.lower()

    @field_validator("schedule", mode="before")
    @classmethod
    def _name_alone(cls, schedule: Any) -> Any:
        return {"name": schedule} if isinstance(schedule, str) else schedule

    @model_validator(mode="after")
    def _arguments_fit(self) -> Self:
        for name in self.args.keys() & {"lr", "weight_decay"}:
            value = self.args[name]
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            # Some optimizers choose their own learning rate when they are given none.
            if value is not None and not (is_number and 0 <= value < math.inf):  # type: ignore[operator]
                raise refusal(f"should be a number of at least 0, not {value!r}", "args", name)
        self.strategy.check()
        return self

    @property
    def strategy(self) -> StrategySpec:
        return MIXTURES.get(self.optimizer, FixedSpec)(self)

    def on_task(
        self, task: str, point: Mapping[str, JsonValue] | None = None, name: str | None = None
    ) -> Mode:
        """The plain mode that trains on `task`, with a search's `point` applied."""
        fields = self.model_dump(exclude={"search", "per_task"})
        fields["name"] = name or self.name
        changes = {**self.per_task.get(task, {}), **(point or {})}
        for key, value in changes.items():
            block, _, setting = key.rpartition(".")
            if block not in ("", "args", "schedule"):
                raise ValueError(f"{key!r} is neither an argument nor `schedule.SETTING`")
            block = block or "args"
            fields[block] = (fields[block] or {}) | {setting: value}
        try:
            return Mode.model_validate(fields)
        except ValidationError as error:
            raise ValueError(f"with {changes}: {error.errors()[0]['msg']}") from None

    def check_budget(self, recipe: Recipe, budget: Budget | None = None) -> None:
        """Raise a ValueError for a task so short that the mode would silently be another."""
        budget = budget or Budget.before_reading(recipe)
        try:
            self.strategy.check_budget(budget)
            if self.schedule:
                self.schedule.check_budget(budget)
        except ValueError as error:
            raise ValueError(f"mode {self.name!r} on task {recipe.name!r}: {error}") from None

    def plugins(self) -> list[str]:
        return self.strategy.plugins()

    def identity(self, paths: Paths, recipe: Recipe | None = None) -> dict[str, Any]:
        """Its share of a trial's identity: all that can change the numbers, with the defaults."""
        settings = self.model_dump(exclude={"name", "search", "per_task"})
        if schedule := settings["schedule"]:
            settings["schedule"] = {key: one for key, one in schedule.items() if one is not None}
        settings |= self.strategy.identity(paths, recipe)
        return json.loads(json.dumps(settings, default=str))
