"""`roulette status`, from the store alone."""

import statistics
from collections import Counter, defaultdict
from datetime import timedelta
from operator import itemgetter
from typing import Any

from analysis.output.console import show_table
from analysis.output.table import Column, Table, one_line
from analysis.store import Manifest, Store, StudyFolder, TrialKey
from analysis.store.study import file_stem
from ray_jobs.study.lease import is_leased
from ray_jobs.study.progress import reached
from ray_jobs.terminal import label, show

Row = dict[str, Any]
_STATES = ("finished", "diverged", "failed", "begun", "waiting")


def status(name: str, store: str) -> None:
    study = Store(store).study(name)
    is_running = is_leased(study)
    for folder, title in ((study.search, "Search trials"), (study, "Trials")):
        if manifest := folder.find_manifest():
            _show(folder, manifest, title, is_running)


def _show(study: StudyFolder, manifest: Manifest, title: str, is_running: bool) -> None:
    planned = manifest.trials()
    columns = [*TrialKey._fields, "status", "error", "epochs", "wall_seconds"]
    ended = {TrialKey.of(row): row for row in study.read("trials", columns, planned).to_pylist()}
    with_epochs = study.stamps("epochs")
    begun: dict[TrialKey, list[Row]] = defaultdict(list)
    unended = [key for key in planned if key not in ended and file_stem(key) in with_epochs]
    for row in study.read("epochs", keys=unended).to_pylist():
        begun[TrialKey.of(row)].append(row)
    states = {
        key: ended[key]["status"] if key in ended else "begun" if key in begun else "waiting"
        for key in planned
    }
    show(show_table(_table(f"{title}: {len(ended)} of {len(planned)} ended", states)))
    budgets = {task.name: (task.steps, task.eval_every) for task in manifest.tasks}
    for key, epochs in begun.items():
        show(f"{label(key)} is at {reached(epochs[-1]['epoch'], *budgets[key.task])}")
    _show_failures({key: row["error"] for key, row in ended.items() if row["status"] == "failed"})
    if len(ended) < len(planned):
        stopped = "No run is working on this study. The same `roulette run` resumes it."
        show(_time_left(manifest, ended, begun) if is_running else stopped)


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


def _time_left(
    manifest: Manifest, ended: dict[TrialKey, Row], begun: dict[TrialKey, list[Row]]
) -> str:
    """Each task's seconds for a whole trial so far, over as many workers as are busy now."""
    budgets = {task.name: task.epochs for task in manifest.tasks}
    durations: dict[str, list[float]] = defaultdict(list)
    for key, row in ended.items():
        if row["status"] == "finished":
            durations[key.task].append(row["wall_seconds"])
    for key, epochs in begun.items():
        durations[key.task].append(epochs[-1]["train_seconds"] / len(epochs) * budgets[key.task])
    typical = {task: statistics.fmean(found) for task, found in durations.items()}
    left = {
        key: 1 - len(begun.get(key, ())) / budgets[key.task]
        for key in manifest.trials()
        if key not in ended
    }
    seconds = sum(share * typical.get(key.task, 0) for key, share in left.items()) / max(
        len(begun), 1
    )
    untimed = ", ".join(dict.fromkeys(key.task for key in left if key.task not in typical))
    if not seconds:
        return "Running. It is too early to tell the time left."
    return f"Running. About {timedelta(seconds=round(seconds))} left" + (
        f", and then {untimed}." if untimed else "."
    )
