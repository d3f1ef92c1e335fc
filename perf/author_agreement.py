"""Our weights beside those of the author's `optiroulette`, on the same sequence of members.

    pip install --no-deps --target /tmp/author optiroulette==0.1.0
    PYTHONPATH=/tmp/author python perf/author_agreement.py

A small network trains on scikit-learn's digits in float64. Each figure is the distance between
the two final weight vectors, over the distance that ours travelled after warm-up. The exit code
is 1 if the two still differ once every listed departure is undone.
"""

import sys
from collections.abc import Callable, Collection
from typing import Any

import torch
from optiroulette import OptiRoulette
from sklearn.datasets import load_digits
from torch import nn

from roulette_core import Roulette

EPOCHS, WARMUP, BATCH = 40, 3, 128
TOLERANCE = 1e-5  # our Ranger computes in float32 whatever the weights' type
CENTRALISATION, UPHILL, STALE = "gradient centralisation", "uphill start", "stale slow weights"
DEPARTURES = (CENTRALISATION, UPHILL, STALE)

_images, _labels = map(torch.as_tensor, load_digits(return_X_y=True))
BATCHES = list(zip((_images / 16).split(BATCH), _labels.split(BATCH), strict=True))


def network() -> nn.Module:
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(64, 32), nn.Tanh(), nn.Linear(32, 10)).double()


def train(model: nn.Module, optimizer: Any, before_epoch: Callable[[int], None]) -> torch.Tensor:
    """The weights after each epoch."""
    path = []
    for epoch in range(EPOCHS):
        before_epoch(epoch)
        for images, labels in BATCHES:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 2.0)
            optimizer.step()
        path.append(nn.utils.parameters_to_vector(model.parameters()).detach())
    return torch.stack(path)


def ours(blocked: list[str]) -> tuple[torch.Tensor, list[str]]:
    model = network()
    optimizer = Roulette(
        model.parameters(), steps_per_epoch=len(BATCHES), warmup_epochs=WARMUP, blocked=blocked
    )
    path = train(model, optimizer, lambda epoch: None)
    warmup, *drawn = (event.member for event in optimizer.pop_events())
    return path, [warmup] * WARMUP + drawn


def authors(members: list[str], undone: Collection[str]) -> torch.Tensor:
    model = network()
    optimizer = OptiRoulette(model.parameters())
    ranger = optimizer.optimizers["ranger"]
    ranger.use_gc = CENTRALISATION not in undone
    ranger.degenerated_to_sgd = UPHILL in undone

    def take_turn(epoch: int) -> None:
        optimizer.lock_optimizer(members[epoch])
        if members[epoch] == "ranger" and STALE in undone:
            for param, state in ranger.state.items():
                state["slow_buffer"].copy_(param.detach())

    return train(model, optimizer, take_turn)


def difference(blocked: list[str], undone: Collection[str] = ()) -> float:
    path, members = ours(blocked)
    apart = path[-1] - authors(members, undone)[-1]
    return float(apart.norm() / (path[-1] - path[WARMUP - 1]).norm())


def main() -> int:
    torch.set_num_threads(1)
    agreeing = {
        "without Ranger": difference(["ranger"]),
        "all seven, Ranger's departures undone": difference([], DEPARTURES),
    }
    differing = {
        f"all but {kept} undone": difference([], {*DEPARTURES} - {kept}) for kept in DEPARTURES
    }
    for case, value in (agreeing | differing | {"as shipped": difference([])}).items():
        print(f"{case:<42}{value:.1e}")
    return int(max(agreeing.values()) > TOLERANCE)


if __name__ == "__main__":
    sys.exit(main())
