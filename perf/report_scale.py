"""Time a full report on a generated study, and on one with ten times the trials.

    python perf/report_scale.py [--tasks 4] [--modes 5] [--seeds 50] [--epochs 100] [--keep DIR]

Each report runs in a fresh process, so imports count, and writes the PDFs, as `roulette report`
does. Writing the studies takes the longest.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from analysis.store import Manifest, ModeEntry, Store, StudyFolder, TaskEntry, TrialKey

MEMBERS = ("adam", "nadam", "adamw", "ranger", "adan", "lion")
METRICS = (
    *("accuracy", "loss", "roc_auc", "precision_macro", "recall_macro", "f1_macro"),
    *("precision_weighted", "recall_weighted", "f1_weighted"),
)
REPORT = """
import sys
from analysis import load_study
from analysis.report import build_report
from analysis.report.files import write_report
study = load_study(sys.argv[1], sys.argv[2])
write_report(build_report(study), study.folder, pdf=sys.argv[3] == "True")
"""


def generate(store: Path, name: str, tasks: int, modes: int, seeds: int, epochs: int) -> None:
    """Write a study with every folder that a real one has, unless it is there already."""
    folder = Store(store).folder(name)
    if folder.find_manifest():
        return
    task = {"metric": "accuracy", "direction": "max", "margin": 0.01, "targets": (0.65, 0.7, 0.75)}
    manifest = Manifest(
        id=name,
        name=name,
        suite="generated",
        created_at=datetime.now(UTC),
        baseline="mode-1",
        seeds=tuple(range(seeds)),
        tasks=tuple(TaskEntry(name=f"task-{i}", epochs=epochs, **task) for i in range(tasks)),
        modes=tuple(
            ModeEntry(name=f"mode-{i}", kind="fixed" if i else "roulette") for i in range(modes)
        ),
    )
    random = np.random.default_rng(0)
    for key in manifest.trials():
        write_trial(folder, key, epochs, random)
    folder.write_manifest(manifest)


def write_trial(
    folder: StudyFolder, key: TrialKey, epochs: int, random: np.random.Generator
) -> None:
    mode = int(key.mode.removeprefix("mode-"))
    numbers = np.arange(1, epochs + 1)
    scores = (0.78 - 0.01 * (mode % 7)) * (1 - np.exp(-numbers / (8 + mode)))
    scores += random.normal(0, 0.008, epochs)
    members = random.choice(MEMBERS if mode == 0 else ["adamw"], epochs).tolist()
    rows = list(zip(numbers.tolist(), scores.tolist(), members, strict=True))
    pace, now = random.uniform(1, 1.2), datetime.now(UTC)
    folder.write(
        "epochs",
        key,
        (
            {"epoch": epoch, "optimizer": member, "val_score": score, "val_loss": 1 - score}
            | {"train_score": 1.1 * score, "train_loss": 0.9 - score}
            | {"epoch_equivalents": epoch, "train_seconds": pace * epoch}
            | {"step": 100 * epoch, "lr": 1e-3, "ended_at": now}
            for epoch, score, member in rows
        ),
    )
    if mode == 0:
        rewards = ({"kind": "reward", "member": m, "value": random.normal()} for _, _, m in rows)
        folder.write("events", key, rewards)
    grid = np.linspace(0, 1, 101).tolist()
    folder.write(
        "roc", key, ({"split": "test", "fpr": x, "tpr": x ** (1 - scores[-1])} for x in grid)
    )
    folder.write(
        "metrics",
        key,
        (
            {"split": split, "metric": metric, "value": scores[-1] + random.normal(0, 0.002)}
            for split in ("val", "test", "test-last")
            for metric in METRICS
        ),
    )
    totals = {"epochs": epochs, "epoch_equivalents": epochs, "train_seconds": pace * epochs}
    totals |= {"started_at": now, "finished_at": now, "execution": "generated"}
    folder.write("trials", key, [{"status": "finished", "device": "generated", **totals}])


def time_report(store: Path, name: str, *, pdf: bool = False) -> float:
    start, before = time.perf_counter(), os.times()
    subprocess.run([sys.executable, "-c", REPORT, name, str(store), str(pdf)], check=True)
    seconds, after = time.perf_counter() - start, os.times()
    cpu = sum(after[2:4]) - sum(before[2:4])
    print(f"{name}{', with PDFs' * pdf}: {seconds:.1f} s ({cpu:.1f} s of CPU)", flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in {"tasks": 4, "modes": 5, "seeds": 50, "epochs": 100}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--keep", type=Path, help="keep the studies here, and reuse them")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        store, seconds = args.keep or Path(temporary), []
        for seeds in (args.seeds, 10 * args.seeds):
            name = f"{args.tasks} tasks x {args.modes} modes x {seeds} seeds x {args.epochs} epochs"
            generate(store, name, args.tasks, args.modes, seeds, args.epochs)
            seconds.append(time_report(store, name))
            if seeds == args.seeds:
                time_report(store, name, pdf=True)
    print(f"ten times the trials take {seconds[1] / seconds[0]:.1f} times as long")


if __name__ == "__main__":
    main()
