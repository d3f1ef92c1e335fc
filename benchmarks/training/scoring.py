"""Final scores. The test set is read here alone, after validation has chosen the weights."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from benchmarks.training.courses import Strategy
from benchmarks.training.records import Metric, Outcome, RocPoint, Summary
from benchmarks.training.trainer import Trainer
from benchmarks.workloads.images.data import EXTRA_CORRUPTIONS


def conclude(strategy: Strategy) -> Outcome:
    trainer, scores_test = strategy.trainer, strategy.trial.scores_test
    metrics: list[Metric] = []
    roc: list[RocPoint] = []
    if scores_test and not strategy.diverged:
        trainer.model.load_state_dict(strategy.last_weights())
        metrics += _score_split(trainer, "test", stored_as="test-last")
    trainer.model.load_state_dict(strategy.best.weights)
    metrics += _score_split(trainer, "val")
    if scores_test:
        tests, roc = _score_tests(trainer)
        metrics += tests
    summary = Summary(
        status="diverged" if strategy.diverged else "finished",
        epochs=len(strategy.history.epochs),
        best_epoch=strategy.best.epoch,
        epoch_equivalents=len(trainer.durations),
        train_seconds=trainer.seconds,
        parameters=sum(weight.numel() for weight in trainer.model.parameters()),
    )
    return Outcome(summary, metrics, roc, strategy.best.weights)


def _score_split(trainer: Trainer, split: str, stored_as: str | None = None) -> list[Metric]:
    return _rows(stored_as or split, trainer.objective.metrics(*trainer.predict(split)))


def _score_tests(trainer: Trainer) -> tuple[list[Metric], list[RocPoint]]:
    """Every test split, one at a time, so that memory holds one split's predictions."""
    metrics: list[Metric] = []
    roc: list[RocPoint] = []
    for split in trainer.feed.test_splits:
        predicted = trainer.predict(split)
        metrics += _rows(split, trainer.objective.metrics(*predicted))
        if split == "test" and (curve := trainer.objective.roc(*predicted)):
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
