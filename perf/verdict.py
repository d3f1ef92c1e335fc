"""From a question to its tuned verdict: `roulette run` against plain loops on Tune with MLflow.

Both sides compare the same four optimizers on the same data, from the same ranges of learning
rates. Ours takes its default search and sequential seeds, and perf/stock_verdict.py is the other.
The stock side's scores are judged by `roulette import`, off the clock. MNIST needs its data, and so
runs only when it is named.
"""

import argparse
import json
import os
import pydoc_data.topics
import sys
import tempfile
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from ours import started
from stock_models import CONTEXT
from stock_verdict import CANDIDATES
from studies import ROULETTE, call
from timing import HEADING, row

from analysis import load_study
from analysis.study import Study, working_seconds
from benchmarks.runtime import Runtime

TASKS: dict[str, dict[str, Any]] = {
    "ConvNet": {
        "dataset": {"name": "digits"},
        "model": {"name": "convnet", "widths": [32, 64]},
        "validation": {"size": 0.2},
        "batch_size": 64,
        "margin": 0.02,
    },
    # Of digits' 288 validation images, one confident error moves the loss by the whole margin.
    "MNIST": {
        "dataset": {"name": "mnist", "size": 8},
        "model": {"name": "convnet", "widths": [32, 64]},
        "validation": {"size": 5000},
        "batch_size": 64,
        "margin": 0.02,
    },
    "GPT": {
        "dataset": {"text": "text.txt", "val": 8193, "test": 8193},
        "model": {"name": "gpt", "layers": 2, "width": 64, "context": CONTEXT},
        "batch_size": 12,
        "margin": 0.02,
    },
}
MODES = [
    {
        "name": name,
        "optimizer": name,
        "args": args,
        "schedule": "cosine",
        "search": {"lr": {"loguniform": [low, 1000 * low]}},
    }
    for name, args, low in (
        ("adamw", {"weight_decay": 0.01}, 1e-4),
        ("sgd", {"momentum": 0.9}, 1e-3),
        ("lion", {"weight_decay": 0.1}, 1e-5),
        ("soap", {"weight_decay": 0.01}, 1e-4),
    )
]


def export_data(task: dict[str, Any], folder: Path) -> None:
    """Each split as the plain loop takes it: inputs and labels."""
    trainer = started(task, "adamw", folder, Runtime()).trainer
    sampling, sources = trainer.sampling, trainer.workload.splits
    epoch = islice(sources["train"].training(sampling, 0), sources["train"].per_epoch(sampling))
    streams = {"train": epoch} | {one: sources[one].evaluation(sampling) for one in ("val", "test")}
    splits = {}
    for name, stream in streams.items():
        batches = [tuple(batch)[:2] for batch, _ in stream]
        splits[name] = [torch.cat(part).contiguous() for part in zip(*batches, strict=True)]
    torch.save(splits, folder / "data.pt")


def stock_way(task: dict[str, Any], first_seed: int, folder: Path) -> tuple[float, Study]:
    """Its seconds, and its scores as a study."""
    script, name = Path(__file__).with_name("stock_verdict.py").absolute(), f"stock-{first_seed}"
    taken = call([sys.executable, str(script), str(first_seed)], str(folder))
    judge = "import stock.csv --metric test_loss --direction min --baseline adamw"
    options = ["--study", name, "--task", task["name"], "--margin", str(task["margin"])]
    call([*ROULETTE, *judge.split(), *options], str(folder))
    return taken, load_study(name, store=folder / "results")


def print_verdicts(side: str, study: Study) -> None:
    verdicts = sorted(study.report.verdicts, key=lambda one: one.mode)
    shown = (f"{one.mode} {one.verdict} ({one.mean_difference:+.4f})" for one in verdicts)
    print(f"{side}:", ", ".join(shown), flush=True)


def compare(name: str, steps: int, repeats: int, folder: Path) -> None:
    (folder / "text.txt").write_text("".join(pydoc_data.topics.topics.values())[:250_000])
    budget = {"steps": steps, "eval_every": steps // 5, "clip_norm": 1.0, "metric": "loss"}
    task = {"name": name, **TASKS[name], **budget}
    suite = {"name": "ours", "seeds": {"max": 20}, "tasks": [task], "modes": MODES}
    (folder / "suite.json").write_text(json.dumps(suite))
    export_data(task, folder)

    ours = call([*ROULETTE, "run", "suite.json"], str(folder))
    theirs, stock = stock_way(task, 0, folder)

    study = load_study("ours", store=folder / "results")
    runs = pd.read_csv(folder / "stock.csv")
    print(HEADING, row(f"A tuned verdict, {name}, {steps} steps", [(ours, theirs)]), sep="\n")
    print(
        f"Trials: {len(study.search.trials)} + {len(study.trials)} against",
        f"{CANDIDATES * len(MODES)} + {len(runs)}. Training in a paired trial:",
        f"{study.trials.groupby('mode')['train_seconds'].mean().mean():.1f} s against",
        f"{runs['train_seconds'].mean():.1f} s",
    )
    training = sum(working_seconds(part.trials).sum() for part in (study, study.search))
    least = training / (os.cpu_count() or 1)
    print(
        f"Our training steps alone take {least:.0f} s of every core, {least / ours:.0%} of our",
        f"time. With all else free, the ratio would be {theirs / least:.1f}x.",
    )
    print_verdicts("Ours", study)
    print_verdicts("Stock", stock)
    for repeat in range(1, repeats + 1):
        print_verdicts("Stock, on other seeds", stock_way(task, 100 * repeat, folder)[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="|".join(TASKS), default=["ConvNet", "GPT"])
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument(
        "--stock-repeats", type=int, default=0, help="to see how far it agrees with itself"
    )
    options = parser.parse_args()
    for name in options.tasks:
        with tempfile.TemporaryDirectory() as folder:
            compare(name, options.steps, options.stock_repeats, Path(folder))


if __name__ == "__main__":
    main()
