"""Does a fast path change the score? Each is paired with the plain path, seed by seed.

    python perf/fast_paths.py [--seeds 8] [--data-dir DIR]

The plain path is fp32 with contiguous inputs, torch's own dense layers, and optimizers that step
one tensor at a time. On images the mode is the roulette, so that all its kernels take part.
"""

import argparse
import contextlib
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from analysis.stats.paired import estimate
from benchmarks.mode import Mode
from benchmarks.paths import Paths
from benchmarks.runtime import Runtime
from benchmarks.suite.expansion import expand
from benchmarks.task import Task
from benchmarks.training import conclude, start
from benchmarks.trial import Trial
from ray_jobs.locations import paths_for

MODE = {"use": "roulette", "args": {"warmup_epochs": 2}, "schedule": "linear"}
TEXT_MODE = {"use": "adamw-cosine", "args": {"lr": 1e-3}}
TASKS: dict[str, dict[str, Any]] = {
    "MNIST MLP": {"use": "mnist", "epochs": 5},
    "A ConvNet on `digits`": {"use": "digits", "model": "convnet", "epochs": 8},
    "ResNet-8 on ten classes of CIFAR-100": {
        "use": "cifar100-mini",
        "dataset": {"classes": 10},
        "model": {"name": "resnet", "depth": 8, "width": 16},
        "epochs": 8,
    },
    "A GPT of two layers on `shakespeare`": {
        "use": "shakespeare",
        "dataset": {"eval_tokens": 8192},
        "model": {"layers": 2, "width": 64},
        "steps": 200,
        "eval_every": 200,
    },
}
PATHS: dict[str, dict[str, Any]] = {
    "plain": {"precision": "fp32", "channels_last": False},
    "fp32": {"precision": "fp32"},
    "bf16": {"precision": "bf16"},
    "bf16, compiled": {"precision": "bf16", "compile": True},
}
PLAIN = {
    "benchmarks.workloads.supervised.workload.use_onednn": None,
    "roulette_core.optimizers.building.fast_kernels": {},
    "roulette_core.optimizers.patches.flat_step.FlatStep._fits": False,
}


def score(name: str, path: str, paths: Paths, seed: int) -> float:
    """Accuracy in percent, or for text the loss."""
    entry, is_text = TASKS[name] | PATHS[path], "steps" in TASKS[name]
    if is_text:
        entry.pop("channels_last", None)
    task = Task.model_validate(expand("tasks", entry))
    mode = Mode.model_validate(expand("modes", TEXT_MODE if is_text else MODE))
    with contextlib.ExitStack() as patches:
        for target, answer in PLAIN.items() if path == "plain" else ():
            patches.enter_context(mock.patch(target, lambda *_, answer=answer: answer))
        strategy = start(Trial(task, mode, seed, task.prepare(paths)), paths, Runtime())
        while not strategy.done:
            strategy.advance()
    scores = {(row.split, row.metric): row.value for row in conclude(strategy).metrics}
    return scores["test-last", "loss"] if is_text else 100 * scores["test-last", "accuracy"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--data-dir", default=os.environ.get("ROULETTE_DATA_DIR"))
    parser.add_argument("--only", default="", help="run the tasks whose name holds this")
    parser.add_argument("--paths", nargs="+", choices=list(PATHS)[1:], default=list(PATHS)[1:])
    options = parser.parse_args()
    paths = paths_for(Path.cwd(), options.data_dir)
    print("| task | path | score | minus the plain path's (95% interval) |")
    print("| --- | --- | --- | --- |")
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for name in (name for name in TASKS if options.only in name):
            scores = {}
            for path in ("plain", *options.paths):
                found = pool.map(partial(score, name, path, paths), range(options.seeds))
                scores[path] = np.array(list(found))
                gain = estimate(scores[path] - scores["plain"])
                low, high = gain.interval()
                shown = f"{gain.mean:+.4f} ({low:+.4f} to {high:+.4f})" if path != "plain" else ""
                print(f"| {name} | {path} | {scores[path].mean():.4g} | {shown} |", flush=True)


if __name__ == "__main__":
    main()
