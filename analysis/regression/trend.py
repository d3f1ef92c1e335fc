"""Each measure in one study after another, marked where it moved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from analysis.output.words import finite
from analysis.regression.losses import Worsening, worsenings
from analysis.regression.measures import Measure, MeasuredStudy, metric_names
from analysis.regression.obstacles import same_tasks
from analysis.regression.terms import gate_target
from analysis.stats import ALPHA
from analysis.stats.paired import estimate, holm

_SeriesKey = tuple[str, str, Measure]
"""A task, a mode and a measure."""


@dataclass(frozen=True)
class TrendPoint:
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
    """better or worse than in the study `since`, or "unlike" it in task, target or hardware.

    It is "crashed" or "unfinished" where trials failed or did not end. `n` may then be 0.
    """
    since: str | None


def trend(studies: Sequence[MeasuredStudy]) -> Iterator[TrendPoint]:
    """A point is set against its series' last marked point, so that slow drift adds up."""
    anchors: dict[_SeriesKey, int] = {}
    for index, study in enumerate(studies):
        marks = _marks(study, anchors, studies)
        for key, metric, values, fate in _series(study):
            level = estimate(values)
            if not (level.n or (fate and (key in anchors or key[2] == "score"))):
                continue
            since = studies[anchors[key]].study.name if key in anchors else None
            mean, low, high = map(finite, (level.mean, *level.interval()))
            yield TrendPoint(
                *(study.study.name, *key, metric, int(level.n)),
                *(mean, low, high, fate or marks.get(key), since),
            )
            # The survivors of a bad night are nothing to set later nights against.
            if not fate and (key in marks or key not in anchors):
                anchors[key] = index


def _series(study: MeasuredStudy) -> Iterator[tuple[_SeriesKey, str, list[float], str | None]]:
    for task in study.study.manifest.tasks:
        target = gate_target(task)
        for mode, trials in study.by_mode(task.name, target).items():
            statuses = set(trials["status"])
            is_cut_short = "missing" in statuses and not study.study.manifest.imported_from
            fate = "crashed" if "failed" in statuses else "unfinished" if is_cut_short else None
            for measure, metric in metric_names(task, target).items():
                yield (task.name, mode, measure), metric, trials[measure].tolist(), fate


def _marks(
    study: MeasuredStudy, anchors: dict[_SeriesKey, int], studies: Sequence[MeasuredStudy]
) -> dict[_SeriesKey, str]:
    like: dict[_SeriesKey, Worsening] = {}
    for index in set(anchors.values()):
        for task in same_tasks(study.study, studies[index].study):
            retargeted = len({gate_target(s.tasks[task].task) for s in (study, studies[index])}) > 1
            for one in worsenings(study, studies[index], task):
                unlike = {"epochs": retargeted, "seconds": one.skipped}.get(one.measure)
                if anchors.get(key := (task, one.mode, one.measure)) == index and not unlike:
                    like[key] = one
    moved = holm([_p_moved(one) for one in like.values()]) < ALPHA
    return {key: "unlike" for key in anchors if key not in like} | {
        key: "worse" if one.loss.mean > 0 else "better"
        for (key, one), has_moved in zip(like.items(), moved, strict=True)
        if has_moved
    }


def _p_moved(one: Worsening) -> float:
    # All trials of a run share their machine's state, so small shifts in seconds look certain.
    slack = one.margin if one.measure == "seconds" else 0
    return float(2 * np.minimum(one.loss.p_above(slack), 1 - one.loss.p_above(-slack)))
