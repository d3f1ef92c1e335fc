"""A paragraph for a paper's methods: budgets, search, seeds, tests and versions."""

from collections import defaultdict
from collections.abc import Iterator

from analysis.output.words import count, listing
from analysis.provenance import HARDWARE
from analysis.report.build import Report
from analysis.report.grids import family
from analysis.report.tuning import is_learning_rate
from analysis.store import Manifest, TaskEntry

_MOST_NAMES = 20


def methods_paragraph(report: Report) -> str:
    parts = (_design(report.manifest), _search(report), _seeds(report), _tests(report))
    return " ".join(sentence for part in (*parts, _versions(report)) for sentence in part)


def _design(manifest: Manifest) -> Iterator[str]:
    modes = listing((mode.name for mode in manifest.modes), _MOST_NAMES)
    if manifest.imported_from:
        tasks = listing(map(family, manifest.tasks), _MOST_NAMES)
        yield f"We compared existing runs of {modes} on {tasks}."
    else:
        yield f"We trained {modes} on {listing(map(_budget, manifest.tasks), _MOST_NAMES)}."


def _budget(task: TaskEntry) -> str:
    budget = count(task.steps, "step") if task.steps else count(task.epochs, "epoch")
    return f"{task.name} ({budget})"


def _search(report: Report) -> Iterator[str]:
    manifest = report.manifest
    if manifest.imported_from:
        return
    if not report.tuning:
        yield "No setting was searched."
        return
    by_settings = defaultdict(list)
    for entry in manifest.searches:
        names = ("the learning rate" if is_learning_rate(name) else name for name in entry.ranges)
        by_settings[listing(names, _MOST_NAMES)].append(entry.mode)
    searched = "; ".join(
        f"{names} of {'every mode' if len(modes) == len(manifest.modes) else listing(modes, 20)}"
        for names, modes in by_settings.items()
    )
    tried = _span([row.candidates for row in report.tuning])
    trials = count(sum(row.trials for row in report.tuning), "trial")
    yield (
        f"On each task we searched {searched}, with {tried} candidates for each mode ({trials} in "
        "all), and chose by validation score."
    )
    if adaptive := [entry.mode for entry in manifest.searches if entry.adaptive]:
        which = (
            "Each search"
            if len(adaptive) == len(manifest.searches)
            else f"For {listing(adaptive, _MOST_NAMES)}, the search"
        )
        yield (
            f"{which} began on a logarithmic grid, widened it while the best rate lay at its edge, "
            "and then refined it."
        )
    if lost := [f"{row.mode} on {row.task}" for row in report.costs if row.search_failed]:
        yield f"The search failed, leaving no result, for {listing(lost, _MOST_NAMES)}."
    tuned = {entry.mode for entry in manifest.searches}
    if untuned := [mode.name for mode in manifest.modes if mode.name not in tuned]:
        yield f"The settings of {listing(untuned, _MOST_NAMES)} were not searched."


def _seeds(report: Report) -> Iterator[str]:
    manifest, costs = report.manifest, [row for row in report.costs if not row.search_failed]
    ran = _span([n for row in costs if (n := row.finished + row.diverged + row.failed)] or [0])
    seeds = f"{ran} {'seed' if ran == '1' else 'seeds'}"
    if not manifest.paired:
        yield f"Each mode had {seeds}, which were not paired across modes."
    elif manifest.imported_from:
        yield f"Each mode had {seeds}, and runs that share a seed were paired."
    else:
        yield (
            f"Each mode ran with {seeds}, and modes that share a seed had the same initial weights "
            "and batches."
        )
    if manifest.looks:
        yield (
            f"Seeds were added in stages: each comparison was tested at "
            f"{listing(manifest.looks, _MOST_NAMES)} seeds, fixed in advance, and stopped once it "
            "was decided."
        )
    if manifest.seeds_added_later:
        yield f"We added {len(manifest.seeds_added_later)} of the seeds after a first run."
    if not manifest.imported_from:
        yield "We report each run's test score at the evaluation with its best validation score."
    elif any(row.split == "val" for row in report.scores):
        yield "We report each run's test score at its best validation score."
    else:
        yield "We report each run's last test score."
    if diverged := sum(row.diverged for row in costs):
        yield f"Runs that diverged ({diverged}) count with their best weights before that."
    if failed := sum(row.failed for row in costs):
        yield f"Runs that failed ({failed}) have no score, and their modes no verdict."


def _tests(report: Report) -> Iterator[str]:
    manifest, comparisons = report.manifest, len(report.verdicts)
    if not comparisons:
        return
    test = "paired t-test" if manifest.paired else "Welch t-test"
    if manifest.looks:
        test = f"group-sequential {test} with quadratic alpha spending,"
    holm = f", with Holm's correction over {comparisons} comparisons" if comparisons > 1 else ""
    yield (
        f"We compared each mode with {report.baseline} by a two-sided {test} at the 5% level{holm}."
    )
    margins = defaultdict(list)
    for task in manifest.tasks:
        margin = f"{task.margin:g} in"
        if task.relative_margin:
            margin = f"{100 * task.margin:g}% of the baseline's mean"
        margins[f"±{margin} {task.metric}"].append(family(task))
    named = (
        margin if len(margins) == 1 else f"{margin} on {listing(tasks, _MOST_NAMES)}"
        for margin, tasks in margins.items()
    )
    yield (
        "A mode counts as equivalent when two one-sided tests, each at the 2.5% level"
        f"{' before the same correction' if holm else ''}, put its difference within "
        f"{listing(named, _MOST_NAMES)}."
    )


def _versions(report: Report) -> Iterator[str]:
    values = defaultdict(list)
    for origin in report.provenance:
        values[origin.name].append(origin.value)
    software = [
        f"{name} {' or '.join(found)}"
        for name, found in values.items()
        if name not in ("commit", *HARDWARE)
    ]
    if values["device"]:
        precision = f", in {listing(values['precision'])}" if values["precision"] else ""
        yield f"Training ran on {listing(values['device'])}{precision}."
    if software:
        yield f"We used {listing(software, _MOST_NAMES)}."


def _span(counts: list[int]) -> str:
    return f"{min(counts)}" if min(counts) == max(counts) else f"{min(counts)} to {max(counts)}"
