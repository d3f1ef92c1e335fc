"""Final scores. The test set is read here alone, after validation has chosen the weights."""

import math
from collections.abc import Mapping

from benchmarks.revisions import REVISION
from benchmarks.training.records import Metric, Outcome, RocPoint, TrialSummary
from benchmarks.training.strategies import Strategy


def conclude(strategy: Strategy) -> Outcome:
    trainer, workload = strategy.trainer, strategy.trainer.workload
    scores: dict[str, Mapping[str, float]] = {}
    roc: list[RocPoint] = []
    tests = [name for name in workload.splits if name not in ("train", "val")]
    is_best_last = strategy.best.epoch == len(strategy.history.epochs)
    if strategy.scores_test and not strategy.diverged:
        scores["test-last"] = {}
        if not is_best_last:
            trainer.model.load_state_dict(strategy.last_weights())
            scores["test-last"] = trainer.evaluate("test").compute()
    trainer.model.load_state_dict(strategy.best.weights)
    # One split at a time, so that memory holds one split's predictions.
    for split in ["val", *(tests if strategy.scores_test else ())]:
        evaluation = trainer.evaluate(split)
        scores[split] = evaluation.compute()
        if split == "test" and (curve := evaluation.roc()):
            roc = [RocPoint(split, *map(float, point)) for point in zip(*curve, strict=True)]
    if is_best_last and "test-last" in scores:
        scores["test-last"] = scores["test"]
    metrics = [
        Metric(split, name, value)
        for split, found in (scores | workload.summaries(scores)).items()
        for name, value in found.items()
        if math.isfinite(value)
    ]
    summary = TrialSummary(
        status="diverged" if strategy.diverged else "finished",
        epochs=len(strategy.history.epochs),
        best_epoch=strategy.best.epoch,
        epoch_equivalents=len(trainer.durations),
        train_seconds=trainer.seconds,
        uncontended_seconds=trainer.uncontended_seconds,
        parameters=sum(weight.numel() for weight in trainer.model.parameters()),
        peak_memory_bytes=trainer.memory.peak_bytes,
        optimizer_state_bytes=trainer.memory.optimizer_bytes,
        revision=REVISION,
    )
    return Outcome(summary, metrics, roc, strategy.best.weights)
