import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn import metrics as sk

from benchmarks.errors import InputError
from benchmarks.workloads.supervised.data import Batch
from benchmarks.workloads.supervised.objectives import DEFAULTS, objective_for

pytestmark = pytest.mark.filterwarnings("error")


def classified(classes, occurring, rows=300):
    generator = torch.Generator().manual_seed(1)
    labels = torch.randint(occurring, (rows,), generator=generator)
    return torch.randn(rows, classes, generator=generator) + torch.eye(classes)[labels], labels


@pytest.mark.parametrize(("classes", "occurring"), [(5, 5), (2, 2), (6, 4)])
def test_class_metrics_are_scikit_learns(classes, occurring):
    logits, labels = classified(classes, occurring)
    guesses, chances = logits.argmax(1), logits.double().softmax(1)
    expected = {
        "accuracy": sk.accuracy_score(labels, guesses),
        "loss": sk.log_loss(labels, chances, labels=range(classes)),
        "roc_auc": sk.roc_auc_score(np.eye(occurring)[labels], chances[:, :occurring]),
    }
    for name in ("precision", "recall", "f1"):
        for average in ("macro", "weighted"):
            measure = getattr(sk, f"{name}_score")
            expected[f"{name}_{average}"] = measure(
                labels, guesses, average=average, zero_division=0
            )
    assert objective_for("classification").metrics(logits, labels) == pytest.approx(expected)


def test_a_small_split_of_many_classes_is_scored_quietly():
    labels = torch.arange(40)
    assert objective_for("classification").metrics(torch.eye(40), labels)["f1_macro"] == 1


def test_accuracy_is_an_exact_fraction():
    labels = (torch.arange(5000) < 4901).long()
    logits = torch.tensor([[0.0, 1.0]]).expand(5000, 2)
    assert objective_for("classification").score(logits, labels) == 0.9802


def test_one_class_alone_has_no_roc():
    logits, labels = classified(3, 1)
    objective = objective_for("classification")
    assert "roc_auc" not in objective.metrics(logits, labels)
    assert objective.roc(logits, labels) is None


def test_tied_probabilities_count_half_in_the_auc():
    logits = torch.tensor([[0.0, 1], [0, 1], [0, 2], [0, 0]])
    labels = torch.tensor([1, 0, 1, 0])
    # Of the four pairs of a member and a non-member, three are won and one is tied.
    assert objective_for("classification").metrics(logits, labels)["roc_auc"] == 3.5 / 4


def test_the_mean_curve_encloses_the_macro_auc():
    logits, labels = classified(5, 5, rows=2000)
    fpr, tpr = objective_for("classification").roc(logits, labels)
    auc = sk.roc_auc_score(labels, logits.double().softmax(1), multi_class="ovr")
    assert (fpr[0], fpr[-1], tpr[-1]) == (0, 1, 1)
    assert np.trapezoid(tpr, fpr) == pytest.approx(auc, abs=1e-3)


def test_counts_are_scored_with_their_exposure():
    labels, exposure = torch.tensor([0.0, 1.0, 3.0]), torch.tensor([0.5, 1.0, 2.0])
    objective = objective_for("counts")
    output = torch.full((3, 1), math.log(2))
    predictions = objective.predict(output, Batch(output, labels, exposure.log()))
    assert objective.metrics(predictions, labels) == pytest.approx(
        {
            "deviance": sk.mean_poisson_deviance(labels, [1, 2, 4]),
            "calibration": 7 / 4,
            "loss": (7 - math.log(2) - 3 * math.log(4)) / 3,
        }
    )
    assert objective.roc(predictions, labels) is None


def test_a_split_without_claims_has_no_calibration():
    metrics = objective_for("counts").metrics(torch.zeros(2), torch.zeros(2))
    assert metrics == {"loss": 1, "deviance": 2}


def test_regression_trains_in_standard_units_and_reports_in_the_targets():
    objective = objective_for("regression", data=SimpleNamespace(blocks=[], target_scale=10.0))
    output, labels = torch.tensor([1.0, -1.0]).bfloat16(), torch.tensor([1013.0, 994.0])
    predictions = objective.predict(output, Batch(output, labels, torch.tensor(1000.0)))
    assert predictions.tolist() == [1010, 990]
    assert objective.metrics(predictions, labels) == pytest.approx(
        {"rmse": math.sqrt(12.5), "mae": 3.5, "loss": 0.125}
    )


@pytest.mark.parametrize("kind", DEFAULTS)
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_predictions_that_are_not_finite_have_no_score(kind, bad):
    logits, labels = classified(3, 3)
    logits[7, 0] = bad
    predictions = logits if kind == "classification" else logits[:, 0]
    objective = objective_for(kind)
    assert math.isnan(objective.score(predictions, labels))
    assert objective.metrics(predictions, labels) == {}
    assert objective.roc(predictions, labels) is None


def test_the_users_loss_and_score_stand_beside_the_usual_metrics():
    objective = objective_for(
        "regression", lambda p, y: (p - y).sum(), lambda p, y: (p - y).max(), "worst"
    )
    predictions, labels = torch.tensor([1.0, 7.0]), torch.zeros(2)
    assert objective.score(predictions, labels) == 7
    assert objective.metrics(predictions, labels) == {"loss": 8, "worst": 7, "rmse": 5, "mae": 4}


def test_a_loss_or_score_per_example_is_refused():
    objective = objective_for("regression", torch.sub, torch.sub, "gap")
    with pytest.raises(InputError, match="scalar tensor"):
        objective.loss(torch.ones(2), torch.ones(2))
    with pytest.raises(InputError, match="gap must return one number"):
        objective.score(torch.ones(2), torch.ones(2))


@pytest.mark.parametrize(
    ("kind", "output"),
    [
        ("counts", torch.ones(4, 2)),
        ("regression", torch.ones(1, 4)),
        ("classification", torch.ones(4, 1)),
        ("classification", (torch.ones(4, 2),)),
    ],
)
def test_an_output_of_the_wrong_shape_is_refused(kind, output):
    with pytest.raises(InputError, match="the model returned"):
        objective_for(kind).predict(output, Batch(torch.ones(4), torch.ones(4)))
