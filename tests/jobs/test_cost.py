"""What a study will cost: the model, and the dry run that feeds it."""

import re
from datetime import UTC, datetime
from pathlib import Path

import pytest
import torch

from analysis.store import Candidate, Manifest, ModeEntry, SearchEntry, TaskEntry, TrialKey
from ray_jobs.study.cost import TrialsLeft, time_left, trials_left
from tests.jobs.studies import FAULTY

DRY_RUN = ("run", "suite.yaml", "--dry-run", "--no-ray")


class Clocked(torch.optim.SGD):
    seconds = 0.0

    def __init__(self, params, lr=0.01):
        super().__init__(params, lr=lr, momentum=0.9)

    def step(self):
        Clocked.seconds += 1
        super().step()


def study(**fields):
    return Manifest(
        id="",
        name="",
        suite="",
        created_at=datetime.now(UTC),
        baseline="a",
        seeds=tuple(range(10)),
        tasks=[TaskEntry(name="t", metric="loss", direction="min", margin=1, epochs=20)],
        modes=[ModeEntry(name=name, kind="fixed") for name in "abc"],
        **fields,
    )


@pytest.mark.quick
def test_searches_and_open_comparisons_are_counted_and_stopped_ones_are_not():
    counts = {"t": {"a": 5, "b": 3, "c": 5}}
    ended = {TrialKey("t", mode, seed) for mode in "abc" for seed in range(3)}
    assert trials_left(study(looks=(3, 5, 7, 10), seed_counts=counts), [], ended) == {
        ("t", "a"): TrialsLeft(0, 2, 7),
        ("t", "b"): TrialsLeft(0, 0, 0),
        ("t", "c"): TrialsLeft(0, 2, 7),
    }
    first = [Candidate(name="a #1", values={})]
    searching = study(searches=[SearchEntry(mode="a", ranges={}, candidates=first, budget=7)])
    left = trials_left(searching, [50, 51], {TrialKey("t", "a #1", 50)})
    assert left["t", "a"] == TrialsLeft(13, 10, 10)


@pytest.mark.quick
def test_workers_share_the_seconds_and_a_running_trial_gives_its_modes_pace():
    left = {("t", "a"): TrialsLeft(4, 2, 6), ("t", "b"): TrialsLeft(0, 1, 1)}
    # b has done 5 of 20 epochs in 25 s, so it has 75 s to go.
    found = time_left(study(), left, {("t", "a"): 10}, 3, {TrialKey("t", "b", 0): (5, 25)})
    assert (found.least, found.most) == ((60 + 75) / 3, (100 + 75) / 3)


def test_a_dry_run_multiplies_a_steps_time_by_the_budget_and_the_trials(
    write, roulette, monkeypatch
):
    """On a clock that only the optimizer moves: a second for each step."""
    monkeypatch.setattr("benchmarks.runtime.Runtime.now", lambda _: Clocked.seconds)
    write("""
        seeds: {max: 10}
        tasks: [{use: digits, steps: 3600}]
        modes: [{name: slow, optimizer: "tests.jobs.test_cost:Clocked"}, {use: sgd, search: {}}]
    """)
    result = roulette(*DRY_RUN, "--only", "slow")
    assert result.code == 0
    # An hour a trial: 7 in the search, and then 3 to 10 seeds.
    assert "That is 10.0 to 17.0 worker-hours" in result.out
    # 4,810 weights, their gradients and their momentum, at four bytes each.
    amount, unit = re.search(r"Memory: about ([\d.]+) ([kM])B", result.out).groups()
    assert float(amount) * {"k": 1e3, "M": 1e6}[unit] >= 0.99 * 3 * 4 * 4810
    assert not Path("results").exists()


def test_a_dry_run_fetches_nothing_and_names_what_it_could_not_time(write, roulette):
    write(FAULTY, "faulty.py")
    write("""
        seeds: 3
        tuning: {trials: 4}
        tasks: [{use: digits, epochs: 1}, cifar100, claims-mlp, shakespeare]
        modes: [adamw, {name: bad, optimizer: "faulty.py:Raises"}]
    """)
    result = roulette(*DRY_RUN, "--data-dir", "data")
    assert result.code == 0
    assert "Search trials: 16, of which 16 to train" in result.out
    assert "Trials: 24, of which 24 to train" in result.out
    assert "cifar-100-python" in result.out
    assert "Time: about" in result.out
    assert "Not timed: digits / bad failed with RuntimeError: planted fault" in result.out
    assert "Not timed: cifar100, claims-mlp and shakespeare." in result.out
    assert {path.name for path in Path().iterdir()} <= {"suite.yaml", "faulty.py", "__pycache__"}
