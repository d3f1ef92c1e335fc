"""A suite resolved against its data and its stored study: the manifest, and the trials."""

import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import product
from typing import Any

from analysis import store
from analysis.store import Manifest, ModeEntry, SearchEntry, TaskEntry, TrialKey
from benchmarks.mode import Mode
from benchmarks.paths import Paths
from benchmarks.runtime import Precision
from benchmarks.suite import Suite
from benchmarks.task import Task
from benchmarks.trial import Trial

Winners = Mapping[tuple[str, str], str]
"""The winning candidate's name, by task and mode."""


@dataclass(frozen=True)
class Planned:
    trial: Trial
    settings: dict[str, Any]
    """All that can change the trial's numbers. Its seed is in its key."""


Stage = dict[TrialKey, Planned | None]
"""Trials in the order they start. None stands for one whose settings a search has yet to choose."""


class Plan:
    def __init__(
        self,
        suite: Suite,
        paths: Paths,
        name: str,
        *,
        earlier: Manifest | None,
        fingerprints: Mapping[str, str],
        fastest_precision: Callable[[], Precision],
    ) -> None:
        self.suite, self._paths, self._name, self._earlier = suite, paths, name, earlier
        self._id = earlier.id if earlier else uuid.uuid4().hex
        self._created = earlier.created_at if earlier else datetime.now(UTC)
        self._points = {mode.name: suite.search_points(mode) for mode in suite.modes}
        self._entries = [
            self._entry(task, fingerprints[task.name], self._precision(task, fastest_precision))
            for task in suite.tasks
        ]

    def search(self) -> Stage:
        points = [
            (mode, name, point)
            for mode in self.suite.modes
            for name, point in self._points[mode.name].items()
        ]
        stage: Stage = {}
        for task, entry in zip(self.suite.tasks, self._entries, strict=True):
            modes = {
                name: mode.on_task(task.name, point, name=name) for mode, name, point in points
            }
            stage |= self._trials(task, entry, modes, self.suite.search_seeds(), scores_test=False)
        return stage

    def paired(self, winners: Winners) -> Stage:
        stage: Stage = {}
        for task, entry in zip(self.suite.tasks, self._entries, strict=True):
            modes = {mode.name: self._chosen(task, mode, winners) for mode in self.suite.modes}
            stage |= self._trials(task, entry, modes, self.suite.seeds, scores_test=True)
        return stage

    def manifest(self, winners: Winners) -> Manifest:
        suite, earlier = self.suite, self._earlier
        original = (
            set(earlier.seeds) - set(earlier.seeds_added_later) if earlier else set(suite.seeds)
        )
        return Manifest(
            id=self._id,
            name=self._name,
            suite=suite.name,
            created_at=self._created,
            baseline=suite.baseline_name,
            seeds=suite.seeds,
            seeds_added_later=tuple(seed for seed in suite.seeds if seed not in original),
            tasks=tuple(self._entries),
            modes=tuple(self._mode_entry(mode) for mode in suite.modes),
            gate=store.Gate(**suite.gate.model_dump()),
            searches=tuple(
                self._search_entry(mode, winners) for mode in suite.modes if self._points[mode.name]
            ),
        )

    def search_manifest(self) -> Manifest:
        candidates = tuple(
            self._mode_entry(mode.on_task("", point, name=name))
            for mode in self.suite.modes
            for name, point in self._points[mode.name].items()
        )
        changes = {"id": f"{self._id}-search", "modes": candidates, "baseline": candidates[0].name}
        changes |= {"seeds": self.suite.search_seeds(), "seeds_added_later": (), "searches": ()}
        return self.manifest({}).model_copy(update=changes)

    def _chosen(self, task: Task, mode: Mode, winners: Winners) -> Mode | None:
        if not self._points[mode.name]:
            return mode.on_task(task.name)
        winner = winners.get((task.name, mode.name))
        return mode.on_task(task.name, self._points[mode.name][winner]) if winner else None

    def _trials(
        self,
        task: Task,
        entry: TaskEntry,
        modes: Mapping[str, Mode | None],
        seeds: tuple[int, ...],
        *,
        scores_test: bool,
    ) -> Stage:
        task = task.model_copy(update={"precision": entry.precision})
        firsts = {
            name: Trial(task, mode, 0, entry.data, scores_test)
            for name, mode in modes.items()
            if mode
        }
        settings = {name: trial.settings(self._paths) for name, trial in firsts.items()}
        # Seed by seed, so that a study cut short has whole pairs.
        return {
            TrialKey(task.name, name, seed): Planned(
                replace(firsts[name], seed=seed), settings[name]
            )
            if name in firsts
            else None
            for seed, name in product(seeds, modes)
        }

    def _precision(self, task: Task, fastest: Callable[[], Precision]) -> str:
        """`auto` is resolved once for a study, so that a pair never mixes two precisions."""
        if task.precision != "auto":
            return task.precision
        for entry in self._earlier.tasks if self._earlier else ():
            if entry.name == task.name and entry.settings.get("precision") == "auto":
                return entry.precision
        return fastest() if task.suits_half_precision else "fp32"

    def _entry(self, task: Task, fingerprint: str, precision: str) -> TaskEntry:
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
            targets=tuple(dict.fromkeys([*task.targets, *filter(None, [task.gate_target])])),
            gate_target=task.gate_target,
            precision=precision,
            data=fingerprint,
            settings=task.identity(self._paths),
        )

    def _mode_entry(self, mode: Mode) -> ModeEntry:
        settings: dict[str, Any] = mode.identity(self._paths) | (
            {"per_task": mode.per_task} if mode.per_task else {}
        )
        if mode.kind in ("fixed", "roulette"):
            return ModeEntry(name=mode.name, kind=mode.kind, settings=settings)
        resampling = mode.resampling_settings()
        return ModeEntry(
            name=mode.name,
            kind=mode.kind,
            candidates=tuple(member.name for member in resampling.candidates),
            scout_epochs=resampling.scout_epochs,
            keeps_state=resampling.keep_state,
            settings=settings,
        )

    def _search_entry(self, mode: Mode, winners: Winners) -> SearchEntry:
        return SearchEntry(
            mode=mode.name,
            ranges={
                name: store.SearchRange(kind=span.kind, values=span.values)
                for name, span in mode.search.items()
            },
            candidates=tuple(
                store.Candidate(name=name, values=point)
                for name, point in self._points[mode.name].items()
            ),
            winners={task: winner for (task, name), winner in winners.items() if name == mode.name},
        )
