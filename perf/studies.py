"""Whole studies, from the command's start to its end, with the store, the report and MLflow."""

import argparse
import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import pandas as pd
import psutil
from timing import HEADING, row, seconds

from benchmarks.runtime import Runtime
from benchmarks.suite import load_suite
from benchmarks.training import start
from benchmarks.trial import Trial
from ray_jobs.locations import paths_for

ROULETTE = [sys.executable, "-m", "ray_jobs"]
EPOCHS = 30
SHORT = {"60 short trials": "", "The same, each with a plug-in": ", model: 'own.py:build'"}
OWN_MODEL = """
from torch import nn

def build(shape, outputs):
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 64), nn.GELU(), nn.Linear(64, outputs))
"""
EDITED_OPTIMIZER = """
import pathlib, time, torch

class Mine(torch.optim.SGD):
    def step(self):
        note = pathlib.Path({note!r})
        if not note.exists():
            note.write_text(str(time.time()))
        super().step()
"""


def call(command: list[str], folder: str) -> float:
    return seconds(lambda: subprocess.run(command, cwd=folder, check=True, capture_output=True))


def write_suite(folder: str, seeds: int, task: str, modes: str = "[roulette, adamw]") -> list[str]:
    suite = f"seeds: {seeds}\ntuning: false\ntasks: [{task}]\nmodes: {modes}"
    Path(folder, "suite.yaml").write_text(suite)
    return [*ROULETTE, "run", "suite.yaml"]


def _short_study(folder: str, name: str, store: str) -> list[str]:
    Path(folder, "own.py").write_text(OWN_MODEL)
    task = f"{{use: digits, epochs: {EPOCHS}{SHORT[name]}}}"
    return [*write_suite(folder, 30, task), "--store", store]


def short_trials(folder: str) -> None:
    """With a plug-in model, each of the 60 trials gets a process of its own."""
    script = Path(__file__).with_name("stock_study.py").absolute()

    def ours(turn: str) -> list[float]:
        return [call(_short_study(folder, name, f"{turn} {name}"), folder) for name in SHORT]

    # The stock run takes minutes, so ours runs before and after the one.
    before = ours("before")
    theirs = call([sys.executable, str(script), folder, "30", str(EPOCHS)], folder)
    print(HEADING)
    for name, *times in zip(SHORT, before, ours("after"), strict=True):
        print(row(name, [(one, theirs) for one in times]))


def where_the_cores_go(folder: str) -> None:
    """CPU seconds of the short trials by kind of process. It needs an otherwise idle machine."""
    for name in SHORT:
        began, idle = time.perf_counter(), _idle_seconds()
        command = _short_study(folder, name, f"cores {name}")
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        driver, latest = psutil.Popen(command, cwd=folder, **quiet), {}
        while driver.poll() is None:
            with contextlib.suppress(psutil.Error):
                for process in (driver, *driver.children(recursive=True)):
                    if kind := _kind(process, driver):
                        latest[process.pid] = kind, sum(process.cpu_times()[:2])
            time.sleep(0.25)
        assert driver.returncode == 0
        whole, spent = time.perf_counter() - began, defaultdict(float)
        for kind, used in latest.values():
            spent[kind] += used
        spent["idle"] = _idle_seconds() - idle
        # A trial's process may come and go between two samples, so trials get the rest.
        spent["trials"] += whole * psutil.cpu_count() - sum(spent.values())
        print(f"{name}, {whole:.1f} s:", ", ".join(f"{k} {v:.1f}" for k, v in spent.items()))


def _idle_seconds() -> float:
    times = psutil.cpu_times()
    return times.idle + times.iowait


def _kind(process: psutil.Process, driver: psutil.Process) -> str | None:
    """None for a process that is ending, which has lost its command line."""
    try:
        command = " ".join(process.cmdline())
    except psutil.ZombieProcess:
        return None
    if not command:
        return None
    if process == driver:
        return "driver"
    if "ray_jobs.worker.serving" in command:
        return "warm process" if process.ppid() == driver.pid else "trials"
    return "MLflow" if "ray_jobs.mirror" in command else "Ray"


