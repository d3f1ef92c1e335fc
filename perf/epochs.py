"""Training epochs: our loop against the stock one, and the roulette against fused AdamW.

Both sides use every core and train the same model on the same random images, under the same
members in the same order. Validation is left out of both.
"""

import argparse
import copy
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from augmentation import RECIPES
from numpy.typing import NDArray
from stock import StockLoop
from timing import HEADING, row, seconds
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
TURNS = 6
"""Epochs in one timing: as many as the roulette has members."""


class Work(NamedTuple):
    task: str
    images: int
    changes: dict[str, Any]


def resnet(depth: int, width: int) -> dict[str, Any]:
    return {"model": {"depth": depth, "width": width}}


AGAINST_STOCK = {
    "cpu": {
        "ResNet-20, CIFAR recipe": Work("cifar100", 512, resnet(20, 16)),
        "ResNet-20, both in fp32": Work("cifar100", 512, resnet(20, 16) | {"precision": "fp32"}),
        "ResNet-8 at width 64": Work("cifar100", 128, resnet(8, 64)),
        "MNIST MLP": Work("mnist", 12_800, {}),
        "MNIST MLP, both in fp32": Work("mnist", 12_800, {"precision": "fp32"}),
    },
    "cuda": {
        "ResNet-110, width 64, CIFAR recipe": Work("cifar100", 6400, {}),
        "ResNet-110, width 16, SVHN recipe": Work("svhn", 6400, {}),
    },
}
AGAINST_ADAMW = {"cpu": Work("cifar100", 128, resnet(110, 16)), "cuda": Work("cifar100", 6400, {})}


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self._options, self._paths = options, Paths(folder, str(folder), folder / "cache")
        self._runtime = Runtime(os.cpu_count() or 1, gpus=float(options.device == "cuda"))

    def against_stock(self, work: Work) -> Iterator[tuple[float, float]]:
        strategy, images = self.ours(work, ROULETTE)
        device = self._runtime.device

        def stock(workers: int) -> StockLoop:
            model = _plain(strategy.trainer.model)
            return StockLoop(
                model, images, RECIPES[work.task], strategy.trial.task.batch_size, workers, device
            )

        def quickness(loop: StockLoop) -> float:
            return min(seconds(lambda: loop.epoch("sgd"), device) for _ in range(2))

        best = min(map(stock, self._options.workers), key=quickness)
        strategy.advance()
        for _ in range(self._options.repeats):
            ours = theirs = 0.0
            for _ in range(TURNS):
                ours += _epoch_seconds(strategy)
                torch.set_flush_denormal(False)
                theirs += seconds(lambda: best.epoch(strategy.history.epochs[-1].optimizer), device)
            yield ours / TURNS, theirs / TURNS

    def against_adamw(self, work: Work) -> Iterator[tuple[float, float]]:
        """The other side is the roulette here, so that the ratio is its overhead."""
        courses = [self.ours(work, mode)[0] for mode in ("adamw", ROULETTE)]
        for repeat in range(self._options.repeats + 1):
            times = np.mean([list(map(_epoch_seconds, courses)) for _ in range(TURNS)], axis=0)
            if repeat:
                yield times[0], times[1]

    def ours(self, work: Work, mode: Any) -> tuple[Strategy, NDArray[np.uint8]]:
        shape = (work.images + 1, *RECIPES[work.task].shape)
        images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        labels, name = np.arange(len(images)) % 10, f"{work.task}-{work.images}.npz"
        np.savez(
            self._paths.resolve(name),
            x_train=images,
            y_train=labels,
            x_test=images[:10],
            y_test=labels[:10],
        )
        settings = {
            "dataset": {"path": name},
            "validation": 1,
            "epochs": 1000,
            "compile": self._options.compile,
        }
        settings["precision"] = self._runtime.fastest_precision()
        task = Task.model_validate(expand("tasks", {"use": work.task, **settings, **work.changes}))
        trial = Trial(
            task, Mode.model_validate(expand("modes", mode)), 0, task.prepare(self._paths)
        )
        return start(trial, self._paths, self._runtime), images[1:]


def _epoch_seconds(strategy: Strategy) -> float:
    strategy.advance()
    assert not strategy.diverged
    return strategy.trainer.durations[-1]


def _plain(model: nn.Module) -> nn.Module:
    """A copy with torch's own dense layers."""
    model = copy.deepcopy(model)
    for module in model.modules():
        vars(module).pop("forward", None)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--workers", type=int, nargs="+", default=[0, 1, 2], help="counts to try")
    parser.add_argument("--compile", action="store_true", help="compile our side")
    parser.add_argument("--only", default="", help="run the rows whose name holds this")
    options = parser.parse_args()
    print(HEADING)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options, Path(folder))
        rows: dict[str, tuple[Callable[[Work], Any], Work]] = {
            name: (bench.against_stock, work)
            for name, work in AGAINST_STOCK[options.device].items()
        }
        rows["ResNet-110: the roulette's time over AdamW's"] = (
            bench.against_adamw,
            AGAINST_ADAMW[options.device],
        )
        for name, (measure, work) in rows.items():
            if options.only in name:
                print(row(name, list(measure(work))), flush=True)


if __name__ == "__main__":
    main()
