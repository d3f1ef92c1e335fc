import pytest
import torch
from sklearn.metrics import mean_absolute_error, r2_score
from torch.nn.functional import l1_loss
from torch.utils.data import TensorDataset
from torchmetrics import MeanAbsoluteError, MetricCollection, R2Score
from torchmetrics.text import WordErrorRate

from benchmarks.preflight import preflight
from benchmarks.suite import load_suite
from tests.benchmarks.workloads.regression import SGD, X, Y, loss, losses, scores

pytestmark = pytest.mark.quick


def error(model, batch):
    return l1_loss(model(batch[0]), batch[1])


def predict(model, batch):
    return model(batch[0]), batch[1]


@pytest.mark.parametrize(
    "metrics",
    [
        lambda model, batch: {"error": error(model, batch).item()},
        {"error": error},
        {"error": MeanAbsoluteError()},
        MetricCollection({"error": MeanAbsoluteError()}),
    ],
    ids=["a function", "functions by name", "torchmetrics", "a collection"],
)
def test_a_metric_is_that_of_the_whole_split_though_batches_are_unequal(task, train, metrics):
    parts = {"metrics": metrics, "predict": predict, "more_tests": {"far": TensorDataset(-X, Y)}}
    strategy = train(SGD, task("epochs: 2, metric: error, direction: min", **parts))
    for split, inputs in ("far", -X), ("test", X):
        found = scores(strategy, split)["error"]
        expected = mean_absolute_error(Y, strategy.trainer.model(inputs).detach())
        assert found == pytest.approx(expected)
    assert strategy.best.score == found


def test_a_metric_that_is_no_mean_is_counted_over_the_split(task, train):
    strategy = train(SGD, task(metrics={"r2": R2Score()}, predict=predict))
    found = scores(strategy)["r2"]
    assert found == pytest.approx(r2_score(Y, strategy.trainer.model(X).detach()), rel=1e-5)


def test_predictions_need_not_be_tensors(task, train):
    parts = {"metrics": {"wer": WordErrorRate()}, "predict": lambda *_: (["a b c d"], ["a b c e"])}
    assert scores(train(SGD, task(**parts)))["wer"] == 0.25


@pytest.mark.parametrize(
    ("parts", "direction"),
    [
        ({"metrics": {"mine": R2Score()}, "predict": predict}, "max"),
        ({"metrics": {"mine": MeanAbsoluteError()}, "predict": predict}, "min"),
        ({"metrics": {"mine": error}, "directions": {"mine": "max"}}, "max"),
    ],
)
def test_a_metric_declares_its_direction(task, write, suite_paths, parts, direction):
    file = load_suite(write(f"tasks: [{task('epochs: 1, metric: mine', **parts)}]\nmodes: [sgd]"))
    assert preflight(file, suite_paths)["mine"].task.better == direction


@pytest.mark.parametrize(("direction", "epoch"), [("min", 3), ("max", 1)])
def test_the_direction_chooses_the_weights(task, train, direction, epoch):
    entry = task(f"epochs: 3, metric: error, direction: {direction}", metrics={"error": error})
    assert train(SGD, entry).best.epoch == epoch


@pytest.mark.parametrize("metrics", [{"loss": error}, lambda *both: {"loss": error(*both)}])
def test_a_metric_named_loss_is_the_loss_of_every_evaluation(task, train, metrics):
    strategy = train(SGD, task(metrics=metrics))
    expected = l1_loss(strategy.trainer.model(X), Y).item()
    assert [losses(strategy)[-1][2], scores(strategy)["loss"]] == pytest.approx([expected] * 2)


def test_a_batch_that_weighs_nothing_does_not_make_the_mean_nan(task, begin):
    def masked(model, batch):
        return loss(model, [part[batch[2]] for part in batch])

    val = TensorDataset(X, Y, torch.arange(len(X)) >= 8)
    parts = {"train": val, "val": val, "test": val, "weight": lambda batch: batch[2].sum()}
    trainer = begin(SGD, task(**parts, loss=masked)).trainer
    assert trainer.validate()[0] == pytest.approx(loss(trainer.model, (X[8:], Y[8:])).item())
