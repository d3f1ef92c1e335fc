"""Any form of batch trains as the user's plain loop would, and its randomness is paired."""

import copy
import itertools
import os
from dataclasses import dataclass
from typing import NamedTuple

import pytest
import torch
from torch import nn
from torch.nn.functional import mse_loss
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import IterableDataset, TensorDataset

from benchmarks import Workload
from benchmarks.errors import InputError
from benchmarks.workloads.batches import Sampling
from tests.benchmarks.workloads.regression import (
    EVERY_KIND,
    SGD,
    Noisy,
    SizedStream,
    Stream,
    X,
    Y,
    loss,
    losses,
    scores,
    splits,
    usual_parts,
)

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
PAIRS = list(zip(X, Y, strict=True))
DICTS = [{"x": x, "y": y, "id": "text"} for x, y in PAIRS]


class Named(NamedTuple):
    x: torch.Tensor
    y: torch.Tensor


@dataclass(slots=True)
class Collated:
    x: torch.Tensor
    y: torch.Tensor


def by_attribute(model, batch):
    return mse_loss(model(batch.x), batch.y)


FORMS = {
    "one tensor": splits(torch.cat([X, Y], 1)) | {"loss": lambda m, b: loss(m, b.split(3, 1))},
    "a TensorDataset": {},
    "tuples": splits(PAIRS),
    "arrays": splits(list(zip(X.numpy(), Y.numpy(), strict=True))),
    "dicts that the loss empties": splits(DICTS)
    | {
        "loss": lambda model, batch: mse_loss(model(batch.pop("x")), batch.pop("y")),
        "metrics": lambda model, batch: {"mean": batch.pop("y").mean()},
    },
    "named tuples": splits([Named(*pair) for pair in PAIRS]) | {"loss": by_attribute},
    "a collate_fn": splits(PAIRS)
    | {
        "collate_fn": lambda pairs: Collated(*map(torch.stack, zip(*pairs, strict=True))),
        "loss": by_attribute,
    },
}


