"""Language work on one core: a GPT against a nanoGPT-style loop, fine-tuning against Trainer.

Both sides train the same model on the same generated text, and evaluation is left out of both.
The fine-tuning rows download sentence-transformers/all-MiniLM-L6-v2.
"""

import argparse
import csv
import math
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stock_models import CONTEXT, StockGpt
from timing import HEADING, row, seconds
from torch import nn
from torch.nn import functional

from benchmarks.mode import Mode
from benchmarks.paths import Paths
from benchmarks.runtime import Runtime
from benchmarks.suite import load_suite
from benchmarks.suite.expansion import expand
from benchmarks.task import Task
from benchmarks.training import start
from benchmarks.trial import Trial

EXAMPLES = Path(__file__).parents[1] / "docs/examples"
CHECKPOINT = "sentence-transformers/all-MiniLM-L6-v2"
STEPS = 20
"""In one timing."""
SYMBOLS, WINDOWS = 65, 12

type Timing = Callable[[], float]


def stock_gpt(file: Path, *, tuned: bool) -> Timing:
    """On a CPU nanoGPT runs in fp32 with plain AdamW. `tuned` is its GPU path: bf16 and fused."""
    model = StockGpt(SYMBOLS)
    groups = [
        {"params": [w for w in model.parameters() if w.ndim == ndim], "weight_decay": decay}
        for ndim, decay in ((2, 0.1), (1, 0))
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=tuned or None)

    def steps() -> None:
        for step in range(STEPS):
            for group in optimizer.param_groups:
                group["lr"] = 1e-3 * math.cos(step / STEPS)
            text = np.memmap(file, np.uint8, "r")
            starts = torch.randint(len(text) - CONTEXT, (WINDOWS,)).tolist()
            rows = np.stack([text[at : at + CONTEXT + 1] for at in starts]) - ord("0")
            windows = torch.from_numpy(rows).long()
            with torch.autocast("cpu", torch.bfloat16, enabled=tuned):
                logits = model(windows[:, :-1])
                loss = functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()

    return lambda: seconds(steps)


def stock_trainer(rows: list[tuple[str, int]], folder: Path) -> Timing:
    """At its defaults, but for the example's batch size and with nothing saved or printed."""
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained(CHECKPOINT)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        CHECKPOINT, num_labels=len({label for _, label in rows})
    )
    arguments = transformers.TrainingArguments(
        str(folder),
        per_device_train_batch_size=32,
        num_train_epochs=1,
        save_strategy="no",
        disable_tqdm=True,
        use_cpu=True,
    )
    examples = [{**tokenizer(text), "labels": label} for text, label in rows]
    trainer = transformers.Trainer(
        model, arguments, train_dataset=examples, processing_class=tokenizer
    )
    trainer.remove_callback(transformers.PrinterCallback)
    return lambda: trainer.train().metrics["train_runtime"]


def ours(task: Task, mode: Mode, paths: Paths, precision: str) -> Timing:
    task = task.model_copy(update={"precision": precision})
    strategy = start(Trial(task, mode, 0, task.prepare(paths)), paths, Runtime())

    def interval() -> float:
        Runtime().configure(precision)
        strategy.advance()
        assert not strategy.diverged
        torch.set_flush_denormal(False)
        return strategy.trainer.durations[-1]

    return interval


def gpt_sides(folder: Path, precision: str, *, tuned: bool = False) -> tuple[Timing, Timing]:
    file = folder / "text.txt"
    (ord("0") + np.random.default_rng(0).integers(0, SYMBOLS, 10**6, np.uint8)).tofile(file)
    dataset = {"name": None, "text": str(file), "eval_tokens": CONTEXT}
    changes = {"use": "shakespeare", "dataset": dataset, "eval_every": STEPS}
    task = Task.model_validate(expand("tasks", changes))
    mode = load_suite(str(EXAMPLES / "nanogpt.yaml")).suite.modes[0]
    paths = Paths(folder, str(folder), folder / "cache")
    return ours(task, mode, paths, precision), stock_gpt(file, tuned=tuned)


def finetuning_sides(folder: Path, precision: str) -> tuple[Timing, Timing]:
    random, file = np.random.default_rng(0), folder / "texts.csv"
    words = ["my", "card", "has", "not", "arrived", "why", "is", "there", "a", "fee"]
    # As in Banking77, most texts have about a dozen tokens and a few have four times that.
    lengths = random.lognormal(2.5, 0.5, 32 * STEPS).astype(int) + 1
    rows = [(" ".join(random.choice(words, size)), n % 77) for n, size in enumerate(lengths)]
    with file.open("w", newline="") as table:
        csv.writer(table).writerows([("text", "label"), *rows])
    suite = load_suite(str(EXAMPLES / "finetune/suite.yaml")).suite
    args = {"train": str(file), "test": str(file), "validation": 0}
    task = suite.tasks[0].model_copy(update={"args": args, "epochs": 100})
    paths = Paths(EXAMPLES / "finetune", str(folder), folder / "cache")
    return ours(task, suite.modes[0], paths, precision), stock_trainer(rows, folder)


def pairs(sides: tuple[Timing, Timing], repeats: int) -> Iterator[tuple[float, float]]:
    for repeat in range(repeats + 1):
        mine, theirs = (side() / STEPS for side in sides)
        if repeat:
            yield mine, theirs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="run the rows whose name holds this")
    options, usual = parser.parse_args(), Runtime().fastest_precision()
    rows: dict[str, Callable[[Path], Any]] = {
        f"shakespeare step in {usual}, against nanoGPT's loop": partial(gpt_sides, precision=usual),
        f"fine-tuning step in {usual}, against Trainer": partial(finetuning_sides, precision=usual),
    }
    if usual == "bf16":
        rows["shakespeare step, both in fp32"] = partial(gpt_sides, precision="fp32")
        rows["fine-tuning step, both in fp32"] = partial(finetuning_sides, precision="fp32")
        both = partial(gpt_sides, precision=usual, tuned=True)
        rows["shakespeare step, both in bf16 with fused AdamW"] = both
    print(HEADING)
    with tempfile.TemporaryDirectory() as folder:
        for name, sides in rows.items():
            if options.only in name:
                print(row(name, list(pairs(sides(Path(folder)), options.repeats))), flush=True)


if __name__ == "__main__":
    main()
