import json
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("no_report")

SUITE = """
    name: night
    seeds: 4
    tuning: false
    # Timing is no matter for a test.
    gate: {seconds_margin: 1000}
    tasks: [{use: digits, epochs: 6, gate_target: 0.9}]
    modes: [adamw, {name: mine, optimizer: 'mine.py:build'}]
"""
OPTIMIZER = (
    "import torch\ndef build(params):\n    return torch.optim.SGD(params, lr={}, momentum=0.9)"
)


@pytest.fixture
def run(write, roulette):
    write(SUITE)
    write(OPTIMIZER.format(0.1), "mine.py")

    def run(*arguments):
        return roulette("run", "suite.yaml", "--no-ray", *arguments)

    run("--study", "first")
    return run


def test_an_unchanged_rerun_passes_against_the_pinned_study(run, roulette):
    assert "has no pinned study" in run("--fresh", "--against", "pinned").err
    assert roulette("pin", "first").code == 0
    result = run("--fresh", "--against", "pinned")
    assert (result.code, "no regression" in result.out) == (0, True)
    (fresh,) = Path("results").glob("night-2*")
    assert json.loads((fresh / "report/check.json").read_text())["outcome"] == "pass"
    assert fresh.name in roulette("history", "night", "--json").out
    assert "<svg" in next(Path("results/_suites").glob("*.svg")).read_text()


def test_a_planted_fault_exits_with_1_and_is_named(run, write, roulette):
    write(OPTIMIZER.format(0.001), "mine.py")
    assert run("--study", "second", "--against", "first").code == 1
    result = roulette("check", "second", "--against", "first", "--json")
    verdict = json.loads(result.out)
    regressed = {
        (row["task"], row["mode"]) for row in verdict["findings"] if row["outcome"] == "regression"
    }
    assert (result.code, regressed) == (1, {("digits", "mine")})
    assert any("accuracy" in reason for reason in verdict["reasons"])
    assert verdict["changes"]
    assert (
        "## Regression check: regression"
        in roulette("check", "second", "--against", "first", "--markdown").out
    )


def test_nothing_passes_without_a_new_measurement(run, roulette):
    assert run("--study", "first", "--against", "first").code == 2
    assert roulette("check", "first", "--against", "first").code == 3
    shutil.copytree("results/first", "results/copy")
    assert roulette("check", "copy", "--against", "first").code == 3
    assert run("--study", "second", "--against", "first").code == 0
    again = run("--study", "second", "--against", "first")
    assert (again.code, "trained nothing" in again.out) == (3, True)


def test_a_pin_does_not_follow_its_study_into_new_results(run, write, roulette):
    roulette("pin", "first")
    write(OPTIMIZER.format(0.001), "mine.py")
    shutil.rmtree("results/first")
    run("--study", "first")
    result = run("--fresh", "--against", "pinned")
    assert (result.code, "changed since it was pinned" in result.err) == (2, True)
