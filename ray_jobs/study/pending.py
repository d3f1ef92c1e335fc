"""What a stage still needs, given what the store holds. The store alone says what is finished."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from analysis.errors import StudyError
from analysis.store import StudyFolder, TrialKey
from analysis.store.differences import Change, compare
from analysis.store.study import file_stem
from ray_jobs.study.plan import Planned, Stage

_MOST_SHOWN = 8


@dataclass(frozen=True)
class PendingTrials:
    study: StudyFolder
    stage: Stage
    stored: list[TrialKey]
    changed: dict[TrialKey, str]
    """Stored results whose settings are not the suite's, with what differs."""

    @classmethod
    def of(cls, study: StudyFolder, stage: Stage) -> PendingTrials:
        whole = study.stamps("epochs").keys() & study.stamps("metrics").keys()
        stored, changed = [], {}
        for row in study.read("trials", [*TrialKey._fields, "status", "settings"]).to_pylist():
            key = TrialKey.of(row)
            if key not in stage or row["status"] == "failed" or file_stem(key) not in whole:
                continue
            if difference := _difference(json.loads(row["settings"]), stage[key]):
                changed[key] = difference
            else:
                stored.append(key)
        return cls(study, stage, stored, changed)

    @property
    def missing(self) -> dict[TrialKey, Planned]:
        stored = set(self.stored)
        return {
            key: planned for key, planned in self.stage.items() if planned and key not in stored
        }

    def refuse_changes(self) -> None:
        if not self.changed:
            return
        reasons = dict.fromkeys(
            f"  {key.task} / {key.mode}: {why}" for key, why in self.changed.items()
        )
        raise StudyError(
            f"{len(self.changed)} stored trials in {self.study.files.location} were trained "
            "with other settings:\n"
            + "\n".join(list(reasons)[:_MOST_SHOWN])
            + "\nGive another --study, or --replace to set their rows aside and train them again."
        )

    def clear(self) -> None:
        """Set changed results aside, and drop what failed and unfinished trials left."""
        self.study.discard(self.changed, keep_in=f"replaced/{datetime.now(UTC):%Y%m%d-%H%M%S-%f}")
        self.study.discard(self.missing)


def _difference(stored: Mapping[str, Any], planned: Planned | None) -> str:
    if planned is None:
        return "its search has changed or is not finished"
    return "; ".join(map(_worded, compare(stored, planned.settings)))


def _worded(change: Change) -> str:
    if change.what == "data":
        return "the data's content has changed"
    if change.is_source:
        return f"the source of {change.what} {change.before[1:].rpartition('@')[0]} has changed"
    return f"{change.what} was {change.before:.200}, and is now {change.after:.200}"
