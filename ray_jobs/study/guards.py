"""Studies that a run must leave as they are: an imported one, a pinned one, another suite's."""

import hashlib
import os
from typing import Any

from analysis.errors import StudyError
from analysis.regression.pins import suite_pinning
from analysis.store import Manifest, Store
from benchmarks.suite import SuiteFile
from benchmarks.trial import canonical
from ray_jobs.locations import in_job_folder

_JUDGED = {"name", "metric", "direction", "margin", "relative_margin", "gate_target"}


def origin(file: SuiteFile, store: Store) -> tuple[str | None, str]:
    """A manifest's `suite_file` and `suite_digest`. Moving the whole project changes neither."""
    digest = hashlib.sha256(canonical(file.document.content).encode()).hexdigest()[:16]
    if file.path is None:
        return None, digest
    path = str(file.path)
    if in_job_folder(path):
        return path.partition("working_dir_files")[2].split(os.sep, 2)[2], digest
    return os.path.relpath(path, store.files.root) if store.files.is_local else path, digest


def refuse_imported(manifest: Manifest | None, name: str, way_out: str) -> None:
    if manifest and manifest.imported_from:
        raise StudyError(f"{name} holds runs imported from {manifest.imported_from}. {way_out}")


def refuse_another_suites(earlier: Manifest | None, file: SuiteFile, store: Store) -> None:
    """For a study that has only its suite's file name to go by."""
    if earlier is None or file.path is None or "name" in file.document.content:
        return
    path, digest = origin(file, store)
    if earlier.suite_file is None:
        tasks = {task.name for task in file.suite.tasks}
        is_another = tasks.isdisjoint(task.name for task in earlier.tasks)
    else:
        is_another = path != earlier.suite_file and digest != earlier.suite_digest
    if is_another:
        raise StudyError(
            f"the study {earlier.name!r} in {store.files.location} belongs to another suite "
            f"file{f', {earlier.suite_file}' if earlier.suite_file else ''}. Give "
            f"{file.document.name} its own `name:`, or give --study NAME. If it is the same "
            f"suite, moved and edited, give --study {earlier.name} once."
        )


def refuse_changing_a_pin(
    store: Store, name: str, earlier: Manifest | None, new: Manifest | None
) -> None:
    """`new` is None for --replace."""
    if earlier is None or (new is not None and _judging(new) == _judging(earlier)):
        return
    if suite := suite_pinning(store, name):
        raise StudyError(
            f"{name} is the pinned reference of the suite {suite}, so "
            f"{'--replace' if new is None else 'other seeds, tasks, modes or margins'} would "
            "change what later runs are checked against. Train a new study with --study or "
            "--fresh, and `roulette pin` that."
        )


def _judging(manifest: Manifest) -> Any:
    """All in a reference's manifest that decides a check."""
    return (
        set(manifest.seeds),
        manifest.looks,
        manifest.gate,
        {mode.name for mode in manifest.modes},
        {task.name: (task.model_dump(include=_JUDGED), task.targets) for task in manifest.tasks},
    )
