"""study.json: what a study set out to run, and how it is to be judged."""

from collections.abc import Mapping
from datetime import datetime
from itertools import product
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, JsonValue

FORMAT_VERSION = 2


class TrialKey(NamedTuple):
    task: str
    mode: str
    seed: int

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> TrialKey:
        return cls(row["task"], row["mode"], row["seed"])


class _Entry(BaseModel):
    model_config = ConfigDict(frozen=True)


class GridCell(_Entry):
    """Where a task or a mode lies in the grid that it was expanded from."""

    of: str
    """The name of the suite's entry that has the `grid`."""
    values: dict[str, JsonValue]


class TaskEntry(_Entry):
    name: str
    metric: str
    """The primary metric: its name in `metrics`, and what `val_score` holds in `epochs`."""
    direction: Literal["max", "min"]
    margin: float
    relative_margin: bool = False
    """Whether `margin` is a fraction of the baseline's mean."""
    epochs: int
    """The evaluations in a whole run. The `epoch` of a stored row counts these, from 1."""
    steps: int | None = None
    """The budget of a task that is counted in steps."""
    eval_every: int | None = None
    """With `steps`: evaluation n comes after min(n * eval_every, steps) steps."""
    directions: dict[str, Literal["max", "min"]] = {}
    """Of those other metrics whose workload declares one."""
    grid: GridCell | None = None
    targets: tuple[float, ...] = ()
    gate_target: float | None = None
    """The target whose epochs the regression check compares."""
    precision: str = "fp32"
    data: str = ""
    """The data's fingerprint."""
    settings: dict[str, JsonValue] = {}


class ModeEntry(_Entry):
    name: str
    kind: Literal["fixed", "roulette", "resampling", "one-shot"]
    candidates: tuple[str, ...] = ()
    """Resampling's candidates. A fixed mode of the same name is that candidate alone."""
    scout_epochs: int | None = None
    keeps_state: bool | None = None
    grid: GridCell | None = None
    settings: dict[str, JsonValue] = {}


class Gate(_Entry):
    """How much more a study may spend than its reference, as fractions."""

    epochs_margin: float = 0.2
    seconds_margin: float = 0.5


class SearchRange(_Entry):
    kind: Literal["loguniform", "uniform", "integer", "choice"]
    values: tuple[JsonValue, ...]
    """The two bounds, or the choices."""


class Candidate(_Entry):
    name: str
    """Its `mode` in the study's search folder."""
    values: dict[str, JsonValue]


class SearchEntry(_Entry):
    """The tuning of one mode."""

    mode: str
    ranges: dict[str, SearchRange]
    candidates: tuple[Candidate, ...]
    """Those of all tasks. The search folder's manifest says which of them a task tries."""
    winners: dict[str, str] = {}
    """The winning candidate's name, for each task whose search has ended."""
    tasks: tuple[str, ...] | None = None
    """The tasks on which the mode is searched, if not on all."""
    tried: dict[str, tuple[str, ...]] = {}
    """By task: its candidates so far, in order. Where it is empty, each task tries them all."""
    budget: int | None = None
    """How many candidates a task's search is expected to try, if not all that are listed."""
    adaptive: bool = False
    """Whether `ranges` is only where the search began, and its results chose the rest."""


class Manifest(_Entry):
    format_version: int = FORMAT_VERSION
    id: str
    """Unique to the study, and the same over all runs of it."""
    name: str
    suite: str
    created_at: datetime
    baseline: str
    seeds: tuple[int, ...]
    seeds_added_later: tuple[int, ...] = ()
    tasks: tuple[TaskEntry, ...]
    modes: tuple[ModeEntry, ...]
    gate: Gate = Gate()
    searches: tuple[SearchEntry, ...] = ()
    looks: tuple[int, ...] = ()
    """For sequential seeds: the numbers of seeds at which comparisons are tested."""
    seed_counts: dict[str, dict[str, int]] = {}
    """By task and mode: how many of `seeds`, from the first, are planned, if not all."""
    paired: bool = True
    """False for imported runs whose modes do not share their seeds."""
    imported_from: str | None = None
    imported_seeds: dict[str, dict[str, tuple[int, ...]]] = {}
    """By task and mode: those of `seeds` that the source had a run for, ascending."""
    import_notes: tuple[str, ...] = ()
    """What a reader should know about how the source was read."""
    suite_file: str | None = None
    """The suite's path, from the store if that is a folder."""
    suite_digest: str | None = None
    """Of what the suite said."""

    def seed_axis(self, task: str) -> tuple[int, ...]:
        """What tells a mode's trials on `task` apart: its seeds or, unpaired, places among them.

        Imported tasks and modes may each have seeds of their own, and the axis holds no others.
        """
        if not (by_mode := self.imported_seeds.get(task)):
            return self.seeds
        if self.paired:
            return tuple(sorted(set().union(*by_mode.values())))
        return tuple(range(max(map(len, by_mode.values()))))

    def seeds_of(self, task: str, mode: str) -> tuple[int, ...]:
        if self.imported_seeds:
            return self.imported_seeds[task].get(mode, ())
        return self.seeds[: self.seed_counts.get(task, {}).get(mode)]

    def trials(self) -> list[TrialKey]:
        return [
            TrialKey(task.name, mode.name, seed)
            for task, mode in product(self.tasks, self.modes)
            for seed in self.seeds_of(task.name, mode.name)
        ]
