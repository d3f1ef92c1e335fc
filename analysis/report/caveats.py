"""What a reader should know before trusting the verdicts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import pandas as pd

from analysis.output.words import count, listing
from analysis.provenance import HARDWARE, values_by_name, whereabouts
from analysis.report.failures import FailureCause
from analysis.report.tuning import SearchOutcome
from analysis.store import Manifest
from analysis.study import Study

_LONGEST_CAUSE = 200
_MOST_CAUSES = 8


def caveats(
    study: Study,
    judged_by: Manifest,
    tuning: Sequence[SearchOutcome],
    failures: Sequence[FailureCause],
    waiting: int,
) -> tuple[str, ...]:
    """`judged_by` is the study's manifest with the baseline and targets that the report uses.

    `waiting` counts the trials that may still end.
    """
    return (
        *_outcomes(study, waiting),
        *_failures(failures, tuning),
        *_design(study, judged_by),
        *_reuse(study),
        *_provenance(study.trials),
        *_tuning(judged_by, tuning),
    )


def _outcomes(study: Study, waiting: int) -> Iterator[str]:
    trials = study.trials
    if waiting:
        yield (
            f"Only {len(trials):,} of {count(len(trials) + waiting, 'trial')} have ended, so this "
            "report is provisional. The others are running, waiting or were interrupted."
        )
    if len(diverged := trials[trials["status"] == "diverged"]):
        yield (
            f"{count(len(diverged), 'trial')} diverged: {whereabouts(diverged)}. "
            "Each counts, with the score of its best weights before that."
        )


def _failures(failures: Sequence[FailureCause], tuning: Sequence[SearchOutcome]) -> Iterator[str]:
    by_cause = defaultdict(list)
    for row in failures:
        by_cause[row.cause, row.in_search].append(row)
    for (cause, in_search), rows in list(by_cause.items())[:_MOST_CAUSES]:
        trials = count(sum(row.trials for row in rows), "search trial" if in_search else "trial")
        where = listing(f"{row.mode} on {row.task} ({row.trials})" for row in rows)
        ellipsis = "..." if len(cause) > _LONGEST_CAUSE else ""
        yield f"{trials} failed: {where}. Cause: {cause[:_LONGEST_CAUSE]}{ellipsis}"
    if len(by_cause) > _MOST_CAUSES:
        others = count(len(by_cause) - _MOST_CAUSES, "other cause")
        yield f"Trials failed for {others} too. The report's page and JSON list them all."
    if lost := [f"{row.mode} on {row.task}" for row in tuning if row.status == "failed"]:
        yield f"The search failed and chose no settings, so no seed was run for {listing(lost)}."


def _design(study: Study, judged_by: Manifest) -> Iterator[str]:
    manifest = study.manifest
    if len(manifest.modes) == 1:
        yield "The study has one mode, so there is nothing to compare it with."
    yield from manifest.import_notes
    if not manifest.paired:
        yield (
            "The runs are not paired by seed, so the modes are compared with Welch's unpaired "
            "test, which needs more runs than a paired one to see the same difference."
        )
    if later := set(manifest.seeds_added_later) & set(manifest.seeds):
        yield (
            f"{len(later)} of the {count(len(manifest.seeds), 'seed')} joined after the first run. "
            "If its results prompted that, the p-values are too small. A new study with "
            "`seeds: {max: N}` adds seeds as they are needed, and its p-values stay valid."
        )
    if len(study.unlisted):
        yield (
            f"Left out, as the suite no longer lists them: {count(len(study.unlisted), 'trial')} "
            f"in the store, of {whereabouts(study.unlisted)}."
        )
    if judged_by.baseline != manifest.baseline:
        yield (
            f"The baseline {judged_by.baseline} was chosen for this report. "
            f"The suite's is {manifest.baseline}."
        )
    if changed := [task.name for task in judged_by.tasks if task not in manifest.tasks]:
        yield f"The targets of {listing(changed)} were chosen for this report, not before the run."


def _reuse(study: Study) -> Iterator[str]:
    searched = study.search.trials["reused_from"] if study.search else pd.Series([], dtype=str)
    for source in pd.concat([study.trials["reused_from"], searched]).dropna().unique():
        reused = study.trials[study.trials["reused_from"] == source]
        parts = [f"{count(len(reused), 'trial')}, of {whereabouts(reused)}"] if len(reused) else []
        if in_search := int((searched == source).sum()):
            parts.append(count(in_search, "search trial"))
        yield f"Reused from the study {source}, and not trained again: {'; '.join(parts)}."


def _provenance(trials: pd.DataFrame) -> Iterator[str]:
    mixed = defaultdict(list)
    for task, rows in trials.groupby("task"):
        varied = {name: values for name, values in values_by_name(rows).items() if len(values) > 1}
        differences = [f"{name} ({listing(values)})" for name, values in varied.items()]
        if differences:
            seconds = " No seconds are compared across those." * any(map(varied.get, HARDWARE))
            mixed[f"{listing(differences, most=10)}.{seconds}"].append(task)
    for difference, tasks in mixed.items():
        yield f"The trials compared on {listing(tasks)} differ in {difference}"
    if trials["gpu_share"].between(0, 1, inclusive="neither").any():
        yield (
            "Trials shared a GPU, so their seconds depend on what ran beside them, "
            "and the report compares none."
        )


def _tuning(manifest: Manifest, tuning: Sequence[SearchOutcome]) -> Iterator[str]:
    searched = {(row.task, row.mode) for row in tuning}
    uneven = defaultdict(list)
    for task in manifest.tasks:
        tuned = [mode.name for mode in manifest.modes if (task.name, mode.name) in searched]
        untuned = [mode.name for mode in manifest.modes if mode.name not in tuned]
        if tuned and untuned:
            uneven[listing(tuned), listing(untuned)].append(task.name)
    for (tuned_names, untuned_names), tasks in uneven.items():
        yield (
            f"Tuned modes ({tuned_names}) are compared with untuned ones ({untuned_names}) on "
            f"{listing(tasks)}, which favours the tuned."
        )
    edges = [f"{listing(row.at_edge)} of {row.mode} on {row.task}" for row in tuning if row.at_edge]
    if edges:
        yield (
            f"A winner lies at the edge of what was tried: {listing(edges)}. "
            "A wider range may find better settings."
        )
