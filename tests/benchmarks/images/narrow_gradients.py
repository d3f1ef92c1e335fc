"""Run by test_layout.py, in a process that may crash: gradients against the plain layout's."""

import copy
import itertools
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.mode import Mode
from benchmarks.paths import Paths
from benchmarks.runtime import Runtime
from benchmarks.task import Task
from benchmarks.training import start
from benchmarks.trial import Trial

WIDTHS = (1, 4, 7, 8, 15, 16)


class Own(nn.Module):
    """Its narrow, strided 1x1 convolution is a layer, or only a call."""

    def __init__(self, shape, outputs, width, layer):
        super().__init__()
        self.first, self.last = nn.Conv2d(shape[0], width, 3, padding=1), nn.Linear(16, outputs)
        self.layer = nn.Conv2d(width, 16, 1, 2) if layer else None
        self.filters = None if layer else nn.Parameter(torch.randn(16, width, 1, 1))

    def forward(self, images):
        wide = self.first(images)
        narrow = self.layer(wide) if self.layer else torch.conv2d(wide, self.filters, stride=2)
        return self.last(narrow.tanh().mean((2, 3)))


def models(width):
    yield {"name": "resnet", "depth": 8, "width": width}
    yield {"name": "convnet", "widths": [width, width]}
    yield {"name": "__main__:Own", "width": width, "layer": True}
    yield {"name": "__main__:Own", "width": width, "layer": False}


def check(model, channels, paths):
    dataset = {"path": f"{channels}.npz"}
    task = Task(
        name="x", dataset=dataset, model=model, epochs=1, channels_last=True, precision="fp32"
    )
    trial = Trial(task, Mode(name="x", optimizer="sgd"), 0, task.prepare(paths))
    # With AVX-512 the overrun needs a second thread.
    trainer = start(trial, paths, Runtime(threads=2)).trainer
    (batch, _), plain = (
        next(trainer.workload.batches(trainer.sampling, 0)),
        copy.deepcopy(trainer.model),
    )
    trainer.loss(batch).backward()
    # In fp64 torch leaves oneDNN out.
    inputs = batch.inputs.double().clone(memory_format=torch.contiguous_format)
    nn.functional.cross_entropy(plain.double()(inputs), batch.labels).backward()
    ours, expected = (
        torch.cat([weight.grad.flatten().double() for weight in one.parameters()])
        for one in (trainer.model, plain)
    )
    assert (ours - expected).norm() < 0.01 * expected.norm(), (model, channels)


if __name__ == "__main__":
    for channels, shape in (1, (12, 32, 32)), (3, (12, 32, 32, 3)):
        images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        labels = np.arange(12) % 2
        np.savez(f"{channels}.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
    for width, channels in itertools.product(WIDTHS, (1, 3)):
        for model in models(width):
            print(model, channels, flush=True)
            check(model, channels, Paths(Path.cwd(), "data", Path("cache").absolute()))
