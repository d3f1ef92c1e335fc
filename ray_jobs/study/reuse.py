"""Copying a finished trial from one study into another."""

from analysis.store import SCHEMAS, StudyFolder, TrialKey
from analysis.store.study import file_stem, weights_file


def copy_trial(
    lender: str, source: StudyFolder, theirs: TrialKey, target: StudyFolder, ours: TrialKey
) -> None:
    """The copy takes its own study's names, and keeps the name of the study that trained it."""
    if weights := source.files.read(weights_file(file_stem(theirs))):
        target.files.write(weights_file(file_stem(ours)), weights)
    # The row in `trials` marks a trial as finished, so it comes last.
    for folder in sorted(SCHEMAS, key=lambda folder: folder == "trials"):
        rows = [row | ours._asdict() for row in source.read(folder, keys=[theirs]).to_pylist()]
        if folder == "trials":
            rows = [row | {"reused_from": row["reused_from"] or lender} for row in rows]
        if rows or folder == "epochs":
            target.write(folder, ours, rows)
