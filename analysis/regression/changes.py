"""What differs between two studies: code and machines, which may, and tasks, which may not."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from analysis.output.words import listing
from analysis.provenance import values_by_name
from analysis.store import TaskEntry
from analysis.store.differences import ABSENT, Change, compare
from analysis.study import Study

_DEFINING = {"metric", "direction", "epochs", "steps", "eval_every", "data"}


def changes(new: Study, reference: Study) -> tuple[Change, ...]:
    """Commit, packages, hardware, plug-in source, mode settings and margins."""
    now, before = values_by_name(new.trials), values_by_name(reference.trials)
    found = [
        Change(name, *(listing(side.get(name, [ABSENT])) for side in (before, now)))
        for name in (before | now if before and now else ())
        if now.get(name) != before.get(name)
    ]
    earlier = {task.name: task for task in reference.manifest.tasks}
    for task in new.manifest.tasks:
        old, place = earlier.get(task.name, task), f"task {task.name}:"
        found += (one for one in compare(old.settings, task.settings, place) if one.is_source)
        found += compare(_margins(old), _margins(task), place)
    found += _mode_changes(new, reference)
    found += compare(vars(reference.manifest.gate), vars(new.manifest.gate), "gate:")
    return tuple(
        Change(f"{one.what} (plug-in source)", one.before, one.after) if one.is_source else one
        for one in found
    )


def task_differences(new: TaskEntry, reference: TaskEntry) -> list[Change]:
    """What makes two tasks of one name different tasks. A plug-in's source does not."""
    before, after = (
        task.settings | task.model_dump(include=_DEFINING) for task in (reference, new)
    )
    return [change for change in compare(before, after, "") if not change.is_source]


def _margins(task: TaskEntry) -> dict[str, Any]:
    return task.model_dump(include={"margin", "relative_margin", "gate_target"})


def _mode_changes(new: Study, reference: Study) -> Iterator[Change]:
    """Tuning gives a mode other settings on each task, so they are read from the trials."""
    now, before = _mode_settings(new), _mode_settings(reference)
    shared = [key for key in now if key in before]
    tasks = defaultdict(list)
    for task, mode in shared:
        for change in compare(before[task, mode], now[task, mode], f"mode {mode}:"):
            tasks[mode, change].append(task)
    for (mode, change), names in tasks.items():
        everywhere = len(names) == sum(other == mode for _, other in shared)
        where = "" if everywhere else f" on {listing(names)}"
        yield Change(change.what + where, change.before, change.after)


def _mode_settings(study: Study) -> dict[tuple[str, str], Any]:
    texts = study.trials.groupby(["task", "mode"])["settings"].first().dropna()
    return {key: json.loads(text).get("mode") for key, text in texts.items()}
