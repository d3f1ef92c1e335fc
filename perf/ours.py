"""A trial on generated data, as a worker starts it, for the scripts that time its training."""

import copy
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from benchmarks.mode import Mode
from benchmarks.paths import Paths
from benchmarks.runtime import Runtime
from benchmarks.suite.expansion import expand
from benchmarks.task import Task
from benchmarks.training import Strategy, start
from benchmarks.trial import Trial

# A score on one random image swings between 0 and 1, which would evict the paper's members.
ROULETTE = {"use": "roulette", "args": {"warmup_epochs": 0, "replace_failing": False}}


def started(task: dict[str, Any], mode: Any, folder: Path, runtime: Runtime) -> Strategy:
    paths = Paths(folder, os.environ.get("ROULETTE_DATA_DIR", str(folder)), folder / "cache")
    whole = Task.model_validate(expand("tasks", {"precision": runtime.fastest_precision()} | task))
    trial = Trial(whole, Mode.model_validate(expand("modes", mode)), 0, whole.prepare(paths))
    return start(trial, paths, runtime)


def random_images(
    count: int, shape: tuple[int, ...], folder: Path
) -> tuple[dict[str, Any], NDArray[np.uint8]]:
    """A task's keys for training on `count` images, and those images."""
    images = np.random.default_rng(0).integers(0, 256, (count + 1, *shape), np.uint8)
    labels, path = np.arange(len(images)) % 10, folder / f"{count}-{len(shape)}.npz"
    np.savez(path, x_train=images, y_train=labels, x_test=images[:10], y_test=labels[:10])
    return {"dataset": {"path": path.name}, "validation": 1, "epochs": 1000}, images[1:]


def interval_seconds(strategy: Strategy) -> float:
    """Trains one more interval. Its validation is not counted."""
    strategy.advance()
    assert not strategy.diverged
    return strategy.trainer.durations[-1]


def plain_copy(model: nn.Module) -> nn.Module:
    """With torch's own dense layers."""
    model = copy.deepcopy(model)
    for module in model.modules():
        vars(module).pop("forward", None)
    return model
