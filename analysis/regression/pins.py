"""A suite's pinned study: the reference that `--against pinned` means."""

import hashlib
import json
from dataclasses import dataclass

from analysis.errors import StudyError
from analysis.output.words import count
from analysis.store import Store, StudyFolder
from analysis.store.study import safe_stem
from analysis.study import SCORED, Study

_FOLDER = "_suites"


@dataclass(frozen=True)
class _Pin:
    suite: str
    study: str
    id: str
    """The digest of the study's trials when it was pinned."""


def suite_file(suite: str, suffix: str) -> str:
    """The place in a store of a file that belongs to a suite, and to none of its studies."""
    return f"{_FOLDER}/{safe_stem(suite)}.{suffix}"


def pin(store: Store, name: str) -> str:
    """Make the study `name` its suite's reference. Gives the suite's name."""
    study = Study.open(store.study(name))
    if lacking := len(study.manifest.trials()) - int(study.trials["status"].isin(SCORED).sum()):
        raise StudyError(
            f"{name} lacks the results of {count(lacking, 'trial')}, so nothing could pass "
            "against it. Finish it with `roulette run`."
        )
    record = _Pin(study.manifest.suite, name, _digest(study))
    store.files.write(suite_file(record.suite, "json"), json.dumps(vars(record)).encode())
    return record.suite


def pinned_study(store: Store, suite: str) -> StudyFolder:
    """The reference of `suite`, which must still hold the trials that were pinned."""
    found = _read(store, suite_file(suite, "json"))
    if found is None:
        raise StudyError(
            f"the suite {suite!r} has no pinned study in {store.files.location}. "
            "Run it once without --against, then `roulette pin` that study."
        )
    folder = store.study(found.study)
    if _digest(Study.open(folder)) != found.id:
        raise StudyError(
            f"the pinned study {found.study!r} has been changed since it was pinned. "
            "Pin a study again."
        )
    return folder


def suite_pinning(store: Store, name: str) -> str | None:
    """The suite whose reference the study `name` is, if it is pinned."""
    for entry in (store.files / _FOLDER).entries():
        found = _read(store, f"{_FOLDER}/{entry.base_name}") if entry.extension == "json" else None
        if found and found.study == name:
            return found.suite
    return None


def _read(store: Store, file: str) -> _Pin | None:
    content = store.files.read(file)
    try:
        return None if content is None else _Pin(**json.loads(content))
    except ValueError, TypeError:
        raise StudyError(
            f"{store.files.location}/{file} is damaged. Delete it, and pin a study again."
        ) from None


def _digest(study: Study) -> str:
    """Changes if any trial is trained again, so that a reference moves only on purpose."""
    executions = sorted(study.trials["execution"].dropna())
    return hashlib.sha256("".join(executions).encode()).hexdigest()[:16]
