"""Studies written through the real store, from numbers that a test chooses."""

import io
import json
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from rich.console import Console

from analysis.store import Manifest, ModeEntry, Store, TaskEntry, TrialKey
from analysis.study import Study


class Draft:
    """A study being written. The first mode is the baseline."""

    def __init__(self, folder, name, modes, seeds, tasks, created_at, **fields):
        defaults = {"metric": "accuracy", "direction": "max", "margin": 0.01, "epochs": 10}
        modes = [ModeEntry(name=m, kind="fixed") if isinstance(m, str) else m for m in modes]
        self.folder = folder
        self.manifest = Manifest(
            **{"id": uuid.uuid4().hex, "suite": "suite", "baseline": modes[0].name} | fields,
            name=name,
            created_at=created_at,
            seeds=tuple(range(seeds)),
            tasks=tuple(TaskEntry(**{"name": "task"} | defaults | task) for task in tasks),
            modes=tuple(modes),
        )
        folder.write_manifest(self.manifest)

    def trial(self, mode, seed, score, *, task=None, curve=(), metrics=None, pace=1.0, **row):
        """`curve` holds validation scores, `pace` is seconds per epoch, `row` goes to `trials`."""
        entry = next(one for one in self.manifest.tasks if task in (None, one.name))
        key, cost = TrialKey(entry.name, mode, seed), row.pop("cost_per_epoch", 1)
        epochs = [
            {"epoch": epoch, "val_score": value, "val_loss": 1 - value, "train_loss": 1 / epoch}
            | {"optimizer": ("adam", "lion")[epoch % 2]}
            | {"epoch_equivalents": cost * epoch, "train_seconds": pace * cost * epoch}
            for epoch, value in enumerate(curve, 1)
        ]
        if epochs:
            self.folder.write("epochs", key, epochs)
        if score is not None:
            scores = {("test", entry.metric): score} | (metrics or {})
            rows = [{"split": s, "metric": m, "value": value} for (s, m), value in scores.items()]
            self.folder.write("metrics", key, rows)
        trained = cost * (len(curve) or entry.epochs)
        defaults = {
            "status": "finished",
            "epochs": len(curve),
            "epoch_equivalents": trained,
            "train_seconds": pace * trained,
            "calibration_seconds": 0.01,
            "execution": uuid.uuid4().hex,
            "settings": json.dumps({"mode": row.pop("mode_settings", {})}),
            "versions": '{"torch": "2.9"}',
            "commit": "abc",
            "device": "a processor",
            "threads": 1,
        }
        self.folder.write("trials", key, [defaults | row])

    def mode(self, mode, scores, curves=None, **options):
        """One trial for each of `scores`, from seed 0."""
        for seed, score in enumerate(scores):
            curve = {} if curves is None else {"curve": curves[seed]}
            self.trial(mode, seed, score, **curve, **options)
        return self

    def open(self):
        return Study.open(self.folder)


def _drafter(root):
    made = []

    def draft(modes=("base", "other"), seeds=5, tasks=({},), name=None, folder=None, **fields):
        made.append(name or f"study-{len(made)}")
        created_at = datetime(2030, 1, 1, tzinfo=UTC) + timedelta(days=len(made))
        folder = folder or Store(root).folder(made[-1])
        return Draft(folder, made[-1], modes, seeds, tasks, created_at, **fields)

    return draft


@pytest.fixture
def draft(tmp_path):
    """Starts a study in the store `tmp_path`, each a day after the last."""
    return _drafter(tmp_path)


@pytest.fixture(scope="module")
def shared_draft(tmp_path_factory):
    return _drafter(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="session")
def printed():
    """What a terminal shows; by default, one much wider than 100 columns."""

    def text(renderable, width=200):
        console = Console(file=io.StringIO(), width=width)
        console.print(renderable)
        return console.file.getvalue()

    return text
