"""A suite resolved against its data and its stored study: the trials' settings."""

import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from analysis import store
from analysis.sequential import looks_for
from analysis.store import GridCell, Manifest, ModeEntry, TaskEntry, TrialKey
from benchmarks.mode import Mode
from benchmarks.paths import Paths
from benchmarks.preflight import Prepared
from benchmarks.revisions import Traits
from benchmarks.runtime import Precision
from benchmarks.search import LR_KEYS, Point
from benchmarks.suite import SuiteFile
from benchmarks.suite.searching import swallowed_keys
from benchmarks.task import Task
from benchmarks.trial import Trial, canonical


class Pair(NamedTuple):
    """A task and a mode of the suite, by name."""

    task: str
    mode: str


@dataclass(frozen=True, eq=False)
class Planned:
    pair: Pair
    trial: Trial
    """In a search, its mode has the candidate's name."""
    settings: str
    """Canonical JSON of all that can change the trial's numbers. Its seed is in its key."""

    @property
    def key(self) -> TrialKey:
        return TrialKey(self.pair.task, self.trial.mode.name, self.trial.seed)

    @property
    def is_search(self) -> bool:
        return not self.trial.scores_test


class Plan:
    def __init__(
        self,
        file: SuiteFile,
        paths: Paths,
        name: str,
        *,
        earlier: Manifest | None,
        prepared: Mapping[str, Prepared],
        fastest_precision: Callable[[], Precision],
    ) -> None:
        self._file, self.suite, self.paths, self.earlier = file, file.suite, paths, earlier
        self.seeds, self.search_seeds = self.suite.seeds, self.suite.search_seeds()
        self.modes = {mode.name: mode for mode in self.suite.modes}
        self.efforts = {name: one.effort for name, one in prepared.items()}
        self._prepared = prepared
        self.entries = {
            task.name: self._task_entry(prepared[task.name], fastest_precision)
            for task in self.suite.tasks
        }
        self._tasks = {
            name: prepared[name].task.model_copy(update={"precision": entry.precision})
            for name, entry in self.entries.items()
        }
        self.pairs = [Pair(task, mode) for task in self.entries for mode in self.modes]
        self._first_points = {
            mode.name: self.suite.search_points(mode) for mode in self.suite.modes
        }
        self._swallowed = {mode.name: swallowed_keys(mode, paths) for mode in self.suite.modes}
        self._at_the_start = {pair: self._trial(pair, {}).settings(paths) for pair in self.pairs}
        self._settled: dict[tuple[Pair, str], tuple[Trial, str]] = {}
        self._manifest = self._bare_manifest(name)

    def is_searched(self, pair: Pair) -> bool:
        return bool(self.suite.search_ranges(pair.task, self.modes[pair.mode]))

    def brackets(self, mode: str) -> bool:
        return bool(self.suite.tuning and self.suite.tuning.brackets(self.modes[mode].search))

    def first_points(self, mode: str) -> dict[str, Point]:
        return dict(self._first_points[mode])

    def is_swallowed(self, mode: str, key: str) -> bool:
        return key in (self._swallowed[mode] or ())

    def ignorable_keys(self, mode: str) -> list[str]:
        """The searched keys that a plug-in could drop unnoticed."""
        if (swallowed := self._swallowed[mode]) is None:
            return []
        return [key for key in self.modes[mode].search if key in LR_KEYS or key in swallowed]

    def traits(self, pair: Pair) -> Traits:
        """A dry run knows none for a task whose data it would have to fetch."""
        return self._prepared[pair.task].traits.get(pair.mode, Traits())

    def trials(
        self, pair: Pair, point: Point, seeds: Iterable[int], candidate: str | None = None
    ) -> list[Planned]:
        """With `point` applied: paired trials, or those of a search's `candidate`."""
        if (pair, canonical(point)) not in self._settled:
            trial = self._trial(pair, point)
            self._settled[pair, canonical(point)] = trial, self._settings(pair, trial, point)
        trial, settings = self._settled[pair, canonical(point)]
        if candidate:
            mode = trial.mode.model_copy(update={"name": candidate})
            trial = replace(trial, mode=mode, scores_test=False)
        return [Planned(pair, replace(trial, seed=seed), settings) for seed in seeds]

    def manifest(self) -> Manifest:
        """As it stands before any result: with no searches, and every seed."""
        return self._manifest

    def candidate_entry(self, mode: str, name: str, point: Point) -> ModeEntry:
        return self._mode_entry(self.modes[mode].on_task("", point)).model_copy(
            update={"name": name, "grid": None}
        )

    def _trial(self, pair: Pair, point: Point) -> Trial:
        mode = self.modes[pair.mode].on_task(pair.task, point)
        return Trial(self._tasks[pair.task], mode, 0, self.entries[pair.task].data)

    def _settings(self, pair: Pair, trial: Trial, point: Point) -> str:
        """With plug-ins as the run began with them, so that a worker refuses one edited since."""
        if not point:
            return canonical(self._at_the_start[pair])
        plain = self._trial(pair, {}).settings(self.paths)
        return canonical(_rebased(trial.settings(self.paths), plain, self._at_the_start[pair]))

    def _bare_manifest(self, name: str) -> Manifest:
        suite, earlier = self.suite, self.earlier
        original = (
            set(earlier.seeds) - set(earlier.seeds_added_later) if earlier else set(suite.seeds)
        )
        return Manifest(
            id=earlier.id if earlier else uuid.uuid4().hex,
            name=name,
            suite=suite.name,
            created_at=earlier.created_at if earlier else datetime.now(UTC),
            baseline=suite.baseline_name,
            seeds=suite.seeds,
            seeds_added_later=tuple(seed for seed in suite.seeds if seed not in original),
            tasks=tuple(self.entries.values()),
            modes=tuple(map(self._mode_entry, suite.modes)),
            gate=store.Gate(**suite.gate.model_dump()),
            looks=looks_for(len(suite.seeds)) if suite.is_sequential else (),
        )

    def _precision(self, task: Task, fastest: Callable[[], Precision]) -> str:
        """`auto` is resolved once for a study, so that a pair never mixes two precisions."""
        if task.precision != "auto":
            return task.precision
        for entry in self.earlier.tasks if self.earlier else ():
            if entry.name == task.name and entry.settings.get("precision") == "auto":
                return entry.precision
        return fastest() if task.suits_half_precision else "fp32"

    def _task_entry(self, prepared: Prepared, fastest: Callable[[], Precision]) -> TaskEntry:
        task = prepared.task
        margin = task.resolved_margin()
        return TaskEntry(
            name=task.name,
            metric=task.metric,
            direction=task.better,
            margin=margin.size,
            relative_margin=margin.relative,
            epochs=task.evaluations,
            steps=task.step_budget[0],
            eval_every=task.step_budget[1],
            directions=prepared.directions,
            grid=self._cell("tasks", task.name),
            targets=tuple(dict.fromkeys([*task.targets, *filter(None, [task.gate_target])])),
            gate_target=task.gate_target,
            precision=self._precision(task, fastest),
            data=prepared.fingerprint,
            settings=task.identity(self.paths),
        )

    def _mode_entry(self, mode: Mode) -> ModeEntry:
        settings: dict[str, Any] = mode.identity(self.paths) | (
            {"per_task": mode.per_task} if mode.per_task else {}
        )
        grid = self._cell("modes", mode.name)
        return ModeEntry(name=mode.name, grid=grid, settings=settings, **mode.strategy.described())

    def _cell(self, section: str, name: str) -> GridCell | None:
        cell = self._file.cells.get((section, name))
        return GridCell(of=cell.of, values=cell.values) if cell else None


def _rebased(changed: Any, base: Any, new_base: Any) -> Any:
    """`new_base`, with what `changed` has changed in `base`."""
    if changed == base and type(changed) is type(base) and not isinstance(changed, dict | list):
        return new_base
    if all(isinstance(one, dict) for one in (changed, base, new_base)):
        return {
            key: _rebased(one, base.get(key), new_base.get(key)) for key, one in changed.items()
        }
    if all(isinstance(one, list) and len(one) == len(changed) for one in (changed, base, new_base)):
        return [_rebased(*three) for three in zip(changed, base, new_base, strict=True)]
    return changed
