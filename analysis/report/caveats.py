"""What a reader should know before trusting the verdicts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from textwrap import shorten

import pandas as pd

from analysis.output.words import count, listing
from analysis.provenance import values_by_name, whereabouts
from analysis.report.tuning import Tuning
from analysis.store import Manifest
from analysis.study import Study

_LONGEST_ERROR = 200


def caveats(study: Study, judged_by: Manifest, tuning: Sequence[Tuning]) -> tuple[str, ...]:
    """`judged_by` is the study's manifest with the baseline and targets that the report uses."""
    return (
        *_outcomes(study),
        *_design(study, judged_by),
        *_provenance(study.trials),
        *_tuning(judged_by, tuning),
    )


def _outcomes(study: Study) -> Iterator[str]:
    trials, planned = study.trials, len(study.manifest.trials())
    if len(trials) < planned:
        yield (
            f"Only {len(trials):,} of {count(planned, 'trial')} have ended, so this report is "
            "provisional. The others are running, waiting or were interrupted."
        )
    if len(failed := trials[trials["status"] == "failed"]):
        error = (failed["error"].fillna("").iloc[0].strip() or "none recorded").splitlines()[0]
        yield (
            f"{count(len(failed), 'trial')} failed and gave no result: {whereabouts(failed)}. "
            f"First error: {shorten(error, _LONGEST_ERROR)}"
        )
    if len(diverged := trials[trials["status"] == "diverged"]):
        yield (
            f"{count(len(diverged), 'trial')} diverged: {whereabouts(diverged)}. "
            "Each counts, with the score of its best weights before that."
        )


def _design(study: Study, judged_by: Manifest) -> Iterator[str]:
    manifest = study.manifest
    if len(manifest.modes) == 1:
        yield "The study has one mode, so there is nothing to compare it with."
    if later := set(manifest.seeds_added_later) & set(manifest.seeds):
        yield (
            f"{len(later)} of the {count(len(manifest.seeds), 'seed')} joined after the first run. "
            "If its results prompted that, the p-values are too small."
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


def _provenance(trials: pd.DataFrame) -> Iterator[str]:
    mixed = defaultdict(list)
    for task, rows in trials.groupby("task"):
        differences = [
            f"{name} ({listing(values)})"
            for name, values in values_by_name(rows).items()
            if len(values) > 1
        ]
        if differences:
            mixed[listing(differences, most=10)].append(task)
    for difference, tasks in mixed.items():
        yield f"The trials compared on {listing(tasks)} differ in {difference}."
    if trials["gpu_share"].between(0, 1, inclusive="neither").any():
        yield "Trials shared a GPU, so their seconds depend on what ran beside them."


def _tuning(manifest: Manifest, tuning: Sequence[Tuning]) -> Iterator[str]:
    tuned = [entry.mode for entry in manifest.searches]
    untuned = [mode.name for mode in manifest.modes if mode.name not in tuned]
    if tuned and untuned:
        yield (
            f"Tuned modes ({listing(tuned)}) are compared with untuned ones ({listing(untuned)}), "
            "which favours the tuned."
        )
    edges = [f"{listing(row.at_edge)} of {row.mode} on {row.task}" for row in tuning if row.at_edge]
    if edges:
        yield (
            f"A winner lies at the edge of its range: {listing(edges)}. "
            "A wider range may find better settings."
        )
