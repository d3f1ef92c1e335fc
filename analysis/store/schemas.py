"""The columns of each folder of a study. docs/store.md says what each one means."""

from typing import Literal

import pyarrow as pa

Folder = Literal["trials", "epochs", "metrics", "events", "rounds", "roc"]

_TEXT, _COUNT, _NUMBER = pa.string(), pa.int64(), pa.float64()
_TIME = pa.timestamp("ms", tz="UTC")


def _schema(**columns: pa.DataType) -> pa.Schema:
    return pa.schema({"task": _TEXT, "mode": _TEXT, "seed": _COUNT, **columns})


SCHEMAS: dict[Folder, pa.Schema] = {
    "trials": _schema(
        status=_TEXT,  # finished, diverged or failed
        error=_TEXT,
        epochs=_COUNT,  # of the final run
        best_epoch=_COUNT,  # 0 is the untrained model
        epoch_equivalents=_NUMBER,
        train_seconds=_NUMBER,
        wall_seconds=_NUMBER,
        calibration_seconds=_NUMBER,  # a fixed loop, timed in the same worker
        parameters=_COUNT,
        identity=_TEXT,  # the hash of `settings`
        settings=_TEXT,  # JSON: {"task": {...}, "mode": {...}, "data": fingerprint}
        execution=_TEXT,  # unique to this training, so a copied result can be told
        started_at=_TIME,
        finished_at=_TIME,
        versions=_TEXT,  # JSON: {package: version}
        commit=_TEXT,
        device=_TEXT,  # the processor's or GPU's model
        precision=_TEXT,
        threads=_COUNT,
        gpu_share=_NUMBER,  # 0 on a CPU, under 1 where trials share a GPU
        peak_memory_bytes=_COUNT,
        optimizer_state_bytes=_COUNT,
        reused_from=_TEXT,  # the study that trained it, if another did
        revision=_COUNT,  # of the training code's numerics; null for the first
        uncontended_seconds=_NUMBER,  # `train_seconds` minus the time spent waiting for a core
        calibration_step_seconds=_NUMBER,  # a second fixed loop: one tiny training step
        inputs=_TEXT,  # JSON: the files and packages that its plug-ins used
    ),
    "epochs": _schema(
        epoch=_COUNT,
        step=_COUNT,
        optimizer=_TEXT,
        lr=_NUMBER,
        train_loss=_NUMBER,
        train_score=_NUMBER,
        val_loss=_NUMBER,
        val_score=_NUMBER,
        epoch_equivalents=_NUMBER,
        train_seconds=_NUMBER,
        ended_at=_TIME,
    ),
    "metrics": _schema(split=_TEXT, metric=_TEXT, value=_NUMBER),
    "events": _schema(
        epoch=_COUNT,
        step=_COUNT,
        kind=_TEXT,  # switch, reward or replacement
        member=_TEXT,  # the one drawn, rewarded or brought in
        previous=_TEXT,  # the one it follows or evicts
        value=_NUMBER,  # the reward
        reason=_TEXT,
    ),
    # One row per scout.
    "rounds": _schema(
        round=_COUNT,
        candidate=_TEXT,
        scout_score=_NUMBER,  # null if the scout diverged
        winner=pa.bool_(),
        round_score=_NUMBER,  # the winner's, at the end of the round
        kept=pa.bool_(),
    ),
    # The macro-averaged one-vs-rest curve, on a grid that all trials share.
    "roc": _schema(split=_TEXT, fpr=_NUMBER, tpr=_NUMBER),
}
