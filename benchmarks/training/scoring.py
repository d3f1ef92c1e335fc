"""Final scores. The test set is read here alone, after validation has chosen the weights."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from benchmarks.data.images import EXTRA_CORRUPTIONS
from benchmarks.training.courses import Course
from benchmarks.training.learner import Learner
from benchmarks.training.records import Metric, Outcome, RocPoint, Summary


def conclude(course: Course) -> Outcome:
    learner, scores_test = course.learner, course.trial.scores_test
    metrics: list[Metric] = []
    roc: list[RocPoint] = []
    if scores_test and not course.diverged:
        learner.model.load_state_dict(course.last_weights())
        metrics += _score_split(learner, "test", stored_as="test-last")
    learner.model.load_state_dict(course.best.weights)
    metrics += _score_split(learner, "val")
    if scores_test:
        tests, roc = _score_tests(learner)
        metrics += tests
    summary = Summary(
        status="diverged" if course.diverged else "finished",
        epochs=len(course.history.epochs),
        best_epoch=course.best.epoch,
        epoch_equivalents=len(learner.durations),
        train_seconds=learner.seconds,
        parameters=sum(weight.numel() for weight in learner.model.parameters()),
    )
    return Outcome(summary, metrics, roc, course.best.weights)


def _score_split(learner: Learner, split: str, stored_as: str | None = None) -> list[Metric]:
    return _rows(stored_as or split, learner.objective.metrics(*learner.predict(split)))


def _score_tests(learner: Learner) -> tuple[list[Metric], list[RocPoint]]:
    """Every test split, one at a time, so that memory holds one split's predictions."""
    metrics: list[Metric] = []
    roc: list[RocPoint] = []
    for split in learner.feed.test_splits:
        predicted = learner.predict(split)
        metrics += _rows(split, learner.objective.metrics(*predicted))
        if split == "test" and (curve := learner.objective.roc(*predicted)):
            roc = [RocPoint(split, *map(float, point)) for point in zip(*curve, strict=True)]
    return metrics + list(_corruption_means(metrics)), roc


def _rows(split: str, scores: Mapping[str, float]) -> list[Metric]:
    return [Metric(split, name, value) for name, value in scores.items()]


def _corruption_means(metrics: Iterable[Metric]) -> Iterator[Metric]:
    """`test-c/fog` is the mean over severities, and `test-c` over the standard 15 corruptions."""
    groups: dict[tuple[str, str], list[float]] = defaultdict(list)
    for row in metrics:
        if row.split.count("/") == 2:
            family, corruption, _ = row.split.split("/")
            groups[f"{family}/{corruption}", row.metric].append(row.value)
            if corruption not in EXTRA_CORRUPTIONS:
                groups[family, row.metric].append(row.value)
    for (split, metric), values in groups.items():
        yield Metric(split, metric, statistics.fmean(values))
