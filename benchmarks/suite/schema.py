"""What a suite may say, and what must agree across its parts."""

import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    ModelWrapValidatorHandler,
    StrictBool,
    StrictInt,
    field_validator,
    model_validator,
)

from benchmarks.errors import unknown
from benchmarks.mode import Mode
from benchmarks.runtime import Runtime
from benchmarks.search import LR_KEYS, Point, Range, Tuning
from benchmarks.settings import Name, Positive, Settings, refusal, refuse_unknown_keys
from benchmarks.task import Task

MOST_SEEDS = 10_000
MOST_TRIALS = 100_000
_FEWEST_SEQUENTIAL, _MOST_SEQUENTIAL = 3, 1000
_LARGEST_SEED = 2**32 - 1
_PAPERS_GENERATOR, _SEARCH_GENERATOR = 42, 43


class Resources(Settings):
    """For each trial."""

    cpus: Annotated[Positive, Field(ge=0.01)] = 1
    gpus: Annotated[float, Field(ge=0, le=1, strict=True)] | None = None
    """By default one where there are any."""

    def runtime(self, *, has_gpus: bool) -> Runtime:
        return Runtime(math.ceil(self.cpus), float(has_gpus) if self.gpus is None else self.gpus)


class Checkpoints(Settings):
    every_seconds: float = Field(default=60, ge=0, strict=True)
    keep_best_weights: StrictBool = False


class GateMargins(Settings):
    """How much more than its reference a study may spend, as fractions."""

    epochs_margin: Positive = 0.2
    seconds_margin: Positive = 0.5


class Suite(Settings):
    name: Name
    seeds: tuple[Annotated[StrictInt, Field(ge=0, le=_LARGEST_SEED)], ...] = Field(
        default=10, min_length=1, max_length=MOST_SEEDS, validate_default=True
    )
    tasks: tuple[Task, ...] = Field(min_length=1)
    modes: tuple[Mode, ...] = Field(min_length=1)
    baseline: Name | None = None
    resources: Resources = Resources()
    checkpoints: Checkpoints = Checkpoints()
    tuning: Tuning | None = Tuning()
    gate: GateMargins = GateMargins()
    stall_seconds: Positive = 600
    """A trial that makes no progress for this long has hung."""
    _is_sequential: bool = False

    @model_validator(mode="wrap")
    @classmethod
    def _note_sequential(cls, block: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        suite = validate(block)
        if isinstance(block, Mapping):
            suite._is_sequential = isinstance(block.get("seeds"), Mapping)
        return suite

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_or_list(cls, seeds: Any) -> Any:
        if isinstance(seeds, list | tuple):
            return seeds
        if isinstance(seeds, Mapping):
            refuse_unknown_keys(seeds, ["max"])
            seeds = seeds.get("max")
            if type(seeds) is not int or not _FEWEST_SEQUENTIAL <= seeds <= _MOST_SEQUENTIAL:
                raise refusal(f"`max` is a count from {_FEWEST_SEQUENTIAL} to {_MOST_SEQUENTIAL:,}")
        if type(seeds) is not int or not 1 <= seeds <= MOST_SEEDS:
            raise refusal(
                f"give a count from 1 to {MOST_SEEDS:,}, or a list of seeds, or {{max: COUNT}}"
            )
        return list(itertools.islice(_draws(_PAPERS_GENERATOR), seeds))

    @field_validator("tuning", mode="before")
    @classmethod
    def _on_or_off(cls, tuning: Any) -> Any:
        return {} if tuning is True else None if tuning is False else tuning

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        tasks, modes = [task.name for task in self.tasks], [mode.name for mode in self.modes]
        _refuse_repeats("seeds", self.seeds)
        _refuse_repeats("tasks", tasks)
        _refuse_repeats("modes", modes)
        if self.baseline is not None and self.baseline not in modes:
            raise refusal(unknown("mode", self.baseline, modes), "baseline")
        searched = self.tuning.budget * self.tuning.seeds if self.tuning else 0
        if len(tasks) * len(modes) * (len(self.seeds) + searched) > MOST_TRIALS:
            raise refusal(f"a study has at most {MOST_TRIALS:,} trials. Split the suite")
        for index, mode in enumerate(self.modes):
            for name in mode.per_task.keys() - tasks:
                raise refusal(unknown("task", name, tasks), "modes", index, "per_task", name)
            try:
                self._check_fit(mode)
            except ValueError as error:
                raise refusal(str(error), "modes", index) from None
        return self

    @property
    def is_sequential(self) -> bool:
        """Whether `seeds` are only the most that a comparison may take."""
        return self._is_sequential

    @property
    def searches_by_default(self) -> bool:
        """Whether just the learning rates that the suite leaves unstated are searched."""
        return self.tuning is not None and self.tuning.trials is None

    @property
    def baseline_name(self) -> str:
        """By default `adamw`, the paper's baseline, or else the first mode."""
        names = [mode.name for mode in self.modes]
        return self.baseline or ("adamw" if "adamw" in names else names[0])

    def search_seeds(self) -> tuple[int, ...]:
        """Seeds for tuning, none of which the paired trials use."""
        paired = set(self.seeds)
        unused = (seed for seed in _draws(_SEARCH_GENERATOR) if seed not in paired)
        return tuple(itertools.islice(unused, self.tuning.seeds if self.tuning else 0))

    def search_ranges(self, task: str, mode: Mode) -> dict[str, Range]:
        """Empty if `mode` is not searched on `task`."""
        is_stated = not mode.per_task.get(task, {}).keys().isdisjoint(LR_KEYS)
        return {} if not self.tuning or (is_stated and self.searches_by_default) else mode.search

    def search_points(self, mode: Mode) -> dict[str, Point]:
        """The settings that tuning tries first for `mode`, by name. Empty if it is not tuned."""
        points = self.tuning.candidates(mode.search) if self.tuning and mode.search else {}
        return {candidate_name(mode, label): point for label, point in points.items()}

    def _check_fit(self, mode: Mode) -> None:
        for task, point in itertools.product(self.tasks, [{}, *self.search_points(mode).values()]):
            mode.on_task(task.name, point).check_budget(task)


def candidate_name(mode: Mode, label: str) -> str:
    return f"{mode.name} #{label}"


def _draws(generator_seed: int) -> Iterator[int]:
    generator, seen = random.Random(generator_seed), set()
    while True:
        if (seed := generator.randint(0, _LARGEST_SEED)) not in seen:
            seen.add(seed)
            yield seed


def _refuse_repeats(field: str, values: Sequence[object]) -> None:
    seen = set()
    for index, value in enumerate(values):
        if value in seen:
            raise refusal(f"{value!r} is listed twice", field, index)
        seen.add(value)
