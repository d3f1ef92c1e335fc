"""`roulette status`, from the store alone."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from analysis.output.console import show_table
from analysis.output.table import Column, Table, one_line
from analysis.store import Manifest, Store, StudyFolder, TrialKey
from analysis.store.study import file_stem
from ray_jobs.study.cost import time_left, trial_seconds, trials_left
from ray_jobs.study.lease import is_leased
from ray_jobs.terminal import label, reached, show

Row = dict[str, Any]
_STATES = ("finished", "diverged", "failed", "begun", "waiting")


@dataclass(frozen=True)
class _Progress:
    """Of the paired trials, or of the search's."""

    manifest: Manifest
    ended: dict[TrialKey, Row]
    begun: dict[TrialKey, Row]
    """The last row in `epochs` of each trial that has one, and has not ended."""

    @classmethod
    def of(cls, folder: StudyFolder) -> _Progress:
        manifest = folder.manifest()
        planned = manifest.trials()
        columns = [*TrialKey._fields, "status", "error", "wall_seconds"]
        ended = {
            TrialKey.of(row): row for row in folder.read("trials", columns, planned).to_pylist()
        }
        with_epochs = folder.stamps("epochs")
        unended = [key for key in planned if key not in ended and file_stem(key) in with_epochs]
        epochs = folder.read("epochs", keys=unended).to_pylist()
        return cls(manifest, ended, {TrialKey.of(row): row for row in epochs})


def status(name: str, store: str) -> None:
    study = Store(store).study(name)
    is_running, paired = is_leased(study), _Progress.of(study)
    has_search = paired.manifest.searches and study.search.find_manifest()
    search = _Progress.of(study.search) if has_search else None
    if search:
        _show(search, "Search trials")
    _show(paired, "Trials")
    if len(paired.ended) < len(paired.manifest.trials()):
        stopped = "No run is working on this study. The same `roulette run` resumes it."
        show(_time_left(paired, search) if is_running else stopped)


def _show(progress: _Progress, title: str) -> None:
    manifest, ended, begun = progress.manifest, progress.ended, progress.begun
    states = {
        key: ended[key]["status"] if key in ended else "begun" if key in begun else "waiting"
        for key in manifest.trials()
    }
    show(show_table(_table(f"{title}: {len(ended)} of {len(states)} ended", states)))
    budgets = {task.name: (task.steps, task.eval_every) for task in manifest.tasks}
    for key, last in begun.items():
        show(f"{label(key)} is at {reached(last['epoch'], *budgets[key.task])}")
    _show_failures({key: row["error"] for key, row in ended.items() if row["status"] == "failed"})


def _table(title: str, states: dict[TrialKey, str]) -> Table:
    counts: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for key, state in states.items():
        counts[key.task, key.mode][state] += 1
    columns = [
        Column("task", lambda row: row[0], numeric=False),
        Column("mode", lambda row: row[1], numeric=False),
    ]
    columns += [Column(state, itemgetter(index)) for index, state in enumerate(_STATES, 2)]
    return Table.of(
        title,
        [(*pair, *map(found.__getitem__, _STATES)) for pair, found in counts.items()],
        columns,
    )


def _show_failures(errors: dict[TrialKey, str]) -> None:
    by_cause: dict[str, list[TrialKey]] = defaultdict(list)
    for key, error in errors.items():
        by_cause[error.partition("\n")[0]].append(key)
    for keys in by_cause.values():
        show(f"\nFailed: {', '.join(map(label, keys))}")
        show("\n".join(f"    {one_line(line)}" for line in errors[keys[0]].splitlines()))


def _time_left(paired: _Progress, search: _Progress | None) -> str:
    """Over as many workers as are busy now."""
    manifest = paired.manifest
    ended = paired.ended | (search.ended if search else {})
    begun = paired.begun | (search.begun if search else {})
    running = {key: (last["epoch"], last["train_seconds"]) for key, last in begun.items()}
    left = trials_left(manifest, search.manifest.seeds if search else (), ended)
    estimate = time_left(
        manifest, left, trial_seconds(manifest, ended), max(len(begun), 1), running
    )
    if not estimate.most:
        return "Running. It is too early to tell the time left."
    untimed = f", and then {', '.join(estimate.untimed)}" if estimate.untimed else ""
    return f"Running. About {estimate} left{untimed}."
