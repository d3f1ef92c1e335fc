"""`roulette import`."""

import contextlib
import math

from analysis.errors import StudyError
from analysis.importing.names import Meaning
from analysis.importing.study import ImportedStudy, refuse_taken
from analysis.importing.table import Rules, RunTable
from analysis.output.words import count
from analysis.store import Store
from benchmarks.errors import InputError
from ray_jobs.cli.results import show_report
from ray_jobs.importing.columns import Columns
from ray_jobs.importing.experiment import Experiment
from ray_jobs.importing.files import TableFile
from ray_jobs.study.lease import lease
from ray_jobs.terminal import say


def margin_of(text: str) -> tuple[float, bool]:
    """Its size, and whether that is a fraction of the baseline's mean."""
    number, percent, rest = text.partition("%")
    with contextlib.suppress(ValueError):
        if 0 <= (size := float(number)) < math.inf and not rest.strip():
            return (size / 100, True) if percent else (size, False)
    raise StudyError(
        f"--margin {text}: give a number in the metric's units, or a percentage of the "
        "baseline's score such as 0.5%"
    )


def import_runs(
    source: TableFile | Experiment, columns: Columns, rules: Rules, name: str, store: str
) -> None:
    folder = Store(store).folder(name)
    refuse_taken(folder)
    try:
        table, rules = source.read(columns, rules)
        study = ImportedStudy(name, table, rules)
    except (InputError, StudyError) as error:
        raise StudyError(f"{source.name}: {error}") from None
    with lease(folder, say):
        study.write(folder)
    manifest = study.manifest
    sizes = f"{count(len(manifest.modes), 'mode')} on {count(len(manifest.tasks), 'task')}"
    pairing = "paired by seed" if manifest.paired else "not paired, so the test is Welch's"
    say(f"Imported {count(len(study.runs), 'run')} of {sizes}, {pairing}.")
    say(_scoring(table, rules))
    show_report(folder)
    say(f"Report: {folder.files.location}/report/index.html")


def _scoring(table: RunTable, rules: Rules) -> str:
    if rules.validation:
        best = "highest" if rules.validation_better == "max" else "lowest"
        return f"Each run's score is its {rules.metric} where {rules.validation} is {best}."
    sentence = f"Each run's score is its last {rules.metric}."
    if Meaning.of(rules.metric).split != "val":
        for name in table.numbers:
            if Meaning.of(name).split == "val":
                return f"{sentence} With --validation {name}, that column would choose."
    return sentence
