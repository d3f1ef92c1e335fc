"""A small regression, in the forms that a user's data takes."""

import random

import numpy as np
import torch
from torch import nn
from torch.nn.functional import mse_loss
from torch.utils.data import Dataset, IterableDataset, TensorDataset

from benchmarks.training import conclude

X = torch.randn(20, 3, generator=torch.Generator().manual_seed(0))
Y = X @ torch.tensor([[1.0], [-2.0], [0.5]]) + 0.3
SGD = "{name: plain, optimizer: sgd, args: {lr: 0.1}}"
FEW = "args: {candidates: [ror-adam, ror-sgd], round_epochs: 2}"
EVERY_KIND = {
    "fixed": "{use: adamw, schedule: {name: wsd, warmup_steps: 2}}",
    "roulette": "roulette",
    "fast": "roulette-fast",
    "resampling": f"{{use: ror-sp, {FEW}}}",
    "one-shot": f"{{use: one-shot, {FEW}}}",
}


def loss(model, batch):
    return mse_loss(model(batch[0]), batch[1])


def network():
    return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))


def splits(data):
    return dict.fromkeys(("train", "val", "test"), data)


def usual_parts():
    return splits(TensorDataset(X, Y)) | {"model": network, "loss": loss}


class Noisy(Dataset):
    """A random transform that draws from all three global generators."""

    def __len__(self):
        return len(X)

    def __getitem__(self, row):
        noise = torch.rand(()) + np.random.rand() + random.random()  # noqa: NPY002
        return X[row] + noise / 100, Y[row]


class Stream(IterableDataset):
    def __iter__(self):
        rows = random.sample(range(len(X)), len(X))
        return (Noisy()[row] for row in rows)


class SizedStream(Stream):
    def __len__(self):
        return len(X)


def losses(strategy):
    return [(row.step, row.train_loss, row.val_loss) for row in strategy.history.epochs]


def scores(strategy, split="test"):
    return {row.metric: row.value for row in conclude(strategy).metrics if row.split == split}
