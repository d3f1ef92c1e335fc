"""Writes studies.tar.xz: suites, and the store that release 0.1.0 made of them.

Run it with a Python in which that release is installed: `python tests/jobs/released/make.py`.
The release's own pins were used, on Python 3.11. The archive need never be made again.
"""

import os
import random
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

FILES = {
    "plain.yaml": """
seeds: 2
gate: {seconds_margin: 1000}
tasks:
  - {use: digits, epochs: 6, targets: [0.8]}
  - name: policies
    dataset: {path: policies.csv, kind: counts, target: claims, exposure: years}
    model: claims-mlp
    epochs: 6
modes:
  - adamw
  - sgd-cosine
  - {name: yogi, optimizer: yogi, args: {lr: 3e-3}, decay_biases_and_norms: false}
  - {use: roulette, args: {warmup_epochs: 2}}
  - roulette-fast
  - ror-sp
  - ror-cs
  - one-shot
""",
    "plugin.yaml": """
seeds: 3
tasks: [{use: digits, epochs: 18, model: 'mine.py:model'}]
modes: [adamw, roulette, {name: mine, optimizer: 'mine.py:Mine', args: {lr: 0.1}}]
""",
    "tuned.yaml": """
seeds: 2
tuning: {trials: 3}
tasks: [{use: digits, epochs: 3}]
modes:
  - adamw
  - name: mine
    optimizer: mine.py:Mine
    search: {lr: {loguniform: [1e-3, 1]}, momentum: {choice: [0, 0.5, 0.9]}}
""",
    "choices.yaml": """
seeds: 2
tuning: {trials: 3}
tasks: [{use: digits, epochs: 3}]
modes: [{use: adamw, search: {lr: {choice: [1e-3, 3e-3, 1e-2, 3e-2]}}}]
""",
    "plateau.yaml": """
seeds: 2
tasks: [{use: digits, epochs: 18}, {name: short, use: digits, epochs: 12}]
modes: [adamw, {use: roulette, args: {warmup: plateau}}]
""",
    "mine.py": """
import torch

from sizes import WIDTH

class Mine(torch.optim.SGD):
    def __init__(self, params, lr=0.01, momentum=0.9):
        super().__init__(params, lr=lr, momentum=momentum)

def model(shape, outputs):
    nn = torch.nn
    return nn.Sequential(nn.Flatten(), nn.Linear(64, WIDTH), nn.ReLU(), nn.Linear(WIDTH, outputs))
""",
    "sizes.py": "WIDTH = 32\n",
}


def policies():
    generator, lines = random.Random(0), ["age,region,years,claims"]
    for _ in range(400):
        age, years = generator.randint(18, 80), round(generator.uniform(0.1, 1), 2)
        claims = sum(generator.random() < 8 * years / age for _ in range(3))
        lines.append(f"{age},{generator.choice(['north', 'south', 'west'])},{years},{claims}")
    return "\n".join(lines) + "\n"


def kept(member):
    if {"report", "__pycache__"} & set(Path(member.name).parts):
        return None
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def main():
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        for name, text in (FILES | {"policies.csv": policies()}).items():
            Path(folder, name).write_text(text.lstrip())
        commands = [["run", name, "--no-ray"] for name in FILES if name.endswith(".yaml")]
        for arguments in [*commands, ["pin", "plain"]]:
            command = [sys.executable, "-m", "ray_jobs", *arguments]
            environment = os.environ | {"ROULETTE_CACHE_DIR": cache}
            subprocess.run(command, cwd=folder, env=environment, check=True)
        with tarfile.open(Path(__file__).with_name("studies.tar.xz"), "w:xz") as archive:
            archive.add(folder, ".", filter=kept)


if __name__ == "__main__":
    main()
