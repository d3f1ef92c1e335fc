"""Choosing each search's winner, and writing the winners out as a plain suite."""

import io
import statistics

from ruamel.yaml import YAML

from analysis.store import Manifest, TaskEntry, TrialKey
from benchmarks.suite import SuiteFile
from ray_jobs.study.pending import PendingTrials
from ray_jobs.study.plan import Winners

TUNED_SUITE = "tuned.yaml"


def choose_winners(manifest: Manifest, search: PendingTrials) -> Winners:
    """By mean validation score. A search decides only when its whole budget has been spent."""
    study, metrics = search.study, {task.name: task.metric for task in manifest.tasks}
    scores = {
        TrialKey.of(row): row["value"]
        for row in study.read("metrics", keys=search.stored).to_pylist()
        if (row["split"], row["metric"]) == ("val", metrics[row["task"]])
    }
    statuses = {
        TrialKey.of(row): row["status"]
        for row in study.read("trials", [*TrialKey._fields, "status"], search.stored).to_pylist()
    }
    seeds = {key.seed for key in search.stage}

    def merit(task: TaskEntry, keys: list[TrialKey]) -> tuple[int, float]:
        sign = 1 if task.direction == "max" else -1
        mean = statistics.fmean(
            sign * scores[key] if key in scores else -float("inf") for key in keys
        )
        return -sum(statuses[key] == "diverged" for key in keys), mean

    winners = {}
    for task in manifest.tasks:
        for entry in manifest.searches:
            trials = {
                one.name: [TrialKey(task.name, one.name, seed) for seed in seeds]
                for one in entry.candidates
            }
            if all(key in statuses for keys in trials.values() for key in keys):
                merits = {name: merit(task, keys) for name, keys in trials.items()}
                winners[task.name, entry.mode] = max(merits, key=merits.__getitem__)
    return winners


def tuned_suite(file: SuiteFile, manifest: Manifest) -> bytes:
    """The suite as written, with each task's winning settings in place of the search."""
    content = {"name": file.suite.name, **file.document.content}
    del content["tuning"]
    searches = {search.mode: search for search in manifest.searches}
    modes = []
    for mode, written in zip(file.suite.modes, content["modes"], strict=True):
        if search := searches.get(mode.name):
            values = {candidate.name: candidate.values for candidate in search.candidates}
            chosen = {
                task: mode.per_task.get(task, {}) | values[winner]
                for task, winner in search.winners.items()
            }
            block = {"use": written} if isinstance(written, str) else written
            written = {key: value for key, value in block.items() if key != "search"} | {
                "per_task": chosen
            }
        modes.append(written)
    text = io.BytesIO()
    YAML().dump(content | {"modes": modes}, text)
    return text.getvalue()
