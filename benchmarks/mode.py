"""A mode: a way to optimize, as a suite states it."""

import json
import math
from collections import UserString
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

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
from benchmarks.plugins import is_plugin, load_plugin, plugin_identity
from benchmarks.schedule import Schedule
from benchmarks.search import Range
from benchmarks.settings import Name, Settings, refusal, refuse_unknown_keys
from benchmarks.task import Task
from roulette_core import Member, ResamplingSettings, RouletteSettings, optimizer_names
from roulette_core.settings import checked_window

Kind = Literal["fixed", "roulette", "resampling", "one-shot"]
Resolver = Callable[[str], Callable[..., Any]]

_MIXTURES: dict[str, Kind] = {
    "roulette": "roulette",
    "resampling": "resampling",
    "one-shot": "one-shot",
}
_SCALES = {"roulette": ("lr", "weight_decay"), "resampling": ("lr",), "one-shot": ("lr",)}
_OF_THE_TASK = {"direction", "min_delta", "max_epochs"}
_HOLD_MEMBERS = ("pool", "backups", "candidates", "warmup_optimizer")


class _StandIn(UserString):
    """Takes a plug-in's place where settings are checked or hashed, and nothing is built."""

    def __call__(self) -> None:
        raise TypeError(f"{self} was not loaded")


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
        known = [*_MIXTURES, *optimizer_names()]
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
    def _rates_are_numbers(self) -> Self:
        for name in self.args.keys() & {"lr", "weight_decay"}:
            value = self.args[name]
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            # Some optimizers choose their own rate when they are given none.
            if not (is_number and 0 <= value < math.inf) and (value, self.kind) != (None, "fixed"):  # type: ignore[operator]
                raise refusal(f"should be a number of at least 0, not {value!r}", "args", name)
        return self

    @model_validator(mode="after")
    def _arguments_fit_a_mixture(self) -> Self:
        if self.kind == "fixed":
            return self
        scales = _SCALES[self.kind]
        fields = (RouletteSettings if self.kind == "roulette" else ResamplingSettings).model_fields
        refuse_unknown_keys(self.args, {*scales, *fields} - _OF_THE_TASK, "args")
        try:
            self._mixture(_StandIn)
        except ValidationError as error:
            first = error.errors()[0]
            raise refusal(
                first["msg"].removeprefix("Value error, "), "args", *first["loc"]
            ) from None
        return self

    @property
    def kind(self) -> Kind:
        return _MIXTURES.get(self.optimizer, "fixed")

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

    def check_budget(self, task: Task) -> None:
        """Refuse a task so short that the mode would silently be another."""
        needed: dict[str, float] = {}
        if self.kind == "roulette":
            needed["the roulette's warm-up (args.warmup_epochs)"] = (
                self.roulette_settings().earliest_warmup_end()
            )
        if self.schedule:
            needed["the schedule's warm-up"] = self.schedule.warmup_epochs
            needed["the wait for the schedule's first drop (schedule.at)"] = min(
                self.schedule.at, default=0
            )
        for phase, length in needed.items():
            if length >= task.epochs:
                raise ValueError(
                    f"{phase} takes {length:g} epochs in mode {self.name!r}, and task "
                    f"{task.name!r} has only {task.epochs}. Shorten it, or train longer."
                )

    def roulette_settings(self, paths: Paths | None = None) -> RouletteSettings:
        """Its plug-ins are loaded only if `paths` is given. So too in `resampling_settings`."""
        return RouletteSettings(**self._settings(_loader(paths)))

    def resampling_settings(self, paths: Paths | None = None) -> ResamplingSettings:
        return ResamplingSettings(**self._settings(_loader(paths)))

    def members(self, paths: Paths) -> list[Member]:
        """Every optimizer that it may build."""
        if self.kind == "fixed":
            optimizer = (
                load_plugin(self.optimizer, paths) if is_plugin(self.optimizer) else self.optimizer
            )
            return [Member(name=self.name, optimizer=optimizer, args=self.args)]
        if self.kind == "roulette":
            return list(self.roulette_settings(paths).members().values())
        return list(self.resampling_settings(paths).candidates)

    def scales(self) -> dict[str, Any]:
        """The arguments of a mixture that scale all its members."""
        return {name: self.args[name] for name in _SCALES[self.kind] if name in self.args}

    def identity(self, paths: Paths) -> dict[str, Any]:
        """All that can change a trial's numbers, with defaults filled in."""
        settings = self.model_dump(exclude={"name", "search", "per_task"})
        if self.kind != "fixed":
            mixture = self._mixture(lambda reference: _StandIn(plugin_identity(reference, paths)))
            settings["args"] = mixture.model_dump(exclude=_OF_THE_TASK) | self.scales()
        elif is_plugin(self.optimizer):
            settings["optimizer"] = plugin_identity(self.optimizer, paths)
        return json.loads(json.dumps(settings, default=str))

    def _mixture(self, resolve: Resolver) -> RouletteSettings | ResamplingSettings:
        return (RouletteSettings if self.kind == "roulette" else ResamplingSettings)(
            **self._settings(resolve)
        )

    def _settings(self, resolve: Resolver) -> dict[str, Any]:
        return {
            name: _with_plugins(value, resolve) if name in _HOLD_MEMBERS else value
            for name, value in self.args.items()
            if name not in _SCALES[self.kind]
        }


def _loader(paths: Paths | None) -> Resolver:
    return _StandIn if paths is None else lambda reference: load_plugin(reference, paths)


def _with_plugins(members: Any, resolve: Resolver) -> Any:
    if isinstance(members, list):
        return [_with_plugins(member, resolve) for member in members]
    block = {"optimizer": members} if isinstance(members, str) else members
    reference = block.get("optimizer") if isinstance(block, dict) else None
    if not (isinstance(reference, str) and is_plugin(reference)):
        return members
    return {"name": reference.rpartition(":")[2].lower(), **block, "optimizer": resolve(reference)}
