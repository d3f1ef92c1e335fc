"""A note of each scheduled run that began, so that one that stored no study leaves a trace."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from analysis.errors import StudyError
from analysis.regression.pins import suite_file
from analysis.store import Store, without_credentials
from analysis.store.study import safe_stem


@dataclass(frozen=True)
class RunStart:
    study: str
    created_at: str
    error: str = "It has stored no study."


@contextlib.contextmanager
def noted_in_history(store: Store, suite: str, name: str) -> Iterator[None]:
    """Around a run. The note is written first, since a killed run can write nothing."""
    files, file = store.files / suite_file(suite, "starts"), f"{safe_stem(name)}.json"
    start = RunStart(name, datetime.now(UTC).isoformat(timespec="seconds"))
    files.write(file, json.dumps(vars(start)).encode())
    try:
        yield
    except Exception as error:
        cause = without_credentials(str(error) or type(error).__name__)
        start = replace(start, error=cause.partition("\n")[0])
        raise
    finally:
        with contextlib.suppress(StudyError):
            if store.folder(name).find_manifest():
                files.remove(file)
            else:
                files.write(file, json.dumps(vars(start)).encode())


def noted_starts(store: Store, suite: str) -> list[RunStart]:
    files = store.files / suite_file(suite, "starts")
    notes = (files.read(entry.base_name) for entry in files.entries())
    return [RunStart(**json.loads(note)) for note in notes if note]
