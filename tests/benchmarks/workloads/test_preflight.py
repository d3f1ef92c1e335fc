"""A wrong workload gets its error before any trial."""

import itertools

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, TensorDataset
from torchmetrics import R2Score

from benchmarks import Workload
from benchmarks.errors import InputError
from benchmarks.preflight import preflight
from benchmarks.suite import load_suite
from tests.benchmarks.workloads.regression import Noisy, Stream, X, Y, loss, usual_parts

pytestmark = [
    pytest.mark.quick,
    pytest.mark.filterwarnings("ignore:This process .* multi-threaded"),
]
ONE_MODEL = nn.Linear(3, 1)


class OwnGenerator(Noisy):
    generator = np.random.default_rng(0)

    def __getitem__(self, row):
        return X[row] + self.generator.random(), Y[row]


class Endless(IterableDataset):
    def __iter__(self):
        return itertools.repeat((X[0], Y[0]))


class Empty(IterableDataset):
    def __iter__(self):
        return iter(())


class TupleInTraining(nn.Linear):
    def forward(self, inputs):
        return (super().forward(inputs), None) if self.training else super().forward(inputs)


def halving(model, batch):
    batch[0] /= 2
    return loss(model, batch)


def hits(model, batch):
    return {"hits": 0.5}


@pytest.fixture
def check(task, write, suite_paths):
    def check(recipe="epochs: 1", **parts):
        suite = f"tuning: false\ntasks: [{task(recipe, **parts)}]\nmodes: [adamw, roulette]"
        return preflight(load_suite(write(suite)), suite_paths)["mine"]

    return check


WRONG_PARTS = [
    ({"build": dict}, "returned a dict. Return a benchmarks.Workload"),
    ({"build": lambda: 1 / 0}, r"job:build: ZeroDivisionError.*test_preflight.py, line \d+"),
    ({"build": lambda: Workload(train=X)}, "missing 4 required keyword-only arguments: 'val'"),
    ({"loss": lambda m, b: m(b[0])}, r"`loss` returned shape \(8, 1\). Return a scalar"),
    ({"loss": lambda m, b: loss(m, b).item()}, "`loss` returned a float"),
    ({"loss": lambda m, b: loss(m, b).detach()}, "the loss has no gradient"),
    ({"loss": lambda m, b: loss(ONE_MODEL, b)}, "the loss has no gradient"),
    ({"loss": lambda m, b: m(b[0]).sigmoid().mul_(2).sum()}, "modified by an inplace operation"),
    ({"loss": nn.MSELoss()}, "`loss` must be a function of the model and a batch"),
    ({"loss": halving}, "changes a batch's tensors in place"),
    ({"metrics": {"half": halving}}, "changes a batch's tensors in place"),
    ({"model": ONE_MODEL}, "`model` must build a new model"),
    ({"model": lambda: ONE_MODEL}, "`model` gives the same model each time"),
    ({"model": lambda: None}, "`model` returned a NoneType"),
    ({"model": nn.ReLU}, "no parameters to train"),
    ({"model": lambda: nn.Linear(4, 1)}, "shapes cannot be multiplied"),
    ({"model": lambda: TupleInTraining(3, 1)}, "'tuple' object has no attribute"),
    ({"val": []}, "`val` is empty"),
    ({"test": Empty()}, "`test` is empty"),
    ({"test": None}, "`test` is a NoneType"),
    ({"test": TensorDataset(X)}, "evaluating `test`: IndexError"),
    ({"train": (X, X)}, "`train` is a tuple of arrays"),
    ({"train": "train.csv"}, "`train` is a str"),
    ({"train": DataLoader(Noisy())}, "`train` is a DataLoader. Give its data set"),
    ({"train": iter(Stream())}, "`train` is a generator.*more than once"),
    ({"train": Stream()}, "no length, so it has no epochs. Give the task `steps`"),
    ({"val": Endless()}, "`val` gives over 1,000,000 examples"),
    ({"train": OwnGenerator()}, "its examples differ when they are read again"),
    (
        {"train": OwnGenerator(), "workers": 1, "fingerprint": "v1"},
        "job:build: its examples differ",
    ),
    ({"metrics": lambda m, b: 0.5}, "`metrics` returned a float. Return a dict"),
    ({"metrics": {"each": lambda m, b: m(b[0])}}, "the metric 'each' is not one number"),
    ({"metrics": [hits]}, "give each metric a name"),
    ({"metrics": R2Score()}, "give each metric a name"),
    ({"metrics": {"r2": R2Score()}}, "'r2' needs `predict="),
    (
        {"metrics": {"r2": R2Score()}, "predict": lambda m, b: m(b[0])},
        "`predict` returned a Tensor",
    ),
    ({"directions": {"hits": "up"}}, "the direction of 'hits' is 'max' or 'min'"),
    ({"weight": lambda batch: -1}, "`weight` returned -1"),
    ({"weight": lambda batch: 0}, "`weight` is 0 for every batch"),
    ({"workers": -1}, "`workers` runs from 0 to 256"),
    ({"eval_batch_size": 0}, "`eval_batch_size` is at least 1"),
]


@pytest.mark.parametrize(("parts", "message"), WRONG_PARTS, ids=[row[1] for row in WRONG_PARTS])
def test_a_wrong_part_is_named(check, parts, message):
    with pytest.raises(InputError, match=rf"tasks\[0\].*{message}"):
        check(**parts)


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("metric: hit, direction: max", "unknown metric 'hit'. Did you mean 'hits'"),
        ("metric: hits", "is a higher or a lower 'hits' better"),
        ("direction: max", "the direction of loss is min"),
        ("groups: [{match: encoder}]", "'encoder' matches no parameter.*names begin 0.weight"),
        ("groups: [{match: '0.*'}, {match: '*.bias'}]", "both match 0.bias"),
        ("steps: 5", "`epochs` or as `steps`, not both"),
        ("eval_every: 5", "it goes with `steps`"),
        ("augment: {flip: true}", "takes no `augment`"),
        ("args: {width: 3}", "unexpected keyword argument 'width'"),
    ],
)
def test_a_task_that_does_not_fit_its_workload_is_refused(check, recipe, message):
    with pytest.raises(InputError, match=message):
        check(f"epochs: 1, {recipe}", metrics=hits)


def test_a_split_from_an_unseeded_generator_is_refused(check):
    def build():
        rows = np.random.default_rng().permutation(len(X))
        return Workload(**usual_parts() | {"train": TensorDataset(X[rows], Y[rows])})

    with pytest.raises(InputError, match="its examples differ when it is built again"):
        check(build=build)


def test_a_random_split_is_the_same_in_every_trial(check):
    def build():
        train, val = torch.utils.data.random_split(TensorDataset(X, Y), [15, 5])
        return Workload(**usual_parts() | {"train": train, "val": val})

    assert check(build=build).fingerprint == check(build=build).fingerprint


def test_a_loss_that_needs_a_whole_batch_is_tried_on_one(check):
    assert check(loss=lambda model, batch: model(batch[0]).topk(4, 0).values.sum()).effort > 0
