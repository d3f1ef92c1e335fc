"""The paired trials: every seed for every mode, or only as many as each comparison needs."""

import math
from collections.abc import Sequence

from analysis.sequential import Ending, seed_counts
from analysis.store import TrialKey
from benchmarks.search import Point
from ray_jobs.study.pending import StoredTrials
from ray_jobs.study.plan import Pair, Plan, Planned


class FixedSeeds:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._new: list[Pair] = []
        self.chosen: dict[Pair, Point] = {}
        """What each search has chosen. Empty for a mode that is not searched."""
        self.counts: dict[str, dict[str, int]] = {}
        """The manifest's `seed_counts`."""

    def admit(self, pair: Pair, point: Point | None) -> None:
        """The pair's settings are now known. None says that they never will be."""
        if point is not None:
            self.chosen[pair] = point
            self._new.append(pair)

    def next_trials(self, ended: Sequence[Planned]) -> list[Planned]:
        new, self._new, plan = self._new, [], self._plan
        return [one for pair in new for one in plan.trials(pair, self.chosen[pair], plan.seeds)]


class SequentialSeeds(FixedSeeds):
    def __init__(self, plan: Plan, stored: StoredTrials, ahead: Sequence[int] = ()) -> None:
        """Seeds in `ahead` are asked for at once, whether or not a look will need them."""
        super().__init__(plan)
        self._stored, self._ahead = stored, ahead
        self._manifest = plan.manifest()
        self._endings: dict[TrialKey, Ending] = {}
        self._asked: dict[Pair, set[int]] = {}
        self._has_news = True

    def admit(self, pair: Pair, point: Point | None) -> None:
        super().admit(pair, point)
        if point is None:
            self._endings |= {TrialKey(*pair, seed): Ending() for seed in self._plan.seeds}
        self._has_news = True

    def next_trials(self, ended: Sequence[Planned]) -> list[Planned]:
        for trial, reading in zip(ended, self._stored.readings(ended), strict=True):
            score = math.nan if reading.score is None else reading.score
            self._endings[trial.key] = Ending(score, reading.status == "diverged")
        self._has_news |= any(self._completes_a_look(trial) for trial in ended)
        if not self._has_news:
            return []
        self.counts, self._has_news = seed_counts(self._manifest, self._endings), False
        trials = []
        for pair, point in self.chosen.items():
            asked = self._asked.setdefault(pair, set())
            planned = self._plan.seeds[: self.counts.get(pair.task, {}).get(pair.mode)]
            if new := [s for s in dict.fromkeys([*planned, *self._ahead]) if s not in asked]:
                asked.update(new)
                trials += self._plan.trials(pair, point, new)
        return trials

    def _completes_a_look(self, trial: Planned) -> bool:
        seeds = self._plan.seeds
        look = next(look for look in self._manifest.looks if look > seeds.index(trial.key.seed))
        return all(TrialKey(*trial.pair, seed) in self._endings for seed in seeds[:look])
