"""The time that `run --dry-run` gives, against the run that follows. Needs a quiet machine.

Each argument is a task as a suite would write it. Exits with 1 if an estimate is off by over 30%.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd

ROULETTE = [sys.executable, "-m", "ray_jobs"]
TASKS = ["digits", "{use: digits, model: {widths: [1024, 1024]}}"]
TOLERANCE = 0.3


def estimated_and_taken(suite: str, options: list[str]) -> tuple[float, float]:
    """Seconds from the first trial's start to the last one's end."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "suite.yaml").write_text(suite)

        def call(*words: str) -> str:
            return subprocess.check_output([*ROULETTE, *words], cwd=folder, text=True)

        call("data", "suite.yaml")
        preview = call("run", "suite.yaml", "--dry-run", *options)
        call("run", "suite.yaml", *options)
        trials = pd.concat(map(pd.read_parquet, Path(folder).glob("results/suite/**/trials")))
    estimate = re.findall(r"Time: \D+(\d+:\d\d:\d\d)", preview)[0]
    taken = trials["finished_at"].max() - trials["started_at"].min()
    return pd.Timedelta(estimate).total_seconds(), taken.total_seconds()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS)
    parser.add_argument("--modes", default="[adamw, roulette]")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--tuning", default="true", choices=["true", "false"])
    parser.add_argument("--no-ray", action="store_true")
    given = parser.parse_args()
    lines, errors = ["| task | estimated, s | taken, s | error |", "| --- " * 4 + "|"], []
    for task in given.tasks:
        suite = (
            f"seeds: {given.seeds}\ntuning: {given.tuning}\ntasks: [{task}]\nmodes: {given.modes}"
        )
        estimated, taken = estimated_and_taken(suite, ["--no-ray"] * given.no_ray)
        errors.append(estimated / taken - 1)
        lines.append(f"| `{task}` | {estimated:.0f} | {taken:.0f} | {errors[-1]:+.0%} |")
    print(*lines, sep="\n")
    sys.exit(max(map(abs, errors)) > TOLERANCE)


if __name__ == "__main__":
    main()
