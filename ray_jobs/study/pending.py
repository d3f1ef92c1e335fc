"""What the store holds of the planned trials. The store alone says what is finished."""

import functools
import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from analysis.store import SCHEMAS, StudyFolder, TrialKey
from analysis.store.differences import ABSENT, Change, compare, without_nulls
from analysis.store.study import file_stem, weights_file
from benchmarks.plugins.inputs import InputChecker
from ray_jobs.study.plan import Plan, Planned
from ray_jobs.study.readings import Reading, read_losses, read_scores
from ray_jobs.study.reuse import copy_trial
from ray_jobs.worker.checkpoints import remove_checkpoints

Row = dict[str, Any]
State = Literal["stored", "reused", "failed", "changed", "missing"]

_COLUMNS = [
    *TrialKey._fields,
    "status",
    "settings",
    "best_epoch",
    "wall_seconds",
    "revision",
    "precision",
    "gpu_share",
    "inputs",
]


class _Found(NamedTuple):
    folder: StudyFolder
    row: Row


class StoredTrials:
    """One folder's trials, and those that other studies can lend it. Only `apply` writes."""

    def __init__(
        self, plan: Plan, folder: StudyFolder, lenders: Mapping[str, StudyFolder] | None = None
    ) -> None:
        self.folder, self._plan = folder, plan
        self.rows = _ended_rows(folder)
        self.changed: dict[TrialKey, str] = {}
        """Stored results whose settings are not the suite's, with what differs."""
        self._inputs = InputChecker(plan.paths)
        self._begun = {stem for name in SCHEMAS for stem in folder.stamps(name)}
        self._stale: set[TrialKey] = set()
        self._trained: set[TrialKey] = set()
        self._offers: dict[tuple[str, int], list[tuple[str, _Found]]] = defaultdict(list)
        for name, lender in (lenders or {}).items():
            for row in _ended_rows(lender).values():
                if row["status"] != "failed":
                    offer = name, _Found(lender, row)
                    self._offers[without_nulls(row["settings"]), row["seed"]].append(offer)
        self._borrowed: dict[TrialKey, tuple[str, _Found]] = {}
        self._readings: dict[TrialKey, Reading] = {}

    def state(self, trial: Planned) -> State:
        """What there is of `trial`. `apply` later removes what is of no use to it."""
        key, row = trial.key, self.rows.get(trial.key)
        difference = self.difference(row, trial) if row else ""
        if row and not difference and row["status"] != "failed":
            return "stored"
        is_changed = bool(row and difference and row["status"] != "failed")
        if is_changed:
            self.changed[key] = difference
        if self._borrow(trial):
            self._stale.add(key)
            return "reused"
        return "changed" if is_changed else "failed" if row and not difference else "missing"

    def difference(self, row: Row, trial: Planned) -> str:
        """Why a stored row cannot stand for `trial`. Empty if it can."""
        return (
            _difference(row["settings"], trial.settings)
            or self._inputs.changes(row["inputs"])
            or self._outdated(row, trial)
        )

    def _outdated(self, row: Row, trial: Planned) -> str:
        if row["status"] == "failed":
            return ""
        traits, on_gpu = self._plan.traits(trial.pair), bool(row["gpu_share"])
        fixes = traits.outdated(row["revision"], row["precision"], on_gpu=on_gpu)
        return f"trained by an earlier version, and {fixes}" if fixes else ""

    def forget_inputs(self) -> None:
        """From now on, look afresh at what plug-ins read."""
        self._inputs = InputChecker(self._plan.paths)

    def ended(self) -> dict[TrialKey, Row]:
        """The rows that will stand, of trials that this run has no more to train."""
        own = {
            key: row
            for key, row in self.rows.items()
            if key not in self.changed and (row["status"] != "failed" or key in self._trained)
        }
        return own | {key: found.row for key, (_, found) in self._borrowed.items()}

    def will_train(self, trials: Iterable[Planned]) -> None:
        self._stale.update(trial.key for trial in trials)

    def apply(self) -> None:
        """Set changed results aside, drop what failed and unfinished trials left, and copy."""
        if self.changed:
            aside = f"replaced/{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"
            self.folder.discard(self.changed, keep_in=aside)
            remove_checkpoints(self.folder, list(self.changed))
        if leftovers := [key for key in self._stale if file_stem(key) in self._begun]:
            self.folder.discard(leftovers)
        for key in [*self.changed, *self._stale]:
            self.rows.pop(key, None)
        for key, (name, found) in self._borrowed.items():
            copy_trial(name, found.folder, TrialKey.of(found.row), self.folder, key)
            self.rows[key] = found.row
        self.changed, self._stale, self._borrowed = {}, set(), {}

    def note_ended(self, key: TrialKey) -> Row:
        """Read the row that a worker has just written."""
        rows = self.folder.read("trials", _COLUMNS, [key]).to_pylist()
        self.rows[key] = rows[0] if rows else key._asdict() | {"status": "failed"}
        self._readings.pop(key, None)
        self._trained.add(key)
        return self.rows[key]

    def readings(self, trials: Sequence[Planned]) -> list[Reading]:
        """Of trials that have ended, here or in a lender."""
        unread: dict[str, dict[Planned, _Found]] = defaultdict(dict)
        for trial in trials:
            if trial.key in self._borrowed:
                name, found = self._borrowed[trial.key]
            else:
                name, found = "", _Found(self.folder, self.rows[trial.key])
            if trial.key not in self._readings:
                unread[name][trial] = found
        for places in unread.values():
            self._read(places)
        return [self._readings[trial.key] for trial in trials]

    def _read(self, places: Mapping[Planned, _Found]) -> None:
        first, (folder, _) = next(iter(places.items()))
        metrics = {
            TrialKey.of(found.row): self._plan.entries[trial.pair.task].metric
            for trial, found in places.items()
            if found.row["status"] != "failed"
        }
        scores = read_scores(folder, metrics, "val" if first.is_search else "test")
        losses = read_losses(folder, list(metrics)) if first.is_search else {}
        for trial, (_, row) in places.items():
            own = losses.get(TrialKey.of(row), [])
            self._readings[trial.key] = Reading(
                row["status"],
                scores.get(TrialKey.of(row)),
                lowest_loss=min(own, default=math.inf),
                curve=hash(tuple(own)),
                has_learned=row["status"] == "finished" and bool(row["best_epoch"]),
            )

    def _borrow(self, trial: Planned) -> bool:
        if not self._offers:
            return False
        needs_weights = self._plan.suite.checkpoints.keep_best_weights and not trial.is_search
        for name, found in self._offers.get((without_nulls(trial.settings), trial.key.seed), ()):
            if needs_weights and not _has_weights(found):
                continue
            if not self.difference(found.row, trial):
                self._borrowed[trial.key] = name, found
                return True
        return False


def _ended_rows(folder: StudyFolder) -> dict[TrialKey, Row]:
    """Of the trials that failed, and of those whose results are whole."""
    whole = folder.stamps("epochs").keys() & folder.stamps("metrics").keys()
    rows = {TrialKey.of(row): row for row in folder.read("trials", _COLUMNS).to_pylist()}
    return {
        key: row
        for key, row in rows.items()
        if row["status"] == "failed" or file_stem(key) in whole
    }


def _has_weights(found: _Found) -> bool:
    return found.folder.files.read(weights_file(file_stem(TrialKey.of(found.row)))) is not None


@functools.lru_cache(maxsize=4096)
def _difference(stored: str, planned: str) -> str:
    return "; ".join(map(_worded, compare(json.loads(stored), json.loads(planned))))


def _worded(change: Change) -> str:
    if change.what == "data":
        return "the data's content has changed"
    if change.what.endswith("args.turns") and change.before == ABSENT:
        return (
            "trained by an earlier version, and a roulette on a short task now shortens its "
            "warm-up and turns in proportion"
        )
    if change.is_source:
        return f"the source of {change.what} {change.before[1:].rpartition('@')[0]} has changed"
    return f"{change.what} was {change.before:.200}, and is now {change.after:.200}"
