"""Cross-entropy, accuracy, and scikit-learn's metrics, which are imported on use."""

from collections.abc import Iterator
from itertools import starmap

import numpy as np
import torch
from torch.nn import functional

from benchmarks.errors import InputError
from benchmarks.workloads.evaluation import Curve
from benchmarks.workloads.supervised.objectives.objective import Objective

# Squares, because a good classifier's curve does all its rising near zero.
_FALSE_POSITIVE_RATES = np.linspace(0, 1, 101) ** 2


class Classification(Objective):
    def _shaped(self, output: torch.Tensor, rows: int) -> torch.Tensor:
        if output.ndim != 2 or len(output) != rows or output.shape[1] < 2:
            raise InputError(
                f"the model returned shape {tuple(output.shape)} for {rows} examples. "
                f"Return one logit per class: ({rows}, outputs)"
            )
        return output

    def _loss(self, predictions: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return functional.cross_entropy(predictions, labels)

    def _score(self, predictions: torch.Tensor, labels: torch.Tensor) -> float:
        return int((predictions.argmax(1) == labels).sum()) / len(labels)

    def _metrics(self, predictions: torch.Tensor, labels: torch.Tensor) -> dict[str, float]:
        metrics = {"accuracy": self._score(predictions, labels)}
        if areas := list(starmap(_area_under_roc, _one_against_rest(predictions, labels))):
            metrics["roc_auc"] = float(np.mean(areas))
        return metrics | _averages(predictions.argmax(1), labels)

    def _roc(self, predictions: torch.Tensor, labels: torch.Tensor) -> Curve | None:
        from sklearn.metrics import roc_curve

        curves = (roc_curve(*pair)[:2] for pair in _one_against_rest(predictions, labels))
        rates = [np.interp(_FALSE_POSITIVE_RATES, *curve) for curve in curves]
        return (_FALSE_POSITIVE_RATES.copy(), np.mean(rates, axis=0)) if rates else None


def _one_against_rest(
    logits: torch.Tensor, labels: torch.Tensor
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Membership and probability, for each class with both members and non-members in the split."""
    truth = labels.cpu().numpy()
    if len(present := np.unique(truth)) > 1:
        probabilities = logits.cpu().double().softmax(1).numpy()
        yield from ((truth == label, probabilities[:, label]) for label in present)


def _area_under_roc(is_member: np.ndarray, probabilities: np.ndarray) -> float:
    """Mann and Whitney's U over its largest value. Drawing the curve costs several times more."""
    from scipy.stats import rankdata

    members = int(is_member.sum())
    wins = rankdata(probabilities)[is_member].sum() - members * (members + 1) / 2
    return wins / (members * (len(is_member) - members))


def _averages(guesses: torch.Tensor, labels: torch.Tensor) -> dict[str, float]:
    """Precision, recall and F1, over the classes that occur or are guessed."""
    from sklearn.metrics import precision_recall_fscore_support

    # Distinct pairs with their counts give the same result from far fewer rows.
    classes = int(max(guesses.max(), labels.max())) + 1
    pairs, counts = np.unique((labels * classes + guesses).cpu().numpy(), return_counts=True)
    *per_class, support = precision_recall_fscore_support(
        *np.divmod(pairs, classes), average=None, sample_weight=counts, zero_division=0
    )
    return {
        f"{name}_{average}": float(np.average(values, weights=weights))
        for name, values in zip(("precision", "recall", "f1"), per_class, strict=True)
        for average, weights in (("macro", None), ("weighted", support))
    }
