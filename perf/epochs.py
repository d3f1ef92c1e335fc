"""Training epochs: our roulette against the author's in a plain loop, and against fused AdamW.

Both sides train the same model on the same random images, under the same members in the same
order. Validation is left out of both.
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from augmentation import RECIPES
from numpy.typing import NDArray
from optiroulette import OptiRoulette
from ours import ROULETTE, interval_seconds, plain_copy, random_images, started
from stock import Batches, image_loader, plain_epoch
from timing import HEADING, row, seconds

from benchmarks.runtime import Runtime
from benchmarks.training import Strategy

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
        "MNIST ConvNet": Work("mnist", 1024, {"model": {"name": "convnet"}}),
        "MNIST MLP": Work("mnist", 12_800, {}),
        "MNIST MLP, both in fp32": Work("mnist", 12_800, {"precision": "fp32"}),
    },
    "cuda": {
        "ResNet-110, width 64, CIFAR recipe": Work("cifar100", 2560, {}),
        "ResNet-110, width 16, SVHN recipe": Work("svhn", 2560, {}),
    },
}
AGAINST_ADAMW = {"cpu": Work("cifar100", 128, resnet(110, 16)), "cuda": Work("cifar100", 2560, {})}


class Bench:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self._options, self._folder = options, folder
        self._runtime = Runtime(options.cores, gpus=float(options.device == "cuda"))

    def against_stock(self, work: Work) -> Iterator[tuple[float, float]]:
        strategy, images = self.ours(work, ROULETTE)
        device, size = self._runtime.device, strategy.trainer.recipe.batch_size
        model = plain_copy(strategy.trainer.model)
        optimizer = OptiRoulette(model.parameters())

        def stock_seconds(loader: Batches, member: str) -> float:
            optimizer.lock_optimizer(member)
            torch.set_flush_denormal(False)
            torch.backends.cudnn.deterministic = False
            taken = seconds(partial(plain_epoch, model, optimizer, loader, 2.0), device)
            self._runtime.configure(strategy.trainer.recipe.precision)
            return taken

        recipe = RECIPES[work.task]
        loaders = (image_loader(images, recipe, size, n, device) for n in self._options.workers)
        best = min(loaders, key=lambda one: min(stock_seconds(one, "sgd") for _ in range(2)))
        strategy.advance()
        for _ in range(self._options.repeats):
            ours = theirs = 0.0
            for _ in range(TURNS):
                ours += interval_seconds(strategy)
                theirs += stock_seconds(best, strategy.history.epochs[-1].optimizer)
            yield ours / TURNS, theirs / TURNS

    def against_adamw(self, work: Work) -> Iterator[tuple[float, float]]:
        """The other side is the roulette here, so that the ratio is its overhead."""
        both = [self.ours(work, mode)[0] for mode in ("adamw", ROULETTE)]
        for repeat in range(self._options.repeats + 1):
            times = np.mean([list(map(interval_seconds, both)) for _ in range(TURNS)], axis=0)
            if repeat:
                yield times[0], times[1]

    def ours(self, work: Work, mode: Any) -> tuple[Strategy, NDArray[np.uint8]]:
        data, images = random_images(work.images, RECIPES[work.task].shape, self._folder)
        task = {"use": work.task, **data, **work.changes}
        return started(task, mode, self._folder, self._runtime), images


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--cores", type=int, default=1, help="a trial gets one by default")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--workers", type=int, nargs="+", default=[0], help="counts to try")
    parser.add_argument("--only", default="", help="run the rows whose name holds this")
    options = parser.parse_args()
    if options.device == "cpu":
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    print(HEADING)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options, Path(folder))
        rows = {
            name: bench.against_stock(work) for name, work in AGAINST_STOCK[options.device].items()
        }
        overhead = bench.against_adamw(AGAINST_ADAMW[options.device])
        for name, pairs in (rows | {"ResNet-110: the roulette over AdamW": overhead}).items():
            if options.only in name:
                print(row(name, list(pairs)), flush=True)


if __name__ == "__main__":
    main()