def after_an_edit(folder: str) -> None:
    """From the command's start to the first step of an edited optimizer's trial."""

    def to_first_step(seeds: int, *options: str) -> float:
        mode = "[{name: m, optimizer: 'm.py:Mine'}]"
        command = write_suite(folder, seeds, "{use: digits, epochs: 1}", mode)
        note, began = Path(folder, f"{time.time_ns()}.txt"), time.time()
        Path(folder, "m.py").write_text(EDITED_OPTIMIZER.format(note=str(note)))
        call([*command, "--replace", *options], folder)
        return float(note.read_text()) - began

    to_first_step(1, "--no-ray")
    print(HEADING)
    # Any optimizer's first use imports torch's compiler, so a plain script pays for that too.
    script = "import os, torch; torch.optim.SGD([torch.ones(1)]); os._exit(0)"
    ways = {"one trial": [1], "with --no-ray": [1, "--no-ray"], "two trials, on Ray": [2]}
    for name, options in ways.items():
        pairs = [
            (to_first_step(*options), call([sys.executable, "-c", script], folder))
            for _ in range(3)
        ]
        print(row(f"To the first step after an edit, {name}; torch and an optimizer", pairs))


def busy_share(folder: str) -> None:
    task = "{use: digits, model: {widths: [1024, 1024]}, epochs: 100}"
    whole = call(write_suite(folder, 6, task), folder)
    trials = pd.read_parquet(f"{folder}/results/suite/trials")
    workers = min(psutil.cpu_count() or 1, len(trials))
    span = (trials["finished_at"].max() - trials["started_at"].min()).total_seconds()
    training = trials["train_seconds"].sum()
    working = training * (1 + _scoring_over_training(folder))
    print(f"{len(trials)} trials of {trials['wall_seconds'].mean():.1f} s. Share of workers' time:")
    print(
        f"in trials, first start to last end: {trials['wall_seconds'].sum() / span / workers:.0%}"
    )
    print(f"training or scoring, likewise: {working / span / workers:.0%}")
    print(f"in training steps, likewise: {training / span / workers:.0%}")
    print(f"in trials, whole command: {trials['wall_seconds'].sum() / whole / workers:.0%}")


def _scoring_over_training(folder: str) -> float:
    """The store has no seconds for scoring, so one of the suite's trials is timed here."""
    suite, paths = load_suite(f"{folder}/suite.yaml").suite, paths_for(Path(folder), None)
    task = suite.tasks[0].model_copy(update={"precision": "fp32"})
    strategy = start(Trial(task, suite.modes[0], 0, task.prepare(paths)), paths, Runtime())
    scoring = 0.0
    while not strategy.done:
        strategy.advance()
        scoring += seconds(strategy.trainer.validate)
    return scoring / strategy.trainer.seconds


def many_trials(folder: str) -> None:
    command = write_suite(folder, 1000, "{use: digits, epochs: 1}", "[sgd, adamw]")
    driver, memory = (
        psutil.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ),
        {},
    )
    began = time.perf_counter()
    for line in driver.stderr:
        if line.startswith("[") and (done := int(line[1:].partition("/")[0])) % 500 in (0, 1):
            memory[done] = (time.perf_counter(), driver.memory_info().rss / 2**20)
    assert driver.wait() == 0
    for first in range(1, 2000, 500):
        (then, _), (end, megabytes) = memory[first], memory[first + 499]
        print(
            f"trials {first}-{first + 499}: {(end - then) / 499 * 1e3:.0f} ms each, "
            f"driver at {megabytes:.0f} MiB"
        )
    print(f"the whole command: {time.perf_counter() - began:.0f} s")


def commands(folder: str) -> None:
    print(f"run quickstart: {call([*ROULETTE, 'run', 'quickstart'], folder):.1f} s")
    lines = [
        "--help",
        "list",
        "status quickstart",
        "report quickstart",
        "history quickstart",
        "data digits",
    ]
    for line in [*lines, "run quickstart --dry-run", "run quickstart", "sync quickstart"]:
        times = [call([*ROULETTE, *line.split()], folder) for _ in range(3)]
        print(f"{line}: {statistics.median(times):.2f} s")


PARTS: dict[str, Callable[[str], None]] = {
    "commands": commands,
    "edit": after_an_edit,
    "short": short_trials,
    "cores": where_the_cores_go,
    "busy": busy_share,
    "many": many_trials,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(PARTS), default=list(PARTS))
    for part in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as folder:
            PARTS[part](folder)


if __name__ == "__main__":
    main()
