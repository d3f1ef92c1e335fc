"""What a verdict rests on when the task does not say."""

from typing import Literal, NamedTuple

from benchmarks.workloads.supervised.data import Kind


class Defaults(NamedTuple):
    metric: str
    direction: Literal["max", "min"]
    margin: float
    relative: bool
    """Whether the margin is a fraction of the reference's score."""


DEFAULTS: dict[Kind, Defaults] = {
    "classification": Defaults("accuracy", "max", 0.01, relative=False),
    "counts": Defaults("deviance", "min", 0.002, relative=True),
    "regression": Defaults("rmse", "min", 0.01, relative=True),
}
