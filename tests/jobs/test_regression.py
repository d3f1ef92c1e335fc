import json
import re
import shlex
import shutil
import textwrap
from pathlib import Path

import pytest

from tests.jobs.studies import FAULTY

pytestmark = pytest.mark.usefixtures("no_report", "unforked")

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


def test_the_example_in_the_docs_passes(write, roulette):
    page = (Path(__file__).parents[2] / "docs/regression.md").read_text()
    suite, commands = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)[:2]
    write(f"{suite}gate: {{seconds_margin: 1000}}\n", "watch.yaml")
    for line in commands.splitlines():
        _, command, *arguments = shlex.split(line, comments=True)
        result = roulette(command, *arguments, *(["--no-ray"] if command == "run" else []))
        assert result.code == 0, result
    (night,) = Path("results").glob("watch-*")
    findings = json.loads((night / "report/check.json").read_text())["findings"]
    assert [row["outcome"] for row in findings] == ["pass"] * 3


def test_a_suite_that_loosens_its_margins_still_fails(run, write):
    write(OPTIMIZER.format(0.001), "mine.py")
    write(SUITE.replace("gate_target: 0.9", "gate_target: 0.01, margin: 1"))
    assert run("--study", "second", "--against", "first").code == 1


def test_a_searched_study_is_not_checked_against_an_unsearched_one(run, write):
    write(SUITE.replace("tuning: false", ""))
    result = run("--study", "second", "--against", "first")
    assert (result.code, "searched settings" in " ".join(result.out.split())) == (3, True)


def test_reused_trials_never_pass(run, roulette):
    begun = run("--study", "second", "--only", "mode=adamw")
    assert begun.code == 0, begun.err
    assert run("--study", "third", "--reuse", "second", "--against", "first").code == 3
    (reason,) = json.loads(roulette("check", "third", "--against", "first", "--json").out)[
        "obstacles"
    ]
    assert "reuses the results of 4 trials of second" in reason


def test_sequential_studies_of_a_task_in_steps_are_checked(write, roulette):
    suite = SUITE.replace("seeds: 4", "seeds: {max: 6}").replace(
        "use: digits, epochs: 6", "name: t, dataset: digits, model: mlp, steps: 45, eval_every: 10"
    )
    write(suite.replace("0.9}", "0.5}"))
    codes = []
    for study, rate in [("first", 0.1), ("same", 0.1), ("slow", 0.0001)]:
        write(OPTIMIZER.format(rate), "mine.py")
        roulette("run", "suite.yaml", "--no-ray", "--study", study)
        result = roulette("check", study, "--against", "first", "--json")
        codes.append(result.code)
    assert codes == [3, 0, 1]
    found = {
        row["metric"]: row for row in json.loads(result.out)["findings"] if row["mode"] == "mine"
    }
    assert found.keys() == {"accuracy", "steps to 0.5", "seconds per step"}
    assert (found["steps to 0.5"]["new"], found["steps to 0.5"]["outcome"]) == (45, "regression")


def test_history_shows_nights_that_crashed_before_or_in_training(run, write, roulette):
    write("raise RuntimeError('planted at import')", "mine.py")
    assert run("--study", "second", "--against", "first").code == 2
    write(f"{textwrap.dedent(FAULTY)}\ndef build(params):\n    return Raises(params)", "mine.py")
    assert run("--study", "third", "--against", "first").code == 1
    nights = json.loads(roulette("history", "night", "--json").out)["studies"]
    assert [(one["study"], one["trials"]) for one in nights] == [
        ("first", 8),
        ("second", 0),
        ("third", 4),
    ]
    assert "planted at import" in nights[1]["error"]
    assert "planted fault" in nights[2]["error"]


@pytest.mark.parametrize("seeds", [(1, 2, 3, 4), (2, 7, 8, 9, 11)])
def test_imported_studies_are_checked(write, roulette, seeds):
    judged = ("--metric", "acc", "--direction", "max", "--baseline", "a", "--margin", "0.01")
    for study, own, drop in [("first", (1, 2, 3, 4), 0), ("same", seeds, 0), ("worse", seeds, 0.1)]:
        runs = [("a", seed, 0.8) for seed in own] + [("b", seed, 0.9 - drop) for seed in own[1:]]
        lines = [f"t,{mode},{seed},{score + seed / 1e4}" for mode, seed, score in runs]
        write("\n".join(["task,mode,seed,acc", *lines]), "runs.csv")
        assert roulette("import", "runs.csv", "--study", study, *judged).code == 0
    assert roulette("check", "same", "--against", "first").code == 0
    check = json.loads(roulette("check", "worse", "--against", "first", "--json").out)
    (found,) = (row for row in check["findings"] if row["outcome"] == "regression")
    assert (found["mode"], found["loss"]) == ("b", pytest.approx(0.1, abs=1e-3))
    assert check["paired"] == (len(seeds) == 4)
