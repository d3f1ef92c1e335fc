"""Do time and memory grow no faster than the job? Each feature at one size, and at ten times that.

Each row is a whole process, start-up included. Memory is that of its largest process.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tokenizers import ByteLevelBPETokenizer

type Rows = Iterator[tuple[str, list[str]]]
"""A name, and the command to time."""

ROULETTE = [sys.executable, "-m", "ray_jobs"]
RANDOM = np.random.default_rng(0)
LIVE = """
import torch
from benchmarks import Workload

class Noisy(torch.utils.data.Dataset):
    def __init__(self, size):
        self.size = size
    def __len__(self):
        return self.size
    def __getitem__(self, row):
        return torch.randn(768) + row % 10, row % 10

def build(size):
    return Workload(
        train=Noisy(size), val=Noisy(500), test=Noisy(500), model=lambda: torch.nn.Linear(768, 10),
        loss=lambda model, batch: torch.nn.functional.cross_entropy(model(batch[0]), batch[1]),
    )
"""


def write_suite(folder: Path, task: dict[str, Any], mode: Any = "adamw") -> None:
    suite = {"seeds": 1, "tuning": False, "tasks": [task], "modes": [mode]}
    (folder / "suite.json").write_text(json.dumps(suite))


def both_ways(name: str, study: str, **options: str) -> Rows:
    flags = [f"--{option}={value}" for option, value in options.items()]
    yield f"{name}, command", [*ROULETTE, "run", "suite.json", "--no-ray", "--study", study, *flags]
    options["study"] = f"{study}-python"
    call = f"from ray_jobs import run; print(run('suite.json', no_ray=True, **{options}))"
    yield f"{name}, Python", [sys.executable, "-c", call]


def tokenizing(folder: Path, scale: int) -> Rows:
    words = ["".join(RANDOM.choice(list("etaoinshrdlu"), 1 + n % 8)) for n in range(5000)]
    with (folder / "text.txt").open("w") as text:
        for _ in range(360 * scale):
            print(*(words[n] for n in RANDOM.integers(0, len(words), 1000)), file=text)
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(words, vocab_size=2000, show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    dataset = {"text": "text.txt", "tokenizer": "tokenizer.json"}
    write_suite(folder, {"name": "text", "dataset": dataset, "model": {"name": "gpt"}, "steps": 1})
    yield "Tokenizing 2 MB with byte pairs", [*ROULETTE, "data", "suite.json"]


def live_transforms(folder: Path, scale: int) -> Rows:
    (folder / "live.py").write_text(LIVE)
    task = {"name": "live", "workload": "live.py:build", "args": {"size": 20_000 * scale}}
    write_suite(folder, task | {"epochs": 1})
    yield from both_ways("20,000 examples with a live transform", "live")


def grids(folder: Path, scale: int) -> Rows:
    mode = {"use": "adamw", "grid": {"lr": np.geomspace(1e-4, 0.1, 10 * scale).tolist()}}
    write_suite(folder, {"use": "digits", "epochs": 1}, mode)
    yield from both_ways("A grid of 10 cells", "grid")
    yield from both_ways("Reusing its trials", "again", reuse="grid")


def importing(folder: Path, scale: int) -> Rows:
    levels = {"mode": list("abcde"), "seed": range(20 * scale), "epoch": range(1, 51)}
    runs = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame()
    runs["val_loss"], runs["test_loss"] = RANDOM.random((2, len(runs)))
    runs.to_csv(folder / "runs.csv", index=False)
    options = "--study runs --task t --metric test_loss --validation val_loss --direction min"
    options += " --baseline a"
    yield "Importing 100 runs of 50 epochs", [*ROULETTE, "import", "runs.csv", *options.split()]


def measured(command: list[str], folder: Path) -> str:
    began, environment = time.perf_counter(), os.environ | {"ROULETTE_CACHE_DIR": f"{folder}/cache"}
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit((folder / "log").read_text())
    return f"{time.perf_counter() - began:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB"


PARTS = {part.__name__: part for part in (tokenizing, live_transforms, grids, importing)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS), default=list(PARTS))
    parts = parser.parse_args().parts
    print("| work | as named | ten times that |\n| --- | --- | --- |")
    for part in parts:
        cells: dict[str, list[str]] = {}
        for scale in (1, 10):
            with tempfile.TemporaryDirectory() as folder:
                for name, command in PARTS[part](Path(folder), scale):
                    cells.setdefault(name, []).append(measured(command, Path(folder)))
        for name, (small, large) in cells.items():
            print(f"| {name} | {small} | {large} |", flush=True)


if __name__ == "__main__":
    main()
