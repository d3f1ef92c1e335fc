"""Sequential seeds: from a study's results so far to the seeds that each task and mode needs."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from analysis.stats.boundaries import looks_for
from analysis.stats.sequential import Family, seeds_to_take
from analysis.store import Manifest, StudyFolder, TrialKey

__all__ = ["Ending", "looks_for", "read_endings", "seed_counts"]


@dataclass(frozen=True)
class Ending:
    """How a trial ended. `Ending()` is a failed trial, or one that can never run."""

    score: float = math.nan
    """Its task's primary metric on the test set."""
    diverged: bool = False


def read_endings(
    folder: StudyFolder, manifest: Manifest, keys: Iterable[TrialKey] | None = None
) -> dict[TrialKey, Ending]:
    """The stored endings of all trials, or of those among `keys` that have ended."""
    trials = folder.read("trials", [*TrialKey._fields, "status"], keys).to_pylist()
    status = {TrialKey.of(row): row["status"] for row in trials}
    primary = {(task.name, "test", task.metric) for task in manifest.tasks}
    scored = [key for key in status if status[key] != "failed"]
    scores = {
        TrialKey.of(row): row["value"]
        for row in folder.read("metrics", keys=scored).to_pylist()
        if (row["task"], row["split"], row["metric"]) in primary and row["value"] is not None
    }
    return {key: Ending(scores.get(key, math.nan), status[key] == "diverged") for key in status}


def seed_counts(
    manifest: Manifest, endings: Mapping[TrialKey, Ending]
) -> dict[str, dict[str, int]]:
    """`Manifest.seed_counts` for a study with `looks`, whose `seeds` are all that it may take.

    Counts only grow as `endings` does, and the study is over once every planned trial is in it.
    Endings beyond a comparison's count, such as those of reused trials, change nothing.
    """
    modes = [mode.name for mode in manifest.modes if mode.name != manifest.baseline]
    if not manifest.looks or not modes:
        return {}
    cases = [(task, mode) for task in manifest.tasks for mode in modes]
    by_seed = {
        (task.name, mode.name): _by_seed(manifest, endings, task.name, mode.name)
        for task in manifest.tasks
        for mode in manifest.modes
    }
    ended, scores, diverged = np.array(
        [(by_seed[task.name, mode], by_seed[task.name, manifest.baseline]) for task, mode in cases]
    ).transpose(3, 1, 0, 2)
    signs = np.array([[1 if task.direction == "max" else -1] for task, _ in cases])
    ours, theirs = np.where(np.isfinite(scores), signs * scores, np.nan)
    family = Family(
        ours,
        theirs,
        excess_divergence=diverged[0] - diverged[1],
        margins=np.array([task.margin for task, _ in cases]),
        relative=np.array([task.relative_margin for task, _ in cases]),
    )
    counts = seeds_to_take(family, ended.all(axis=0), manifest.looks).reshape(-1, len(modes))
    return {
        task.name: {manifest.baseline: max(row), **dict(zip(modes, row, strict=True))}
        for task, row in zip(manifest.tasks, counts.tolist(), strict=True)
    }


def _by_seed(
    manifest: Manifest, endings: Mapping[TrialKey, Ending], task: str, mode: str
) -> list[tuple[bool, float, bool]]:
    found = (endings.get(TrialKey(task, mode, seed)) for seed in manifest.seeds)
    return [(True, one.score, one.diverged) if one else (False, math.nan, False) for one in found]
