"""The one interface between what is trained and the loop that trains it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import chdir
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import nn

from benchmarks.errors import InputError
from benchmarks.workloads.batches import Batches, Sampling, Weighted
from benchmarks.workloads.datasets import Loading, batches_of
from benchmarks.workloads.evaluation import Evaluation, Means, OfBatch, is_stateful, own_copy
from benchmarks.workloads.fingerprint import fingerprint_of
from roulette_core import Direction

MOST_WORKERS = 256
UNPAIRED = (
    "so modes would not see the same batches. Change no stored example in place, and draw only "
    "from the global generators of torch, NumPy or `random`, which are seeded for you"
)


class Workload:
    """Data, a model, a loss and metrics. Only these functions look inside a batch.

    >>> from torch.utils.data import TensorDataset
    >>> data = TensorDataset(torch.ones(8, 3), torch.zeros(8, 1))
    >>> workload = Workload(
    ...     train=data, val=data, test=data,
    ...     model=lambda: nn.Linear(3, 1),
    ...     loss=lambda model, batch: nn.functional.mse_loss(model(batch[0]), batch[1]),
    ... )
    >>> workload.splits["train"].per_epoch(Sampling(4, 0, True, torch.device("cpu")))
    2

    Args:
        train, val, test: torch Datasets, indexed or iterable.
        model: Builds a new model. Its random weights follow from the trial's seed.
        loss: Gives a batch's mean loss, from the model and the batch.
        metrics: A function of the model and a batch that gives a dict of the batch's means, or a
            dict of functions that give one each and of torchmetrics objects. One that is named
            `loss` takes the place of the training loss in every evaluation.
        predict: For torchmetrics objects: gives the predictions and the targets of a batch.
        directions: `max` or `min`, for metrics without a `higher_is_better` attribute.
        collate_fn, workers: As a DataLoader's `collate_fn` and `num_workers`.
        weight: How much a batch counts in a mean, such as its tokens. By default its examples.
        eval_batch_size: By default the task's `batch_size`.
        more_tests: Further test sets, by the name under which their scores are stored.
        fingerprint: Names the data's version, in place of a digest of some of its examples.
    """

    seeds_every_generator = True
    """Whether `random` and NumPy are seeded for each batch, and not only torch."""
    lists_its_metrics = False
    """Whether `directions` names every metric, so that none has to be computed to be found."""
    fits_a_cuda_graph = False
    """Whether a training pass is known to launch the same kernels for every batch of one shape."""
    gave_up_channels_last = False

    def __init__(
        self,
        *,
        train: Any,
        val: Any,
        test: Any,
        model: Callable[[], nn.Module],
        loss: OfBatch,
        metrics: OfBatch | Mapping[str, Any] | None = None,
        predict: OfBatch | None = None,
        directions: Mapping[str, Direction] | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        workers: int = 0,
        weight: Callable[[Any], Any] | None = None,
        eval_batch_size: int | None = None,
        more_tests: Mapping[str, Any] | None = None,
        fingerprint: str | None = None,
    ) -> None:
        if isinstance(model, nn.Module) or not callable(model):
            raise InputError(
                "`model` must build a new model for each trial, as `model=lambda: Net()` does"
            )
        if not callable(loss) or type(loss).__module__ == nn.MSELoss.__module__:
            raise InputError(
                "`loss` must be a function of the model and a batch, such as "
                "`lambda model, batch: criterion(model(batch[0]), batch[1])`"
            )
        if not 0 <= workers <= MOST_WORKERS:
            raise InputError(f"`workers` runs from 0 to {MOST_WORKERS}, not {workers}")
        if eval_batch_size is not None and eval_batch_size < 1:
            raise InputError(f"`eval_batch_size` is at least 1, not {eval_batch_size}")
        if is_stateful(metrics) and isinstance(metrics, nn.ModuleDict):  # A MetricCollection.
            metrics = dict(metrics.items())
        if taken := {"train", "val", "test", "test-last"} & set(more_tests or ()):
            raise InputError(f"`more_tests` cannot have a split named {min(taken)!r}")
        self._data = {"train": train, "val": val, "test": test, **(more_tests or {})}
        self._loading = Loading(collate_fn, weight, workers, eval_batch_size, Path.cwd())
        self._model, self._loss, self._metrics, self._predict = model, loss, metrics, predict
        self._fingerprint = fingerprint
        self.own_loss: Any = loss
        """The user's function. It may count its calls, which no checkpoint would hold."""
        self.directions = _directions(metrics, predict, directions or {})

    @cached_property
    def splits(self) -> dict[str, Batches]:
        """`train`, `val`, `test`, and any further test sets."""
        return {name: batches_of(name, data, self._loading) for name, data in self._data.items()}

    def fingerprint(self) -> str:
        """Changes when the data does, so that results on different data never mix."""
        return self._fingerprint or self._loading.where_it_reads(
            lambda: fingerprint_of(self.splits)
        )

    def check_data(self) -> None:
        """Refuse data that modes could not share, or whose evaluation would never end."""

        def check() -> None:
            if fingerprint_of(self.splits) != fingerprint_of(self.splits):
                raise InputError(f"its examples differ when they are read again, {UNPAIRED}")
            for name in self.splits.keys() - {"train"}:
                self.splits[name].check_end()

        self._loading.where_it_reads(check)

    def build_model(self) -> nn.Module:
        """A new model. Its initial weights come from the global generators."""
        with chdir(self._loading.folder):
            model = self._model()
        if not isinstance(model, nn.Module):
            raise InputError(f"`model` returned a {type(model).__name__}. Return a torch.nn.Module")
        if not any(parameter.requires_grad for parameter in model.parameters()):
            raise InputError("the model has no parameters to train")
        return model

    def batches(self, sampling: Sampling, start: int) -> Iterator[Weighted]:
        """The training batches without end, from number `start` on."""
        return self.splits["train"].training(sampling, start)

    def loss(self, model: nn.Module, batch: Any) -> torch.Tensor:
        loss = self._loss(model, own_copy(batch))
        if isinstance(loss, torch.Tensor) and not loss.ndim:
            return loss
        found = (
            f"shape {tuple(loss.shape)}" if torch.is_tensor(loss) else f"a {type(loss).__name__}"
        )
        raise InputError(f"`loss` returned {found}. Return a scalar tensor: the batch's mean")

    def training_pass(self, model: nn.Module, batch: Any) -> tuple[torch.Tensor, Any]:
        """A batch's loss, and what `training_score` needs of it."""
        return self.loss(model, batch), None

    def training_score(self, metric: str, outputs: Sequence[Any]) -> float:
        """The metric over batches as they were trained on; NaN if that takes another pass."""
        return math.nan

    def evaluation(self, only: str | None = None) -> Evaluation:
        """A new pass over a split. Given `only`, it may leave out all but that and the loss."""
        return Means(self.loss, self._metrics, self._predict, only)

    def summaries(self, scores: Mapping[str, Mapping[str, float]]) -> dict[str, dict[str, float]]:
        """Further scores, by split and metric, that follow from those of the test sets."""
        return {}


def _directions(
    metrics: OfBatch | Mapping[str, Any] | None,
    predict: OfBatch | None,
    stated: Mapping[str, Direction],
) -> dict[str, Direction]:
    if is_stateful(metrics) or not (callable(metrics) or isinstance(metrics, Mapping | None)):
        raise InputError('give each metric a name, as in `metrics={"accuracy": Accuracy(...)}`')
    directions: dict[str, Direction] = {"loss": "min"}
    for name, metric in metrics.items() if isinstance(metrics, Mapping) else ():
        if is_stateful(metric) and predict is None:
            raise InputError(
                f"the metric {name!r} needs `predict=lambda model, batch: (predictions, targets)`"
            )
        if (higher := getattr(metric, "higher_is_better", None)) is not None:
            directions[name] = "max" if higher else "min"
    for name, direction in stated.items():
        if direction not in ("max", "min"):
            raise InputError(f"the direction of {name!r} is 'max' or 'min', not {direction!r}")
    return directions | dict(stated)
