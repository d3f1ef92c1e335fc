"""The search for one mode's settings on one task, by validation scores alone."""

import json
import statistics
from collections.abc import Collection, Sequence
from typing import Any

from benchmarks.errors import InputError
from benchmarks.search import Point, lr_candidates
from benchmarks.suite.schema import candidate_name
from ray_jobs.study.designs.bracketing import Standing, best_lr, next_lrs
from ray_jobs.study.pending import StoredTrials
from ray_jobs.study.plan import Pair, Plan, Planned
from ray_jobs.study.readings import Reading

_FINEST_STRIDE = 2


class Search:
    """Tries a fixed list of points, and decides only when all of them have a result."""

    def __init__(self, plan: Plan, pair: Pair, stored: StoredTrials, *, probes: bool) -> None:
        """With `probes`, it spends a trial on each key that a plug-in might be ignoring."""
        self._plan, self._pair, self._stored = plan, pair, stored
        self._mode = plan.modes[pair.mode]
        self._ignorable = plan.ignorable_keys(pair.mode)
        self._may_probe = probes
        self._points: dict[str, Point] = {}
        self._trials: dict[str, list[Planned]] = {}
        self._running = 0
        self._best: str | None = None
        self.tried: dict[str, Point] = {}
        """Its candidates so far, in order. A probe is none."""
        self.is_over = False

    @property
    def winner(self) -> str | None:
        """None until it is over, and for good if a crash leaves it undecided."""
        return self._best if self.is_over else None

    def next_trials(self, ended: Sequence[Planned]) -> list[Planned]:
        self._running -= len(ended)
        if self._running or self.is_over:
            return []
        wave = self._next_wave()
        seeds = self._plan.search_seeds
        new = {
            name: self._plan.trials(self._pair, point, seeds, candidate=name)
            for name, point in wave.items()
        }
        self._points |= wave
        self._trials |= new
        self._running, self.is_over = len(new) * len(seeds), not new
        return [trial for trials in new.values() for trial in trials]

    def _next_wave(self) -> dict[str, Point]:
        if not self.tried:
            self.tried = self._plan.first_points(self._pair.mode)
            return dict(self.tried)
        readings = {name: self._stored.readings(trials) for name, trials in self._trials.items()}
        self._refuse_ignored_keys(readings)
        if self._best is not None:
            return {}
        if self._is_undecidable(readings):
            return {}
        standings = {name: self._standing(readings[name]) for name in self.tried}
        if more := self._more(standings):
            self.tried |= more
            return more
        self._best = self._choose(standings)
        return self._probes(self._best) if self._may_probe else {}

    def _is_undecidable(self, readings: dict[str, list[Reading]]) -> bool:
        return any(one.status == "failed" for own in readings.values() for one in own)

    def _more(self, standings: dict[str, Standing]) -> dict[str, Point]:
        return {}

    def _choose(self, standings: dict[str, Standing]) -> str:
        """The earlier point wins a tie."""
        return max(standings, key=lambda name: standings[name][:2])

    def _standing(self, readings: list[Reading]) -> Standing:
        sign = 1 if self._plan.entries[self._pair.task].direction == "max" else -1
        return Standing(
            -sum(one.status != "finished" for one in readings),
            statistics.fmean(
                -float("inf") if one.score is None else sign * one.score for one in readings
            ),
            -statistics.fmean(one.lowest_loss for one in readings),
        )

    def _probes(self, best: str) -> dict[str, Point]:
        """The best point with one key changed, where no two candidates differ in that alone."""
        probes = {}
        for key in self._ignorable:
            is_seen = any(len(group) > 1 for group in self._alike_but_for(key, self.tried))
            others = [one[key] for one in self.tried.values() if one[key] != self.tried[best][key]]
            if others and not is_seen and self._plan.is_swallowed(self._pair.mode, key):
                probes[f"{best} probing {key}"] = self.tried[best] | {key: others[0]}
        return probes

    def _refuse_ignored_keys(self, readings: dict[str, list[Reading]]) -> None:
        learned = [name for name, own in readings.items() if any(one.has_learned for one in own)]
        if len(learned) < len(readings) and len(self._mode.search) == 1:
            return
        for key in self._ignorable:
            groups = [group for group in self._alike_but_for(key, self._points) if len(group) > 1]
            curves = [{tuple(one.curve for one in readings[n]) for n in group} for group in groups]
            if all(len(found) == 1 for found in curves) and any(g[0] in learned for g in groups):
                raise InputError(
                    f"mode {self._pair.mode!r}: {self._mode.optimizer} ignores `{key}`: on "
                    f"{self._pair.task}, different values of it gave identical results. Make the "
                    "optimizer use it, or give the mode a `search` without it (`search: {}` for "
                    "none)."
                )

    def _alike_but_for(self, key: str, names: Collection[str]) -> list[list[str]]:
        groups: dict[str, list[str]] = {}
        for name in names:
            groups.setdefault(json.dumps(self._points[name] | {key: None}), []).append(name)
        return list(groups.values())


class BracketingSearch(Search):
    """Searches the learning rate alone, and chooses each wave from the results so far."""

    def _is_undecidable(self, readings: dict[str, list[Reading]]) -> bool:
        """Nobody asked for these learning rates, so a crash above all that work is a divergence."""
        statuses = {self._lr(name): {one.status for one in own} for name, own in readings.items()}
        crashed = [lr for lr, found in statuses.items() if "failed" in found]
        working = [lr for lr, found in statuses.items() if found == {"finished"}]
        return bool(crashed) and (not working or min(crashed) < max(working))

    def _more(self, standings: dict[str, Standing]) -> dict[str, Point]:
        first, second, *_ = [*map(self._lr, self.tried)] * 2
        lrs = next_lrs(self._by_lr(standings), max(second / first, _FINEST_STRIDE))
        (key,) = self._mode.search
        named = {candidate_name(self._mode, k): v for k, v in lr_candidates(key, lrs).items()}
        return {name: point for name, point in named.items() if name not in self.tried}

    def _choose(self, standings: dict[str, Standing]) -> str:
        best = best_lr(self._by_lr(standings))
        return next(name for name in standings if self._lr(name) == best)

    def _by_lr(self, standings: dict[str, Standing]) -> dict[float, Standing]:
        return {self._lr(name): standing for name, standing in standings.items()}

    def _lr(self, name: str) -> Any:
        (lr,) = self.tried[name].values()
        return lr
