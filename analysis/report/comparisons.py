"""Comparisons of final scores."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from analysis.output.words import decimals_for, finite
from analysis.results import TaskResults
from analysis.stats import Floats
from analysis.stats.paired import holm, mean_present, sign_flip

_LOWER_IS_BETTER = {"loss", "deviance", "rmse", "mae"}
"""For metrics whose direction the manifest does not give."""
_ROUNDING = 1e-7

Pair = tuple[int, int]
"""The index of a mode, and of the mode it is set against."""


@dataclass(frozen=True)
class Comparison:
    """A mode minus its baseline, over the `n` seeds on which both have a score.

    `test` is "sequential" where seeds stopped early. The interval and p-values allow for that;
    means, effect size, wins and losses are only descriptive. It is "welch" without pairs: `n` is
    then the smaller side's, and no seed is won or lost. Only "paired" has a permutation test.
    """

    task: str
    mode: str
    baseline: str
    split: str
    metric: str
    test: Literal["paired", "sequential", "welch"]
    n: int
    mean: float | None
    baseline_mean: float | None
    mean_difference: float | None
    ci_low: float | None
    ci_high: float | None
    p_value: float | None
    p_holm: float | None
    p_permutation: float | None
    effect_size: float | None
    wins: int
    losses: int
    ties: int


def against(results: TaskResults, baseline: str) -> list[Pair]:
    """Every other mode, paired with `baseline`."""
    base = results.modes.index(baseline)
    return [(mode, base) for mode in range(len(results.modes)) if mode != base]


def compare_all(tasks: Sequence[TaskResults], baseline: str) -> tuple[Comparison, ...]:
    """Every task, split, metric and other mode. Each split and metric is one Holm family."""
    comparisons = [
        comparison
        for results in tasks
        for split, metric in dict.fromkeys([("test", results.task.metric), *results.scores])
        for comparison in compare(results, against(results, baseline), split, metric)
    ]
    return corrected(comparisons, [(row.split, row.metric) for row in comparisons])


def compare(
    results: TaskResults, pairs: Sequence[Pair], split: str, metric: str
) -> list[Comparison]:
    """One comparison for each pair, not yet corrected for its family."""
    if not pairs:
        return []
    scores = results.scores.get((split, metric), np.full(results.status.shape, np.nan))
    sampling = results.sampling
    ours, theirs = sampling.compared(*scores[np.transpose(pairs)])
    difference = sampling.difference(ours, theirs)
    permutable = sampling.paired and not sampling.looks
    low, high = difference.interval()
    numbers = {
        "mean": mean_present(ours),
        "baseline_mean": mean_present(theirs),
        "mean_difference": difference.mean,
        "ci_low": low,
        "ci_high": high,
        "p_value": difference.p_value,
        "p_holm": difference.p_value,
        "p_permutation": sign_flip(ours - theirs) if permutable else np.full(len(pairs), np.nan),
        "effect_size": difference.effect_size,
    }
    gains = _merit(results, metric, ours) - _merit(results, metric, theirs)
    wins, losses, ties = (
        (side & sampling.paired).sum(axis=-1) for side in (gains > 0, gains < 0, gains == 0)
    )
    return [
        Comparison(
            task=results.task.name,
            mode=results.modes[mode],
            baseline=results.modes[base],
            split=split,
            metric=metric,
            test="paired" if permutable else "sequential" if sampling.looks else "welch",
            n=int(difference.n[row]),
            **{name: finite(values[row]) for name, values in numbers.items()},
            wins=int(wins[row]),
            losses=int(losses[row]),
            ties=int(ties[row]),
        )
        for row, (mode, base) in enumerate(pairs)
    ]


def corrected[Row: Comparison](
    comparisons: Sequence[Row], families: Sequence[object]
) -> tuple[Row, ...]:
    """`comparisons` with Holm's correction among those whose entry in `families` is the same."""
    members = defaultdict(list)
    for index, family in enumerate(families):
        members[family].append(index)
    p_values = np.array([row.p_value for row in comparisons], dtype=float)
    for indices in members.values():
        p_values[indices] = holm(p_values[indices])
    return tuple(
        replace(row, p_holm=finite(p)) for row, p in zip(comparisons, p_values, strict=True)
    )


def decimals_of(comparisons: Iterable[Comparison]) -> int:
    """The decimals in which to show comparisons of one metric."""
    rows = list(comparisons)
    halves = [((row.ci_high or 0) - (row.ci_low or 0)) / 2 for row in rows]
    spreads = [half for half in halves if half > _ROUNDING]
    return decimals_for([row.baseline_mean for row in rows], spreads)


def _merit(results: TaskResults, metric: str, scores: Floats) -> Floats:
    """`scores` turned so that higher is better."""
    if metric == results.task.metric:
        return results.sign * scores
    if metric == "calibration":
        return -np.abs(scores - 1)
    known = "min" if metric in _LOWER_IS_BETTER else "max"
    return scores if results.task.directions.get(metric, known) == "max" else -scores
