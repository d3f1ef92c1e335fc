"""Each measure in one study after another, marked where it moved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from analysis.output.words import finite
from analysis.regression.measures import (
    Measure,
    Measured,
    Pairing,
    gate_target,
    measurements,
    metric_names,
    pairings,
)
from analysis.regression.obstacles import same_tasks
from analysis.stats import ALPHA
from analysis.stats.paired import estimate, holm

_Series = tuple[str, str, Measure]
"""A task, a mode and a measure."""


@dataclass(frozen=True)
class Point:
    """A measure's mean over `n` seeds in one study, with its 95% interval."""

    study: str
    task: str
    mode: str
    measure: Measure
    metric: str
    n: int
    mean: float | None
    ci_low: float | None
    ci_high: float | None
    change: str | None
    """better or worse than in the study `since`, or "unlike" it in task, target or hardware."""
    since: str | None


def trend(studies: Sequence[Measured]) -> Iterator[Point]:
    """A point is set against its series' last marked point, so that slow drift adds up."""
    anchors: dict[_Series, int] = {}
    for index, study in enumerate(studies):
        marks = _marks(study, anchors, studies)
        for name, results in study.tasks.items():
            metrics = metric_names(results.task)
            for measure, values in measurements(results, gate_target(results.task)).items():
                level = estimate(values)
                numbers = np.transpose([level.mean, *level.interval()])
                for row in level.n.nonzero()[0]:
                    key = (name, results.modes[row], measure)
                    since = studies[anchors[key]].study.name if key in anchors else None
                    mean, low, high = map(finite, numbers[row])
                    yield Point(
                        *(study.study.name, *key, metrics[measure], int(level.n[row])),
                        *(mean, low, high, marks.get(key), since),
                    )
                    if key in marks or key not in anchors:
                        anchors[key] = index


def _marks(
    study: Measured, anchors: dict[_Series, int], studies: Sequence[Measured]
) -> dict[_Series, str]:
    pairs: dict[_Series, Pairing] = {}
    for index in set(anchors.values()):
        for task in same_tasks(study.study, studies[index].study):
            retargeted = len({gate_target(s.tasks[task].task) for s in (study, studies[index])}) > 1
            for pair in pairings(study, studies[index], task):
                unlike = {"epochs": retargeted, "seconds": pair.skipped}.get(pair.measure)
                if anchors.get(key := (task, pair.mode, pair.measure)) == index and not unlike:
                    pairs[key] = pair
    unlike_marks = {key: "unlike" for key in anchors if key not in pairs}
    return unlike_marks | _moves(pairs) if pairs else unlike_marks


def _moves(pairs: dict[_Series, Pairing]) -> dict[_Series, str]:
    loss = estimate([pair.losses for pair in pairs.values()])
    loss = loss.rounded_to([pair.step for pair in pairs.values()])
    # All trials of a run share their machine's mood, so small shifts in seconds look certain.
    slack = np.array([pair.margin * (pair.measure == "seconds") for pair in pairs.values()])
    moved = holm(2 * np.minimum(loss.p_above(slack), 1 - loss.p_above(-slack))) < ALPHA
    return {
        key: "worse" if mean > 0 else "better"
        for key, mean, has_moved in zip(pairs, loss.mean, moved, strict=True)
        if has_moved
    }
