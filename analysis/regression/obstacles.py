"""What rules out a pass, whatever the scores say."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from analysis.output.words import count, listing
from analysis.provenance import whereabouts
from analysis.regression.changes import task_differences
from analysis.regression.measures import Measured
from analysis.study import KEY, Study


def same_tasks(new: Study, reference: Study) -> list[str]:
    """The tasks that can be compared."""
    earlier = {task.name: task for task in reference.manifest.tasks}
    return [
        task.name
        for task in new.manifest.tasks
        if task.name in earlier and not task_differences(task, earlier[task.name])
    ]


def obstacles(new: Measured, reference: Measured) -> Iterator[str]:
    yield from _reuse(new.study, reference.study)
    yield from _plans(new.study, reference.study)
    for side in (new, reference):
        yield from _gaps(side)
    both = new.study.trials.merge(reference.study.trials[[*KEY, "status"]], on=KEY)
    if len(newly := both[(both["status_x"] == "diverged") & (both["status_y"] == "finished")]):
        yield f"{count(len(newly), 'trial')} newly diverged: {whereabouts(newly)}."


def _reuse(new: Study, reference: Study) -> Iterator[str]:
    copied = new.trials["execution"].dropna().isin(reference.trials["execution"]).sum()
    if new.manifest.id == reference.manifest.id:
        yield "The two are one study, or one is a copy of the other. Train a new study."
    elif copied:
        yield (
            f"{new.name} reuses the results of {count(int(copied), 'trial')} of {reference.name}. "
            "Train a new study."
        )


def _plans(new: Study, reference: Study) -> Iterator[str]:
    for noun in ("tasks", "modes"):
        ours, theirs = ([one.name for one in getattr(s.manifest, noun)] for s in (new, reference))
        if dropped := [name for name in theirs if name not in ours]:
            yield f"{new.name} lacks {noun} of the reference: {listing(dropped)}."
        if added := [name for name in ours if name not in theirs]:
            yield f"The reference lacks {noun} of {new.name}: {listing(added)}. Use a newer one."
    if seeds := set(reference.manifest.seeds) - set(new.manifest.seeds):
        yield f"{new.name} lacks {count(len(seeds), 'seed')} of the reference."
    earlier = {task.name: task for task in reference.manifest.tasks}
    for task in new.manifest.tasks:
        if differences := task_differences(task, earlier.get(task.name, task)):
            yield f"The task {task.name} is not the same. It changed: {listing(differences)}."


def _gaps(side: Measured) -> Iterator[str]:
    places: dict[str, list[tuple[str, str]]] = {}
    for name, results in side.tasks.items():
        gaps = {
            "failed": results.status == "failed",
            "did not end": results.status == "missing",
            "gave no finite score": results.scored & np.isnan(results.primary()),
        }
        for fate, where in gaps.items():
            places.setdefault(fate, []).extend((name, results.modes[i]) for i in where.nonzero()[0])
    for fate, found in places.items():
        if found:
            trials = whereabouts(pd.DataFrame(found, columns=["task", "mode"]))
            yield f"In {side.study.name}, {count(len(found), 'trial')} {fate}: {trials}."
