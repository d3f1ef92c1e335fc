"""A user's own training job, as a workload and in their plain loop. perf/parts.py times them.

Each side trains an epoch and validates it. The goal is to be at most 5% slower: a ratio of 0.95.
"""

import copy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from ours import started
from torch import nn
from torch.utils.data import DataLoader, Dataset

from benchmarks import Workload
from benchmarks.runtime import Runtime

type Batch = dict[str, torch.Tensor]

BATCH = 64
EXAMPLES = {"MLP": 12_800, "convnet": 1280}


class Noisy(Dataset[Batch]):
    def __init__(self, size: int) -> None:
        self._images, self._labels = torch.rand(size, 3, 16, 16), torch.randint(10, (size,))

    def __len__(self) -> int:
        return len(self._labels)

    def __getitem__(self, row: int) -> Batch:
        image = self._images[row]
        return {"image": image + 0.1 * torch.randn_like(image), "label": self._labels[row]}


def network(name: str) -> nn.Module:
    if name == "MLP":
        return nn.Sequential(nn.Flatten(), nn.Linear(768, 128), nn.ReLU(), nn.Linear(128, 10))
    layers = nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3), nn.ReLU()
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(32 * 12 * 12, 10))


def loss(model: nn.Module, batch: Batch) -> torch.Tensor:
    return nn.functional.cross_entropy(model(batch["image"]), batch["label"])


def metrics(model: nn.Module, batch: Batch) -> Batch:
    return {"accuracy": (model(batch["image"]).argmax(1) == batch["label"]).float().mean()}


def build(name: str) -> Workload:
    train, val = Noisy(EXAMPLES[name]), Noisy(EXAMPLES[name] // 10)
    return Workload(
        train=train, val=val, test=val, model=lambda: network(name), loss=loss, metrics=metrics
    )


def plain_loop(name: str, model: nn.Module, *, fused: bool) -> Callable[[], Any]:
    train = DataLoader(Noisy(EXAMPLES[name]), BATCH, shuffle=True)
    val = DataLoader(Noisy(EXAMPLES[name] // 10), BATCH)
    optimizer = torch.optim.AdamW(model.parameters(), fused=fused or None)

    def epoch() -> float:
        model.train()
        for batch in train:
            optimizer.zero_grad()
            loss(model, batch).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 2.0)
            optimizer.step()
        model.eval()
        with torch.no_grad():
            return sum(metrics(model, batch)["accuracy"].item() for batch in val)

    return epoch


def own_workload(folder: Path) -> Iterator[tuple[str, Callable[[], Any], Callable[[], Any]]]:
    task = {"name": "own", "workload": f"{__name__}:build", "epochs": 1000, "batch_size": BATCH}
    task |= {"precision": "fp32", "metric": "accuracy", "direction": "max"}
    for name in EXAMPLES:
        strategy = started(task | {"args": {"name": name}}, "adamw", folder, Runtime())
        for fused in (False, True):
            yield (
                f"A user's own {name}, an epoch; their plain loop{', with fused AdamW' * fused}",
                strategy.advance,
                plain_loop(name, copy.deepcopy(strategy.trainer.model), fused=fused),
            )
