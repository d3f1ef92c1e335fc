"""A study's designs, fed with the store's results: which trials are still to train, and why."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from analysis.errors import StudyError
from analysis.store import Manifest, StudyFolder, TrialKey
from ray_jobs.study.cost import TrialsLeft, trials_left
from ray_jobs.study.designs import Design
from ray_jobs.study.designs.search import BracketingSearch, Search
from ray_jobs.study.designs.seeds import FixedSeeds, SequentialSeeds
from ray_jobs.study.pending import Row, State, StoredTrials
from ray_jobs.study.plan import Pair, Plan, Planned
from ray_jobs.study.selection import Selection

_MOST_SHOWN = 8
_UNDECIDED = "its search has changed or is not finished"


class Agenda:
    """It writes nothing until `apply`, so it serves a dry run and a refusal too."""

    def __init__(
        self,
        plan: Plan,
        study: StudyFolder,
        selection: Selection,
        lenders: Mapping[str, StudyFolder],
    ) -> None:
        self.plan, self.selection = plan, selection
        self.paired = StoredTrials(plan, study, lenders)
        self.searched = StoredTrials(
            plan, study.search, {name: lender.search for name, lender in lenders.items()}
        )
        self.seeds = (
            SequentialSeeds(plan, self.paired, selection.seeds)
            if plan.suite.is_sequential
            else FixedSeeds(plan)
        )
        self.searches: dict[Pair, Search] = {}
        self.states: dict[Planned, State] = {}
        """Every trial that a design has asked for, and what the store had of it then."""
        self._searching: dict[str, set[str]] = defaultdict(set)
        self.first_trials = self._replay()
        """Those that can start at once."""

    @property
    def has_a_lone_trial(self) -> bool:
        """Whether just one is to train, and its result cannot call for another."""
        if len(self.first_trials) != 1 or self.first_trials[0].is_search:
            return False
        return bool(self.selection.seeds) or not self.plan.suite.is_sequential

    def after(self, trial: Planned) -> list[Planned]:
        """The trials that can start now that `trial` has been trained."""
        self.stored(trial).note_ended(trial.key)
        if not trial.is_search:
            return self._picked(self._follow(self.seeds, [trial]))
        trials = self._follow(self.searches[trial.pair], [trial])
        if self._conclude_search(trial.pair):
            trials += self._follow(self.seeds, [])
        return self._picked(trials)

    def ended(self) -> dict[TrialKey, Row]:
        return self.searched.ended() | self.paired.ended()

    def trials_left(self, manifest: Manifest) -> dict[tuple[str, str], TrialsLeft]:
        """Of what this run is to train."""
        if seeds := self.selection.seeds:
            manifest = manifest.model_copy(update={"seeds": seeds, "seed_counts": {}})
        left = trials_left(manifest, self.plan.search_seeds, self.ended())
        return {pair: own for pair, own in left.items() if self.selection.has_pair(Pair(*pair))}

    def stored(self, trial: Planned) -> StoredTrials:
        return self.searched if trial.is_search else self.paired

    def is_searching(self, task: str) -> bool:
        return bool(self._searching[task])

    def has_failed(self, trial: Planned) -> bool:
        return self.stored(trial).rows[trial.key]["status"] == "failed"

    def counts_as_failure(self, trial: Planned) -> bool:
        """A crash that its search could decide in spite of is only a losing candidate."""
        return self.has_failed(trial) and not (trial.is_search and self.searches[trial.pair].winner)

    def refuse_edited_inputs(self) -> None:
        """A file that a plug-in reads, if edited during the run, has given trials of two kinds."""
        self.searched.forget_inputs()
        self.paired.forget_inputs()
        for trial in self.states:
            stored = self.stored(trial)
            row = stored.rows.get(trial.key)
            if row and row["status"] != "failed" and (difference := stored.difference(row, trial)):
                stored.changed[trial.key] = difference
        self.refuse_changes()

    def refuse_changes(self) -> None:
        for stored in (self.searched, self.paired):
            if stored.changed:
                raise StudyError(self._explained(stored.folder, stored.changed))

    def apply(self) -> None:
        self.searched.apply()
        self.paired.apply()

    def _replay(self) -> list[Planned]:
        has_results = {Pair(*key[:2]) for key in self.paired.rows}
        trials = []
        for pair in self.plan.pairs:
            if self.plan.is_searched(pair):
                trials += self._begin_search(pair, probes=pair not in has_results)
            else:
                self.seeds.admit(pair, {})
        trials += self._follow(self.seeds, [])
        self._find_changes()
        return self._picked(trials)

    def _find_changes(self) -> None:
        """Among all stored results that the study could come to count, not just those asked for."""
        pairs, seeds = set(self.plan.pairs), set(self.plan.seeds)
        for key, row in self.paired.rows.items():
            pair = Pair(key.task, key.mode)
            if pair not in pairs or key.seed not in seeds or row["status"] == "failed":
                continue
            if pair not in self.seeds.chosen:
                self.paired.changed[key] = _UNDECIDED
                continue
            (trial,) = self.plan.trials(pair, self.seeds.chosen[pair], [key.seed])
            if difference := self.paired.difference(row, trial):
                self.paired.changed[key] = difference

    def _begin_search(self, pair: Pair, *, probes: bool) -> list[Planned]:
        kind = BracketingSearch if self.plan.brackets(pair.mode) else Search
        # A search that was decided in spite of a crash stays decided. Any other tries it again.
        for retries in (False, True):
            search = self.searches[pair] = kind(self.plan, pair, self.searched, probes=probes)
            states: dict[Planned, State] = {}
            trials = self._follow(search, [], states, retries=retries)
            if search.winner or "failed" not in states.values():
                break
        self.states |= states
        if self.selection.has_pair(pair):
            self._searching[pair.task].add(pair.mode)
        self._conclude_search(pair)
        return trials

    def _conclude_search(self, pair: Pair) -> bool:
        search = self.searches[pair]
        if search.is_over:
            self._searching[pair.task].discard(pair.mode)
            self.seeds.admit(pair, search.tried[search.winner] if search.winner else None)
        return search.is_over

    def _follow(
        self,
        design: Design,
        ended: Sequence[Planned],
        states: dict[Planned, State] | None = None,
        *,
        retries: bool = True,
    ) -> list[Planned]:
        """Answer the design from the store for as long as that works. Gives what to train."""
        states = self.states if states is None else states
        answers = {"stored", "reused"} if retries else {"stored", "reused", "failed"}
        to_train: list[Planned] = []
        while True:
            found = {one: self.stored(one).state(one) for one in design.next_trials(ended)}
            states |= found
            to_train += [trial for trial, state in found.items() if state not in answers]
            if not (ended := [trial for trial, state in found.items() if state in answers]):
                return to_train

    def _picked(self, trials: list[Planned]) -> list[Planned]:
        picked = list(filter(self.selection.has, trials))
        for trial in picked:
            self.stored(trial).will_train([trial])
        return picked

    def _explained(self, folder: StudyFolder, changed: Mapping[TrialKey, str]) -> str:
        earlier = self.plan.earlier
        tuned = {search.mode for search in earlier.searches} if earlier else set()
        untuned = [
            key.mode
            for key, why in changed.items()
            if why == _UNDECIDED and key.mode not in tuned and self.plan.suite.searches_by_default
        ]
        if untuned:
            return (
                f"{folder.files.location} was trained without tuning, and a suite with no `tuning` "
                f"key searches the learning rate of {', '.join(dict.fromkeys(untuned))}. "
                "Write `tuning: false` in the suite to keep the stored trials, or give --replace "
                "to set their rows aside and train tuned ones."
            )
        reasons = dict.fromkeys(f"  {key.task} / {key.mode}: {why}" for key, why in changed.items())
        return (
            f"{len(changed)} stored trials in {folder.files.location} were trained "
            "with other settings or code:\n"
            + "\n".join(list(reasons)[:_MOST_SHOWN])
            + "\nGive --replace to set aside and retrain these and all that followed from them. To "
            "keep them, give another --study, and --reuse this one for the trials that still hold."
        )
