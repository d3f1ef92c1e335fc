"""Feeding an executor from the agenda, so that its workers stay busy from one wave to the next."""

import time
from collections import Counter
from collections.abc import Callable

from analysis.store import Manifest, TrialKey
from ray_jobs.job import Executor, Job, Update
from ray_jobs.study.cost import span, time_left, trial_seconds
from ray_jobs.study.manifests import Manifests
from ray_jobs.study.plan import Planned
from ray_jobs.study.progress import Outlook, show_progress
from ray_jobs.terminal import say

_PAUSE_PER_REFRESH = 20
"""A refresh costs as much as the study is large, so it gets only a share of the driver's time."""


class Dispatcher:
    def __init__(self, manifests: Manifests, job_for: Callable[[Planned], Job]) -> None:
        self._manifests, self._agenda, self._job_for = manifests, manifests.agenda, job_for
        plan = self._agenda.plan
        # Longest first, so that no worker starts a long trial as the others run out of work.
        tasks = sorted(plan.entries, key=lambda task: -plan.efforts[task])
        self._ranks = [
            {one: n for n, one in enumerate(own)} for own in (tasks, plan.seeds, plan.modes)
        ]
        self._held: dict[str, list[Planned]] = {}
        self._sent: dict[tuple[bool, TrialKey], Planned] = {}
        self._running: dict[TrialKey, tuple[float, int]] = {}
        self._workers = 1
        self._trained: list[Planned] = []
        self._next_refresh = 0.0

    def run(self, executor: Executor) -> list[Planned]:
        """Train until no design asks for more. Gives the trials that it trained."""
        manifest = self._manifests.write()
        self._announce(manifest)
        if not self._agenda.first_trials:
            return []
        with show_progress(manifest, len(self._agenda.ended())) as self._progress:
            self._refresh()
            try:
                executor.run(self._release(self._agenda.first_trials), self._hear, then=self._then)
            finally:
                self._manifests.write()
        return self._trained

    def _announce(self, manifest: Manifest) -> None:
        left = self._agenda.trials_left(manifest).values()
        found = Counter((one.is_search, state) for one, state in self._agenda.states.items())

        def tell(amount: str, noun: str, *, is_search: bool) -> None:
            reused = f", {found[is_search, 'reused']} reused" if found[is_search, "reused"] else ""
            say(
                f"{manifest.name}: {amount} {noun}{'' if amount == '1' else 's'} to train, "
                f"{found[is_search, 'stored']} already stored{reused}."
            )

        if (searched := sum(own.search for own in left)) or found[True, "reused"]:
            about = "about " if searched and any(one.adaptive for one in manifest.searches) else ""
            tell(f"{about}{searched}", "search trial", is_search=True)
        fewest, most = sum(own.fewest for own in left), sum(own.most for own in left)
        tell(span(fewest, most), "trial", is_search=False)

    def _hear(self, update: Update) -> None:
        if update.status == "running":
            began, _ = self._running.get(update.key, (time.monotonic(), 0))
            self._running[update.key] = began, update.epoch
            self._workers = max(self._workers, len(self._running))
        else:
            self._running.pop(update.key, None)
        self._progress.hear(update)
        if update.status == "running":
            self._refresh()

    def _then(self, job: Job) -> list[Job]:
        trial = self._sent.pop((job.trial.scores_test, job.key))
        self._trained.append(trial)
        known = len(self._agenda.states)
        trials = self._agenda.after(trial)
        self._agenda.apply()
        jobs = self._release(trials)
        # Whoever reads the store must find the winner and the seeds of the trials that start now.
        self._refresh(at_once=len(self._agenda.states) > known and len(self._sent) <= 1000)
        return jobs

    def _release(self, trials: list[Planned]) -> list[Job]:
        """A task's paired trials wait for all its searches, and then go seed by seed, so that a
        study cut short has whole pairs. They go sooner only where a worker would be idle."""
        ready = [trial for trial in trials if trial.is_search]
        for trial in trials:
            if not trial.is_search:
                self._held.setdefault(trial.pair.task, []).append(trial)
        for task in [task for task in self._held if not self._agenda.is_searching(task)]:
            ready += self._held.pop(task)
        for held in self._held.values():
            if (idle := self._workers - len(self._sent) - len(ready)) > 0:
                held.sort(key=self._rank)
                ready += held[:idle]
                del held[:idle]
        ready.sort(key=self._rank)
        self._sent |= {(not trial.is_search, trial.key): trial for trial in ready}
        return list(map(self._job_for, ready))

    def _rank(self, trial: Planned) -> tuple[int, ...]:
        tasks, seeds, modes = self._ranks
        seed = seeds.get(trial.key.seed, 0)
        return not trial.is_search, tasks[trial.pair.task], seed, modes[trial.pair.mode]

    def _refresh(self, *, at_once: bool = False) -> None:
        """The stored manifest, and the estimate."""
        began = time.monotonic()
        if began < self._next_refresh and not at_once:
            return
        manifest, ended = self._manifests.write(), self._agenda.ended()
        left = self._agenda.trials_left(manifest)
        running = {key: (epoch, began - start) for key, (start, epoch) in self._running.items()}
        seconds = trial_seconds(manifest, ended)
        self._progress.outlook = Outlook(
            len(ended) + sum(own.search + own.fewest for own in left.values()),
            time_left(manifest, left, seconds, self._workers, running),
        )
        self._next_refresh = began + _PAUSE_PER_REFRESH * (time.monotonic() - began)
