"""Where a training step's time goes, and how near its products come to the CPU's peak."""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import torch
from epochs import AGAINST_STOCK, TURNS, Bench
from ours import ROULETTE
from timing import seconds
from torch.profiler import profile

from benchmarks.runtime import Runtime
from benchmarks.training.cost import counting_products

KINDS = {
    "products": ("convolution", "::mm", "::addmm"),
    "norms and activations": ("batch_norm", "threshold", "clamp_min", "gelu"),
}
COLUMNS = ("whole step", *KINDS, "optimizer")
_PASSES = 3  # Forward, and backward to the inputs and to the weights.


def peak(dtype: torch.dtype) -> float:
    """Multiplications and additions in a second, in billions, on large matrices."""
    matrix = torch.randn(2048, 2048).to(dtype)
    return 2 * len(matrix) ** 3 / min(seconds(lambda: matrix @ matrix) for _ in range(5)) / 1e9


def main() -> None:
    options = argparse.Namespace(device="cpu", cores=1)
    dtype = torch.bfloat16 if Runtime().fastest_precision() == "bf16" else torch.float32
    print("| ms a step | " + " | ".join(COLUMNS) + " | products, GFLOP/s | ms at the peak |")
    print("| --- " * (len(COLUMNS) + 3) + "|")
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(options, Path(folder))
        for name, work in AGAINST_STOCK["cpu"].items():
            if "precision" in work.changes:
                continue
            strategy, _ = bench.ours(work, ROULETTE)
            trainer, top = strategy.trainer, peak(dtype)
            with counting_products(trainer.model) as counts:
                trainer.loss(next(trainer.workload.batches(trainer.sampling, 0))[0])
            operations = 2 * _PASSES * sum(counts) / 1e9
            for _ in range(TURNS + 1):
                strategy.advance()
            spent: Counter[str] = Counter()
            with profile() as events:
                for _ in range(TURNS):
                    strategy.advance()
            spent["whole step"] = sum(trainer.durations[-TURNS:])
            for event in events.key_averages():
                if event.key == "Optimizer.step#Roulette.step":
                    spent["optimizer"] = event.cpu_time_total / 1e6
                for kind, words in KINDS.items():
                    if any(word in event.key for word in words):
                        spent[kind] += event.self_cpu_time_total / 1e6
            each = {kind: spent[kind] / TURNS / trainer.budget.eval_every for kind in COLUMNS}
            cells = [f"{1e3 * value:.3g}" for value in each.values()]
            cells += [f"{operations / each['products']:.0f} of {top:.0f}"]
            print(f"| {name} | {' | '.join(cells)} | {1e3 * operations / top:.3g} |", flush=True)


if __name__ == "__main__":
    main()
