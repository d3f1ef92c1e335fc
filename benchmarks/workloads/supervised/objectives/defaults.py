"""What a verdict rests on when the task does not say, and which way each metric points."""

from benchmarks.workloads.factory import Defaults
from benchmarks.workloads.supervised.data import Kind
from roulette_core import Direction

DEFAULTS: dict[Kind, Defaults] = {
    "classification": Defaults("accuracy", 0.01, relative=False),
    "counts": Defaults("deviance", 0.002, relative=True),
    "regression": Defaults("rmse", 0.01, relative=True),
}
_AVERAGED = [f"{n}_{a}" for n in ("precision", "recall", "f1") for a in ("macro", "weighted")]
_OF_CLASSES: dict[str, Direction] = dict.fromkeys(["accuracy", "roc_auc", *_AVERAGED], "max")
DIRECTIONS: dict[Kind, dict[str, Direction]] = {
    "classification": {"loss": "min", **_OF_CLASSES},
    "counts": {"loss": "min", "deviance": "min"},
    "regression": {"loss": "min", "rmse": "min", "mae": "min"},
}
