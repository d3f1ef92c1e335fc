"""Inputs with labels as a workload. Images and tables differ only in their data and models."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from benchmarks.paths import Paths
from benchmarks.plugins import is_plugin, load_plugin
from benchmarks.streams import stream_seed
from benchmarks.workloads.batches import Batches, Sampling, Weighted
from benchmarks.workloads.evaluation import Curve, Evaluation
from benchmarks.workloads.factory import Defaults, WorkloadFactory
from benchmarks.workloads.models import build_model
from benchmarks.workloads.supervised.data import Batch, LabelledData
from benchmarks.workloads.supervised.dense import use_onednn
from benchmarks.workloads.supervised.objectives import DEFAULTS, DIRECTIONS, objective_for
from benchmarks.workloads.workload import Workload
from roulette_core import Direction

if TYPE_CHECKING:
    from benchmarks.task import Task

type _Predicted = tuple[torch.Tensor, torch.Tensor]
"""Predictions and their labels."""


class Supervised(Workload):
    # Seeding the others for each step would change the numbers of released plug-in trials.
    seeds_every_generator = False
    lists_its_metrics = True

    def __init__(self, task: Task, data: LabelledData, paths: Paths, device: torch.device) -> None:
        self.task, self.data, self._paths, self._device = task, data, paths, device
        loss, score = (load_plugin(n, paths) if n else None for n in (task.loss, task.score))
        self.objective = objective_for(
            task.factory.dataset.kind, loss, score, task.score and task.metric, data=data
        )
        assert task.model is not None
        self.fits_a_cuda_graph = not (task.loss or is_plugin(task.model.name))
        super().__init__(
            train=_Split(data, "train"),
            val=_Split(data, "val"),
            test=_Split(data, "test"),
            more_tests={name: _Split(data, name) for name in data.test_splits if name != "test"},
            model=self._new_model,
            loss=lambda model, batch: self.training_pass(model, batch)[0],
            directions=task.factory.directions,
        )
        self.own_loss = loss

    def fingerprint(self) -> str:
        return self.task.prepare(self._paths)

    def predict(self, model: nn.Module, batch: Batch) -> torch.Tensor:
        return self.objective.predict(model(self._laid_out(batch.inputs)), batch)

    def training_pass(self, model: nn.Module, batch: Batch) -> tuple[torch.Tensor, _Predicted]:
        predictions = self.predict(model, batch)
        # Autocast already keeps the built-in losses in fp32.
        is_exposed = self.objective.own_loss and self.task.precision != "fp32"
        with torch.autocast(self._device.type, enabled=False) if is_exposed else nullcontext():
            loss = self.objective.loss(predictions, batch.labels)
        # A CUDA graph's next replay overwrites its output.
        kept = predictions.detach().clone() if self.task.compile else predictions.detach()
        return loss, (kept, batch.labels)

    def training_score(self, metric: str, outputs: Sequence[_Predicted]) -> float:
        return self.objective.value_of(metric, *_joined(outputs))

    def evaluation(self, only: str | None = None) -> Evaluation:
        return _Predictions(self, only)

    def _new_model(self) -> nn.Module:
        task = self.task
        assert task.model is not None
        model = build_model(task.model, self.data, self._paths)
        if task.precision == "fp32" and self._device.type == "cpu" and not task.compile:
            use_onednn(model)
        return model

    def _laid_out(self, inputs: torch.Tensor) -> torch.Tensor:
        return inputs if self.task.wants_channels_last else inputs.contiguous()


class SupervisedFactory(WorkloadFactory):
    @property
    def defaults(self) -> Defaults:
        return DEFAULTS[self.dataset.kind]

    @property
    def directions(self) -> dict[str, Direction]:
        return DIRECTIONS[self.dataset.kind]

    @abstractmethod
    def open(self, paths: Paths, seed: int, device: torch.device) -> Supervised: ...


class _Split(Batches):
    def __init__(self, data: LabelledData, name: str) -> None:
        self._data, self._name = data, name

    def per_epoch(self, sampling: Sampling) -> int:
        return sampling.batches_per_epoch(self._data.train_size)

    def training(self, sampling: Sampling, start: int) -> Iterator[Weighted]:
        before, skipped = divmod(start, self.per_epoch(sampling))
        epochs = (
            self._data.training(
                sampling.epoch_rows(self._data.train_size, epoch),
                stream_seed(sampling.seed, "augmentation", epoch),
            )
            for epoch in itertools.count(before + 1)
        )
        batches = itertools.islice(itertools.chain.from_iterable(epochs), skipped, None)
        return ((batch, batch.labels.shape[0]) for batch in batches)

    def evaluation(self, sampling: Sampling) -> Iterator[Weighted]:
        return ((batch, len(batch.labels)) for batch in self._data.scoring(self._name))


class _Predictions(Evaluation):
    """Keeps a split's predictions, since a ROC curve or a user's score takes all at once."""

    def __init__(self, workload: Supervised, only: str | None) -> None:
        self._workload, self._only = workload, only
        self._batches: list[_Predicted] = []

    def update(self, model: nn.Module, batch: Any, weight: float) -> None:
        self._batches.append((self._workload.predict(model, batch), batch.labels))

    def compute(self) -> dict[str, float]:
        objective, whole = self._workload.objective, _joined(self._batches)
        if self._only is None:
            return objective.metrics(*whole)
        return {name: objective.value_of(name, *whole) for name in ("loss", self._only)}

    def roc(self) -> Curve | None:
        return self._workload.objective.roc(*_joined(self._batches))


def _joined(batches: Sequence[_Predicted]) -> _Predicted:
    predictions, labels = map(torch.cat, zip(*batches, strict=True))
    return predictions, labels
