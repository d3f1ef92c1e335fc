"""When one score is better than another."""

import math
from typing import Literal

Direction = Literal["max", "min"]

# Scores often pass through float32, which blurs each by up to one part in 2**24.
_ROUNDING = 2.0**-22


def gain(score: float, reference: float, direction: Direction) -> float:
    """How much better `score` is than `reference`; negative if it is worse."""
    return {"max": 1, "min": -1}[direction] * (score - reference)


def improves(score: float, best: float, *, direction: Direction, min_delta: float = 0.0) -> bool:
    """Whether `score` is finite and beats `best` by more than `min_delta`, rounding aside.

    >>> improves(4902 / 5000, 4901 / 5000, direction="max", min_delta=0.0002)
    False
    >>> improves(4903 / 5000, 4901 / 5000, direction="max", min_delta=0.0002)
    True
    """
    blur = _ROUNDING * (abs(score) + min_delta)
    return math.isfinite(score) and bool(gain(score, best, direction) > min_delta + blur)
