"""A training step on a GPU: ours, by default and compiled, against autocast in a plain loop.

Both sides train the same model under AdamW, in bf16, on random data. The plain loop has loader
workers, and lets cuDNN time its kernels to choose them. Validation is left out of both.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from augmentation import RECIPES
from ours import interval_seconds, plain_copy, random_images, started
from stock import Batches, image_loader, plain_epoch
from timing import HEADING, row, seconds

from benchmarks.runtime import Runtime

RUNTIME, STEPS, WORKERS = Runtime(gpus=1), 60, 8
type Work = tuple[dict[str, Any], Batches]
"""Our task, whose intervals have STEPS steps, and as many batches for the plain loop."""


def images(task: str, folder: Path) -> Work:
    data, pixels = random_images(STEPS * 128, RECIPES[task].shape, folder)
    return {"use": task, **data}, image_loader(pixels, RECIPES[task], 128, WORKERS, RUNTIME.device)


class TokenWindows:
    def __init__(self, tokens: np.ndarray, batch: int, context: int) -> None:
        self._tokens, self._batch, self._context = tokens, batch, context

    def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for _ in range(STEPS):
            starts = torch.randint(len(self._tokens) - self._context, (self._batch, 1)).numpy()
            windows = self._tokens[starts + np.arange(self._context + 1)].astype(np.int64)
            pinned = torch.from_numpy(windows).pin_memory().cuda(non_blocking=True)
            yield pinned[:, :-1], pinned[:, 1:]


def text(vocabulary: int, model: dict[str, int], folder: Path) -> Work:
    tokens = np.random.default_rng(0).integers(0, vocabulary, 300_000, np.uint16)
    tokens.tofile(path := folder / f"{vocabulary}.bin")
    task = {"name": "text", "dataset": {"text": path.name}, "model": {"name": "gpt", **model}}
    budget = {"steps": 1000 * STEPS, "eval_every": STEPS, "batch_size": 12}
    return task | budget, TokenWindows(tokens, 12, model["context"])


WORKS: dict[str, Callable[[Path], Work]] = {
    "ResNet-110 at width 64": partial(images, "cifar100"),
    "ResNet-110 at width 16": partial(images, "svhn"),
    "The GPT of `shakespeare`": partial(text, 65, {"context": 64}),
    "A GPT of 124M parameters": partial(
        text, 50_304, {"layers": 12, "heads": 12, "width": 768, "context": 1024}
    ),
}


def rows(name: str, folder: Path, repeats: int) -> Iterator[str]:
    task, batches = WORKS[name](folder)
    default = started(task, "adamw", folder, RUNTIME)
    began = time.perf_counter()
    compiled = started(task | {"compile": True}, "adamw", folder, RUNTIME)
    compiling = time.perf_counter() - began
    model = plain_copy(default.trainer.model)
    epoch = partial(plain_epoch, model, torch.optim.AdamW(model.parameters()), batches, 2.0)

    times = []
    for _ in range(repeats + 1):
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            stock = seconds(epoch, RUNTIME.device)
        times.append(np.array([*map(interval_seconds, (default, compiled)), stock]) / STEPS)
    yield row(name, [(ours, stock) for ours, _, stock in times[1:]])
    label = f"The same with `compile`, which starts in {compiling:.0f} s"
    yield row(label, [(ours, stock) for _, ours, stock in times[1:]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="run the rows whose name holds this")
    options = parser.parse_args()
    print(f"{RUNTIME.name()}, torch {torch.__version__}\n\n{HEADING}")
    with tempfile.TemporaryDirectory() as folder:
        for name in (name for name in WORKS if options.only in name):
            print(*rows(name, Path(folder), options.repeats), sep="\n", flush=True)


if __name__ == "__main__":
    main()
