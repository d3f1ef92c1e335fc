"""The regression check on real training: how each kind of rerun of one study comes out."""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

SUITE = """
tasks: [{use: digits, epochs: 30, model: 'mine.py:model', gate_target: 0.95}]
modes: [roulette, {name: mine, optimizer: 'mine.py:Optimizer'}]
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
        self.began = time.perf_counter()
        super().zero_grad()

    def step(self):
        super().step()
        # To be slow, it spins for as long again as the passes and the update took.
        until = 2 * time.perf_counter() - self.began
        while {slow} and time.perf_counter() < until:
            pass
"""
SOUND = {"perturbation": 0, "rate": 0.01, "slow": False}
CASES = {
    "unchanged": (10, {}),
    "initial weights perturbed by 1%": (5, {"perturbation": 0.01}),
    "a plug-in's rate a hundred times too small": (1, {"rate": 1e-4}),
    "a plug-in twice as slow": (1, {"slow": True}),
}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "suite.yaml").write_text(SUITE)

        def run(study: str, number: int, changes: dict[str, object], *options: str) -> int:
            seed = number if "perturbation" in changes else 0
            Path(folder, "mine.py").write_text(PLUGINS.format(**SOUND | changes, run=seed))
            command = [sys.executable, "-m", "ray_jobs", "run", "suite.yaml", "--no-ray"]
            command += ["--study", study, *options]
            return subprocess.run(command, cwd=folder, capture_output=True).returncode

        assert run("reference", 0, {}) == 0
        for case, (times, changes) in CASES.items():
            codes, reasons = Counter[int](), []
            for number in range(times):
                study = f"{case} {number}"
                codes[run(study, number, changes, "--against", "reference")] += 1
                check = Path(folder, "results", study, "report", "check.json")
                reasons += json.loads(check.read_text())["reasons"]
            print(f"{case}: exit codes {dict(codes)}", *reasons, sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
