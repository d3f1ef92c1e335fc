"""The regression check on real training: how each kind of rerun of one study comes out.

With `--load 2`, two processes spin from the end of the reference's training onwards.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from analysis.regression import check
from analysis.study import Study
from benchmarks.plugins.importing import fresh_imports
from ray_jobs.study.driver import Request, run_study

SUITE = """
tuning: false
tasks: [{use: digits, epochs: 10, model: 'mine.py:model', gate_target: 0.9}]
modes:
  - {use: roulette, args: {warmup_epochs: 2}}
  - {name: mine, optimizer: 'mine.py:Optimizer'}
"""
PLUGINS = """
import time, torch
from torch import nn

def model(shape, outputs):
    network = nn.Sequential(nn.Flatten(), nn.Linear(64, 64), nn.GELU(), nn.Linear(64, outputs))
    noise = torch.Generator().manual_seed({run})
    for weight in network.parameters():
        weight.data *= 1 + {perturbation} * torch.randn(weight.shape, generator=noise)
    return network

class Optimizer(torch.optim.AdamW):
    def __init__(self, params):
        super().__init__(params, lr={rate})

    def zero_grad(self):
        self.began = time.thread_time()
        super().zero_grad()

    def step(self):
        super().step()
        # To be slow, it spins for as long again as the passes and the update took.
        until = 2 * time.thread_time() - self.began
        while {slow} and time.thread_time() < until:
            pass
"""
SOUND = {"perturbation": 0, "rate": 0.01, "slow": False}
CASES = {
    "a plug-in twice as slow": (3, {"slow": True}),
    "unchanged": (20, {}),
    "a plug-in's rate a hundred times too small": (1, {"rate": 1e-4}),
    "initial weights perturbed by 1%": (5, {"perturbation": 0.01}),
}


def train(folder: Path, study: str, changes: dict[str, object], number: int = 0) -> Study:
    run = number if "perturbation" in changes else 0
    (folder / "mine.py").write_text(PLUGINS.format(**SOUND | changes, run=run))
    request = Request.of(folder / "suite.yaml", store=folder / "store", study=study, use_ray=False)
    with fresh_imports(folder):
        return run_study(request, lambda _: Study.open(request.study))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--load", type=int, default=0, help="processes that spin beside the reruns")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, contextlib.ExitStack() as stack:
        Path(name, "suite.yaml").write_text(f"seeds: {options.seeds}{SUITE}")
        reference = train(Path(name), "reference", {})
        for _ in range(options.load):
            spinner = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(spinner.kill)
        for case, (times, changes) in CASES.items():
            studies = (train(Path(name), f"{case} {n}", changes, n) for n in range(times))
            results = [check(study, reference) for study in studies]
            findings = [row for result in results for row in result.findings]
            print(f"{case}: {dict(Counter(result.outcome for result in results))}")
            for mode in dict.fromkeys(row.mode for row in findings):
                losses = [r.loss for r in findings if (r.mode, r.measure) == (mode, "seconds")]
                print(f"  seconds of {mode}: {min(losses):+.0%} to {max(losses):+.0%}")
            for row in findings:
                if row.outcome in ("regression", "cannot decide"):
                    print(f"  {row.explain()}")
            sys.stdout.flush()


if __name__ == "__main__":
    main()
