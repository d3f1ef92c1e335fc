"""The default search for a learning rate: from a logarithmic grid, widen and then refine."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from benchmarks.search import USUAL_TRIALS

MOST_TRIALS = 14


class Standing(NamedTuple):
    """How one setting did on validation. Of two, the greater is the better."""

    soundness: int
    """Minus the number of its trials that diverged or crashed."""
    score: float
    """With its sign turned where lower is better."""
    fit: float
    """Minus its lowest loss, which still moves where the score is flat."""


def best_lr(standings: Mapping[float, Standing]) -> float:
    """A full tie goes to the larger, as neither has learned. If all diverge, the smallest wins."""
    sound = [lr for lr, standing in standings.items() if standing.soundness == 0]
    return max(sound, key=lambda lr: (standings[lr], lr), default=min(standings))


def next_lrs(standings: Mapping[float, Standing], stride: float) -> list[float]:
    """What to try next, or nothing at the end. `stride` is the ratio between grid points."""
    lrs, best = sorted(standings), best_lr(standings)
    left = USUAL_TRIALS - len(lrs)
    if len(lrs) >= MOST_TRIALS:
        return []
    # Far from the best learning rate the score is chance, and only the loss shows the way.
    by_loss = best_lr({lr: one._replace(score=0) for lr, one in standings.items()})
    beyond = {lrs[0]: lrs[0] / stride, lrs[-1]: lrs[-1] * stride}
    if edges := [lr for lr in (best, by_loss) if lr in beyond]:
        return [beyond[edges[0]]]
    at = lrs.index(best)
    sides = sorted([lrs[at - 1], lrs[at + 1]], key=standings.__getitem__, reverse=True)
    is_coarse = all(abs(math.log(side / best, stride)) > 0.9 for side in sides)
    if left <= 0 and is_coarse:
        left = MOST_TRIALS - len(lrs)
    return [math.sqrt(side * best) for side in sides[: max(left, 0)]]
