"""The study's manifest and its search's, as far as the designs have come."""

from collections import defaultdict

from analysis.store import Candidate, Manifest, ModeEntry, SearchEntry, SearchRange
from ray_jobs.study.agenda import Agenda
from ray_jobs.study.designs.search import Search


class Manifests:
    def __init__(self, agenda: Agenda, suite_file: str | None, suite_digest: str) -> None:
        self.agenda, self._plan = agenda, agenda.plan
        self._origin = {"suite_file": suite_file, "suite_digest": suite_digest}
        self._candidates: dict[str, ModeEntry] = {}
        self._written: Manifest | None = None

    def write(self) -> Manifest:
        manifest = self.of_study()
        if manifest != self._written:
            if search := self.of_search(manifest):
                self.agenda.searched.folder.write_manifest(search)
            self.agenda.paired.folder.write_manifest(manifest)
            self._written = manifest
        return manifest

    def of_study(self) -> Manifest:
        by_mode: dict[str, dict[str, Search]] = defaultdict(dict)
        for pair, search in self.agenda.searches.items():
            by_mode[pair.mode][pair.task] = search
        searches = [
            self._entry(mode, by_mode[mode]) for mode in self._plan.modes if mode in by_mode
        ]
        progress = {"searches": tuple(searches), "seed_counts": self.agenda.seeds.counts}
        return self._plan.manifest().model_copy(update=progress | self._origin)

    def of_search(self, study: Manifest) -> Manifest | None:
        """Each candidate is a mode there. It has no seeds on a task that does not try it."""
        modes = [
            self._candidate(entry, one) for entry in study.searches for one in entry.candidates
        ]
        if not modes:
            return None
        counts = {}
        for task in study.tasks:
            tried = {name for entry in study.searches for name in entry.tried.get(task.name, ())}
            counts[task.name] = {mode.name: 0 for mode in modes if mode.name not in tried}
        changes = {"id": f"{study.id}-search", "modes": tuple(modes), "baseline": modes[0].name}
        changes |= {"seeds": self._plan.search_seeds, "seeds_added_later": (), "searches": ()}
        return study.model_copy(update=changes | {"looks": (), "seed_counts": counts})

    def _entry(self, mode: str, searches: dict[str, Search]) -> SearchEntry:
        plan, tuning = self._plan, self._plan.suite.tuning
        points = {name: point for one in searches.values() for name, point in one.tried.items()}
        return SearchEntry(
            mode=mode,
            ranges={
                name: SearchRange(kind=span.kind, values=span.values)
                for name, span in plan.modes[mode].search.items()
            },
            candidates=tuple(Candidate(name=name, values=point) for name, point in points.items()),
            winners={task: one.winner for task, one in searches.items() if one.winner},
            tasks=None if len(searches) == len(plan.entries) else tuple(searches),
            tried={task: tuple(one.tried) for task, one in searches.items()},
            budget=tuning.budget if tuning and plan.brackets(mode) else None,
            adaptive=plan.brackets(mode),
        )

    def _candidate(self, entry: SearchEntry, one: Candidate) -> ModeEntry:
        if one.name not in self._candidates:
            self._candidates[one.name] = self._plan.candidate_entry(
                entry.mode, one.name, one.values
            )
        return self._candidates[one.name]