@pytest.mark.quick
@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_batch_trains_as_a_plain_loop_does(task, begin, form):
    strategy = begin(SGD, task("epochs: 1, clip_norm: null", **FORMS[form]))
    model = copy.deepcopy(strategy.trainer.model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for rows in strategy.trainer.sampling.epoch_rows(len(X), 1):
        optimizer.zero_grad()
        mse_loss(model(X[rows]), Y[rows]).backward()
        optimizer.step()
    strategy.advance()
    torch.testing.assert_close(strategy.trainer.model.state_dict(), model.state_dict())
    assert scores(strategy)["loss"] == pytest.approx(mse_loss(model(X), Y).item())


@pytest.mark.quick
@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_batch_reaches_the_device(form):
    workload = Workload(**usual_parts() | FORMS[form])
    batch, _ = next(workload.batches(Sampling(8, 0, True, torch.device("meta")), 0))
    assert workload.loss(workload.build_model().to("meta"), batch).is_meta


@pytest.mark.quick
def test_a_model_with_two_inputs_learns_what_needs_both(task, train):
    parts = splits([((x[:1], x[1:]), x[:1] * x[1:2]) for x in X]) | {
        "model": lambda: nn.Bilinear(1, 2, 1),
        "loss": lambda model, batch: mse_loss(model(*batch[0]), batch[1]),
    }
    assert scores(train(SGD, task("steps: 90, eval_every: 90", **parts)))["loss"] < 1e-3


@pytest.mark.quick
@pytest.mark.parametrize("batches", ["batch_size: 2, accumulate: 3", "batch_size: 6"])
def test_a_weight_makes_the_loss_and_its_gradient_means_over_tokens(task, begin, batches):
    def per_token(model, padded):
        return model(padded[padded > 0].unsqueeze(1)).square().mean()

    sentences = [torch.arange(1.0, length + 1) / 9 for length in (1, 9, 2, 5, 3, 7)]
    parts = splits(sentences) | {
        "collate_fn": pad_sequence,
        "weight": lambda padded: (padded > 0).sum(),
        "model": lambda: nn.Linear(1, 1),
        "loss": per_token,
    }
    strategy = begin(SGD, task(f"epochs: 1, clip_norm: null, {batches}", **parts))
    model = copy.deepcopy(strategy.trainer.model)
    per_token(model, torch.cat(sentences)).backward()
    torch.optim.SGD(model.parameters(), lr=0.1).step()
    strategy.advance()
    assert scores(strategy)["loss"] == pytest.approx(per_token(model, torch.cat(sentences)).item())


@pytest.mark.quick
def test_examples_of_unequal_shapes_train_in_batches_of_one(task, train):
    ragged = splits([(X[:length], Y[:length]) for length in (2, 3, 5)])
    assert losses(train(SGD, task("epochs: 1, batch_size: 1", **ragged)))[0][0] == 3


@pytest.mark.quick
@pytest.mark.parametrize("data", [Noisy(), Stream()], ids=["indexed", "stream"])
def test_random_transforms_are_new_in_each_epoch_and_alike_in_each_mode(task, write, train, data):
    def inputs_under(mode, seed=1):
        seen = []

        def noting(model, batch):
            seen.extend(batch[0][:, 0].tolist() if model.training else [])
            return loss(model, batch)

        train(mode, task("steps: 6, eval_every: 2", train=data, loss=noting), seed=seed)
        return seen

    write(
        """
        import random, numpy, torch

        class Gambler(torch.optim.SGD):
            def step(self):
                torch.rand(3), numpy.random.rand(), random.random()
        """,
        "gambler.py",
    )
    seen = inputs_under(SGD)
    assert len(set(seen)) == 2 * len(X)
    assert inputs_under("{name: x, optimizer: 'gambler.py:Gambler'}") == seen
    assert not set(inputs_under(SGD, seed=2)) & set(seen)
    scouts = "{use: one-shot, args: {candidates: [ror-adam, ror-sgd], round_epochs: 1}}"
    assert inputs_under(scouts) == seen[:16] + seen


@pytest.mark.parametrize("workers", [pytest.param(0, marks=pytest.mark.quick), 2])
@pytest.mark.parametrize(
    ("data", "budget"),
    [
        (Noisy(), "steps: 5, eval_every: 2, accumulate: 2"),
        (Stream(), "steps: 6, eval_every: 4"),
        (SizedStream(), "steps: 6, eval_every: 4"),
        (SizedStream(), "epochs: 2, accumulate: 2"),
    ],
)
def test_neither_a_resume_nor_loader_workers_change_a_number(
    task, train, train_with_resumes, data, budget, workers
):
    parts = splits(data) | {"model": lambda: nn.Sequential(nn.Dropout(0.2), nn.Linear(3, 1))}
    straight = train("adamw", task(budget, **parts))
    resumed = train_with_resumes("adamw", task(budget, **parts, workers=workers))
    assert losses(resumed) == losses(straight)
    assert scores(resumed) == scores(straight)


def test_each_loader_worker_opens_a_file_for_itself(task, train):
    class Lazy(Noisy):
        opened_by = None

        def __getitem__(self, row):
            self.opened_by = self.opened_by or os.getpid()
            assert self.opened_by == os.getpid()
            return PAIRS[row]

    lazy = train(SGD, task("epochs: 1", **splits(Lazy()), workers=1))
    assert losses(lazy) == losses(train(SGD, task("epochs: 1")))


@pytest.mark.quick
@pytest.mark.parametrize("kind", EVERY_KIND)
def test_an_endless_stream_trains_and_resumes_in_every_kind_of_mode(
    task, train, train_with_resumes, kind
):
    class Endless(IterableDataset):
        def __iter__(self):
            return itertools.chain.from_iterable(itertools.repeat(Stream()))

    entry = task("steps: 14, eval_every: 4, accumulate: 2", train=Endless())
    straight = train(EVERY_KIND[kind], entry)
    steps, _, validation = zip(*losses(straight), strict=True)
    assert steps == (4, 8, 12, 14)
    assert validation[-1] < validation[0]
    assert losses(train_with_resumes(EVERY_KIND[kind], entry)) == losses(straight)


@pytest.mark.quick
def test_evaluation_reads_a_stream_one_batch_at_a_time(task, begin):
    read, read_at_each_batch = [], []

    class Watched(IterableDataset):
        def __iter__(self):
            return (read.append(pair) or pair for pair in PAIRS)

    def noting(model, batch):
        read_at_each_batch.append(len(read))
        return loss(model, batch)

    trainer = begin(SGD, task(val=Watched(), loss=noting, eval_batch_size=6)).trainer
    read.clear()
    assert trainer.validate()[0] == pytest.approx(mse_loss(trainer.model(X), Y).item())
    assert read_at_each_batch == [8, 14, 20, 20]  # It looks two examples ahead.


@pytest.mark.quick
@pytest.mark.parametrize(("length", "word"), [(10, "more"), (40, "fewer")])
def test_a_stream_whose_length_is_wrong_fails_in_its_first_epoch(task, train, length, word):
    class Wrong(Stream):
        def __len__(self):
            return length

    with pytest.raises(InputError, match=f"`train` gives {word} examples than its `__len__`"):
        train(SGD, task("epochs: 1", train=Wrong()))


@pytest.mark.quick
def test_the_fingerprint_follows_the_data_and_not_the_generators():
    def fingerprint(data):
        torch.seed()
        return Workload(**usual_parts() | {"train": data}).fingerprint()

    long = torch.arange(100.0)
    edited = long.where(long != 1, 0)
    forms = Noisy(), Stream(), PAIRS, PAIRS[1:], TensorDataset(long), TensorDataset(edited)
    assert list(map(fingerprint, forms)) == list(map(fingerprint, forms))
    assert len(set(map(fingerprint, forms))) == len(forms)


@pytest.mark.quick
def test_a_loss_that_counts_its_calls_is_not_resumed(task, train_with_resumes):
    def build():
        calls = 0

        def annealed(model, batch):
            nonlocal calls
            calls += 1
            return loss(model, batch) * min(1, calls / 100)

        return Workload(**usual_parts() | {"loss": annealed})

    with pytest.raises(ValueError, match="the loss's calls"):
        train_with_resumes(SGD, task(build=build))
