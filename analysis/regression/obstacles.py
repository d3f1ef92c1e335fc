"""What rules out a pass, whatever the scores say."""

from collections.abc import Iterator

import pandas as pd

from analysis.output.words import count, listing
from analysis.provenance import whereabouts
from analysis.regression.changes import task_differences
from analysis.regression.losses import are_paired, is_searched
from analysis.regression.measures import MeasuredStudy
from analysis.study import KEY, SCORED, Study


def same_tasks(new: Study, reference: Study) -> list[str]:
    """The tasks that can be compared."""
    earlier = {task.name: task for task in reference.manifest.tasks}
    return [
        task.name
        for task in new.manifest.tasks
        if task.name in earlier and not task_differences(task, earlier[task.name])
    ]


def obstacles(new: MeasuredStudy, reference: MeasuredStudy) -> Iterator[str]:
    yield from _reuse(new.study, reference.study)
    yield from _plans(new.study, reference.study)
    yield from _searches(new.study, reference.study)
    yield from _searches(reference.study, new.study)
    for side in (new, reference):
        yield from _gaps(side)
    yield from _divergence(new.study, reference.study)


def _reuse(new: Study, reference: Study) -> Iterator[str]:
    copied = new.trials["execution"].dropna().isin(reference.trials["execution"]).sum()
    stages = filter(None, (new, new.search))
    sources = [name for stage in stages for name in stage.trials["reused_from"].dropna()]
    if new.manifest.id == reference.manifest.id:
        yield "The two are one study, or one is a copy of the other. Train a new study."
    elif sources:
        yield (
            f"{new.name} reuses the results of {count(len(sources), 'trial')} of "
            f"{listing(sources)}. Train a new study, without --reuse."
        )
    elif copied := max(copied, (reference.trials["reused_from"] == new.name).sum()):
        yield (
            f"{new.name} and {reference.name} share the results of {count(int(copied), 'trial')}. "
            "Train a new study."
        )


def _plans(new: Study, reference: Study) -> Iterator[str]:
    for noun in ("tasks", "modes"):
        ours, theirs = ([one.name for one in getattr(s.manifest, noun)] for s in (new, reference))
        if dropped := [name for name in theirs if name not in ours]:
            yield f"{new.name} lacks {noun} of the reference: {listing(dropped)}."
        if added := [name for name in ours if name not in theirs]:
            yield f"The reference lacks {noun} of {new.name}: {listing(added)}. Use a newer one."
    # A sequential study may stop before seeds that it lists, and is not faulted for that.
    seeds = {key.seed for key in reference.manifest.trials()} - set(new.manifest.seeds)
    if seeds and are_paired(new.manifest, reference.manifest):
        yield f"{new.name} lacks {count(len(seeds), 'seed')} of the reference."
    earlier = {task.name: task for task in reference.manifest.tasks}
    for task in new.manifest.tasks:
        if differences := task_differences(task, earlier.get(task.name, task)):
            yield f"The task {task.name} is not the same. It changed: {listing(differences)}."


def _searches(one: Study, other: Study) -> Iterator[str]:
    """A tuned mode against an untuned one would measure the search, and not the code."""
    places = [
        f"{mode.name} on {task}"
        for task in same_tasks(one, other)
        for mode in other.manifest.modes
        if is_searched(one.manifest, task, mode.name)
        and not is_searched(other.manifest, task, mode.name)
    ]
    if places:
        yield (
            f"{one.name} searched settings that {other.name} did not, so these are not compared: "
            f"{listing(places)}. Give both suites the same `tuning`, such as `tuning: false`."
        )


def _gaps(side: MeasuredStudy) -> Iterator[str]:
    places: dict[str, list[tuple[str, str]]] = {}
    for task in side.tasks:
        for mode, trials in side.by_mode(task, None).items():
            gaps = {
                "failed": trials["status"] == "failed",
                "did not end": trials["status"] == "missing",
                "gave no finite score": trials["status"].isin(SCORED) & trials["score"].isna(),
            }
            if side.study.manifest.imported_from and trials["status"].isin(SCORED).any():
                del gaps["did not end"]  # A table plans no runs, so it lacks none.
            for fate, where in gaps.items():
                places.setdefault(fate, []).extend([(task, mode)] * int(where.sum()))
    for fate, found in places.items():
        if found:
            where = whereabouts(pd.DataFrame(found, columns=["task", "mode"]))
            yield f"In {side.study.name}, {count(len(found), 'trial')} {fate}: {where}."


def _divergence(new: Study, reference: Study) -> Iterator[str]:
    """A seed that the reference never ran counts as finished, unless the mode diverged there."""
    before = reference.trials[[*KEY, "status"]].rename(columns={"status": "before"})
    diverged = new.trials[new.trials["status"] == "diverged"].merge(before, "left", KEY)
    unstable = before[before["before"] == "diverged"].set_index(["task", "mode"]).index
    was_stable = ~diverged.set_index(["task", "mode"]).index.isin(unstable)
    newly = diverged[(diverged["before"] == "finished") | (diverged["before"].isna() & was_stable)]
    if len(newly):
        yield f"{count(len(newly), 'trial')} newly diverged: {whereabouts(newly)}."
