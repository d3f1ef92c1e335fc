import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks.errors import InputError
from benchmarks.workloads.models import ModelSpec, build_model
from benchmarks.workloads.supervised.data import Batch, Holdout
from benchmarks.workloads.supervised.objectives import objective_for


def whole(feed, split):
    rows = torch.arange(feed.train_size).split(7)
    batches = feed.training(rows, seed=0) if split == "train" else feed.scoring(split)
    parts = zip(*batches, strict=True)
    return Batch(*(None if part[0] is None else torch.cat(part) for part in parts))


@pytest.fixture
def open_data(source, paths):
    def open_data(frame, seed=0, **settings):
        validation = Holdout(seed="trial")
        return source(frame, **settings).open(paths, validation=validation, seed=seed, device="cpu")

    return open_data


@pytest.fixture
def encode(open_data):
    """The inputs of `test` values after fitting on many copies of the `train` values."""

    def encode(train, test):
        rows = [(x, "Train") for x in train * 20] + [(x, "Test") for x in test]
        frame = pd.DataFrame(rows, columns=["x", "set"]).assign(y=1)
        return whole(open_data(frame, split="set"), "test").inputs.tolist()

    return encode


def test_a_level_unseen_in_training_takes_the_spare_input(encode):
    assert encode(["b", "d"], ["d", "c", "b", None]) == [[0, 0, 1], [1, 0, 0], [0, 1, 0], [1, 0, 0]]


def test_a_missing_level_seen_in_training_is_a_level(encode):
    assert encode(["b", None], [None, "b"]) == [[0, 1, 0], [0, 0, 1]]


def test_numbers_interpolate_between_knots_and_stop_at_the_ends(encode):
    assert encode([2, 6], [3, 6, -9, 99]) == [[0.75, 0.25], [0, 1], [1, 0], [0, 1]]


def test_a_missing_number_has_its_own_input_or_else_the_training_median(encode):
    assert encode([2, 6, None], [None, 6]) == [[0, 0, 1], [0, 1, 0]]
    assert encode([2, 6, 6, 6], [None]) == [[0, 1]]


def test_a_feature_that_training_says_nothing_about_is_constant(encode):
    assert encode([5], [1, None]) == encode([None], [1, None]) == [[1], [1]]


def test_splits_partition_the_rows_and_only_validation_follows_the_seed(open_data):
    frame = pd.DataFrame({"x": 1, "y": range(100)})
    one, two = (
        [whole(open_data(frame, seed), s).labels.tolist() for s in ("train", "val", "test")]
        for seed in (1, 2)
    )
    assert [len(rows) for rows in one] == [72, 8, 20]
    assert sorted(one[0] + one[1] + one[2]) == list(range(100))
    assert one[1] != two[1]
    assert one[2] == two[2]


@pytest.mark.parametrize("kind", ["counts", "regression"])
def test_nothing_is_fitted_on_validation_or_test_rows(open_data, kind):
    frame = pd.DataFrame({"x": np.arange(60.0) ** 2, "c": ["m", "p"] * 30, "y": range(60)})
    before = open_data(frame, kind=kind)
    held_out = ~frame.y.isin(whole(before, "train").labels.tolist())
    frame.loc[held_out] = [1e6, "a", 500]
    frame.loc[held_out.idxmax(), "x"] = None
    after = open_data(frame, kind=kind)
    assert all(map(torch.equal, whole(before, "train"), whole(after, "train"), strict=True))
    assert before.target_scale == after.target_scale


def test_the_offset_alone_predicts_the_training_rate_times_exposure(open_data):
    frame = pd.DataFrame({"x": 1, "years": [0.5, 2] * 10, "y": [2, 8] * 10})
    batch = whole(open_data(frame, kind="counts", exposure="years"), "test")
    torch.testing.assert_close(batch.offset.exp(), batch.labels)


def test_counts_that_are_all_zero_are_refused(open_data):
    with pytest.raises(InputError, match="every count in the training rows is 0"):
        open_data(pd.DataFrame({"x": range(9), "y": 0}), kind="counts")


def test_numbered_classes_keep_their_order(open_data):
    frame = pd.DataFrame({"x": 1, "y": np.arange(12).repeat(9)})
    feed = open_data(frame, kind="classification")
    batch = whole(feed, "train")
    assert feed.outputs == 12
    assert batch.labels.tolist() == [y for y in range(12) for _ in range((batch.labels == y).sum())]


@pytest.mark.parametrize(
    ("kind", "model", "metric", "low", "high"),
    [
        ("regression", {"name": "mlp", "widths": [16]}, "rmse", 0, 10_000),
        ("classification", "claims-transformer", "accuracy", 0.9, 1),
        ("counts", "claims-mlp", "deviance", 0, 1.4),
    ],
)
def test_a_model_learns_each_kind_of_table(open_data, paths, kind, model, metric, low, high):
    random = np.random.default_rng(0)
    x, group = random.uniform(-1, 1, 600), random.choice(["a", "b"], 600)
    signal = x + (group == "a") - 0.5
    y = {
        "regression": 500_000 + 100_000 * signal,
        "classification": np.where(signal > 0, "yes", "no"),
        "counts": random.poisson(np.exp(2 + signal)),
    }[kind]
    feed = open_data(pd.DataFrame({"x": x, "group": group, "y": y}), kind=kind)
    torch.manual_seed(0)
    network = build_model(ModelSpec.model_validate(model), feed, paths)
    objective = objective_for(kind, data=feed)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    train, test = whole(feed, "train"), whole(feed, "test")
    for _ in range(80):
        optimizer.zero_grad()
        objective.loss(objective.predict(network(train.inputs), train), train.labels).backward()
        optimizer.step()
    metrics = objective.metrics(objective.predict(network(test.inputs), test), test.labels)
    assert low <= metrics[metric] <= high
