import json
import signal
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest
import torch
from scipy import stats

from analysis.errors import ClusterError
from analysis.store import Store
from ray_jobs.study.lease import is_leased
from tests.jobs.studies import FAULTY, TINY, numbers, rows, wait_for

RUN = ("run", "suite.yaml", "--no-ray")


def test_the_json_report_agrees_with_scipy_on_the_parquet_files(write, roulette):
    write(TINY.replace("seeds: 2", "seeds: 4"))
    result = roulette(*RUN)
    assert result.code == 0
    assert "roulette report tiny" in result.out
    assert "[8/8]" in result.err
    report = json.loads(roulette("report", "tiny", "--json").out)
    (found,) = [
        row
        for row in report["comparisons"]
        if (row["split"], row["metric"]) == ("test", "accuracy")
    ]
    scores = pd.read_parquet("results/tiny/metrics").query(
        "split == 'test' and metric == 'accuracy'"
    )
    scores = scores.pivot(index="seed", columns="mode", values="value")
    expected = stats.ttest_rel(scores["roulette"], scores["adamw"])
    assert (found["p_value"], found["ci_low"], found["ci_high"]) == pytest.approx(
        (expected.pvalue, *expected.confidence_interval())
    )


def test_a_trial_records_and_the_command_prints_the_release(write, roulette):
    write("{name: tiny, seeds: 1, tuning: false, tasks: [{use: digits, epochs: 1}], modes: [mars]}")
    assert roulette(*RUN).code == 0
    release = version("roulette-bench")
    assert roulette("--version").out == f"roulette-bench {release}\n"
    methods = Path("results/tiny/report/methods.tex").read_text()
    assert f"pytorch-optimizer {version('pytorch-optimizer')}" in methods
    assert f"roulette-bench {release}+" in methods
    assert r"\label{tab:scores}" in Path("results/tiny/report/tables/scores.tex").read_text()


@pytest.mark.usefixtures("no_report")
def test_a_trial_ends_by_showing_its_best_validation_score(write, roulette):
    write("""
        name: tiny
        seeds: [1]
        tuning: false
        tasks: [{use: digits, epochs: 8, metric: loss}]
        modes: [{use: adamw, args: {lr: 0.5}}]
    """)
    progress = roulette(*RUN).err
    losses = [row["val_score"] for row in rows("epochs")]
    assert min(losses) < losses[-1]
    assert f"finished at epoch 8, best val {min(losses):.5g}" in progress


@pytest.mark.usefixtures("no_report")
def test_the_longest_task_starts_first_and_seeds_stay_together(write, roulette):
    write("""
        name: tiny
        seeds: [1, 2]
        tuning: false
        modes: [sgd, adamw]
        tasks:
          - {name: short, use: digits, epochs: 1}
          - {name: wide, use: digits, epochs: 1, model: {widths: [1024, 1024]}}
          - {name: long, use: digits, epochs: 2}
    """)
    assert roulette(*RUN).code == 0
    started = sorted(rows("trials"), key=lambda row: row["started_at"])
    assert [(row["task"], row["seed"]) for row in started] == [
        (task, seed) for task in ("wide", "long", "short") for seed in (1, 1, 2, 2)
    ]


@pytest.mark.usefixtures("no_report")
class TestRunningAgain:
    def test_trains_only_what_is_missing(self, write, roulette):
        write(TINY)
        roulette(*RUN)
        before = rows("trials")
        write(
            TINY.replace("seeds: 2", "seeds: 3\n    baseline: roulette").replace(
                "epochs: 4", "epochs: 4, targets: [0.5], margin: 0.1"
            )
        )
        result = roulette(*RUN)
        assert "2 trials to train, 4 already stored" in result.err
        assert all(row in rows("trials") for row in before)
        assert json.loads(Path("results/tiny/study.json").read_text())["seeds_added_later"] == [
            958682846
        ]

    def test_order_and_company_change_no_number(self, write, roulette):
        write(TINY)
        roulette(*RUN)
        write("""
            seeds: [1181241943, 2746317213]
            tuning: false
            tasks: [{use: digits, epochs: 4}]
            modes: [adamw, {use: roulette, args: {warmup_epochs: 1}}]
        """)
        roulette(*RUN)
        assert numbers("suite") == numbers("tiny")

    def test_changed_settings_are_refused_and_then_replaced(self, write, roulette):
        write(TINY)
        roulette(*RUN)
        before, manifest = numbers(), Path("results/tiny/study.json").read_text()
        write(TINY.replace("adamw]", "{use: adamw, args: {lr: 0.01}}]"))
        refused = roulette(*RUN)
        assert refused.code == 2
        assert "digits / adamw: mode.args.lr was 0.001, and is now 0.01" in refused.err
        assert (numbers(), Path("results/tiny/study.json").read_text()) == (before, manifest)
        assert "2 trials to train" in roulette(*RUN, "--replace").err
        assert {row["lr"] for row in rows("epochs") if row["mode"] == "adamw"} == {0.01}
        (aside,) = Path("results/tiny/replaced").iterdir()
        assert set(pd.read_parquet(aside / "epochs")["lr"]) == {0.001}

    def test_an_edited_plug_in_is_refused(self, write, roulette):
        write(TINY.replace("adamw]", "{name: mine, optimizer: 'mine.py:SGD'}]"))
        write("from torch.optim import SGD", "mine.py")
        roulette(*RUN)
        write("from torch.optim import Adam as SGD", "mine.py")
        assert "the source of mode.optimizer SGD has changed" in roulette(*RUN).err

    def test_changed_data_is_refused_and_moved_data_is_not(self, write, roulette):
        def table(path, shift):
            write("x,y\n" + "".join(f"{i},{i * 2 + shift}\n" for i in range(40)), path)
            write(
                f"seeds: 1\ntuning: false\nmodes: [adamw]\ntasks: [{{name: t, model: mlp, epochs: 1, dataset: {{path: {path}, target: y, kind: regression}}}}]"
            )

        table("a.csv", 0)
        roulette(*RUN)
        table("b.csv", 0)
        assert "0 trials to train" in roulette(*RUN).err
        table("b.csv", 1)
        assert "the data's content has changed" in roulette(*RUN).err


def test_a_crash_is_stored_and_the_others_finish(write, roulette):
    write(FAULTY, "faulty.py")
    write(TINY.replace("adamw]", "adamw, {name: bad, optimizer: 'faulty.py:Raises'}]"))
    result = roulette(*RUN)
    assert result.code == 1
    assert "incomplete" in result.out
    assert {(row["mode"], row["status"]) for row in rows("trials")} == {
        ("roulette", "finished"),
        ("adamw", "finished"),
        ("bad", "failed"),
    }
    status = roulette("status", "tiny").out
    assert "RuntimeError: planted fault" in status
    assert "faulty.py" in status
    write("from torch.optim import SGD as Raises", "faulty.py")
    mended = roulette(*RUN)
    assert (mended.code, "2 trials to train" in mended.err) == (0, True)


def test_bad_input_exits_with_2_and_leaves_no_store(write, roulette):
    write(TINY.replace("adamw]", "{use: adamw, args: {lr: -1}}]"))
    result = roulette("run", "suite.yaml")
    assert (result.code, result.out) == (2, "")
    assert result.err.startswith("error: suite.yaml:6: modes[1]")
    assert not Path("results").exists()


def test_best_weights_are_kept_on_request_and_checkpoints_are_not(write, roulette):
    write(TINY + "    checkpoints: {every_seconds: 0, keep_best_weights: true}")
    roulette(*RUN)
    files = list(Path("results/tiny/weights").iterdir())
    assert [torch.load(file, weights_only=True)["1.weight"].shape for file in files] == [
        (64, 64)
    ] * 4
    assert not list(Path("results/tiny/_checkpoints").iterdir())


def test_list_report_options_and_data(write, roulette):
    write(TINY)
    roulette(*RUN)
    listing = roulette("list").out
    assert all(word in listing for word in ("tiny", "4/4", "quickstart", "claims-mlp", "ror-muon"))
    report = json.loads(
        roulette("report", "tiny", "--json", "--baseline", "roulette", "--target", "digits=0.2").out
    )
    assert {row["baseline"] for row in report["comparisons"]} == {"roulette"}
    assert {(row["target"], row["reached"]) for row in report["time_to_target"]} == {(0.2, 2)}
    assert "Did you mean 'tiny'?" in roulette("report", "tinny").err
    assert "digits: ready" in roulette("data", "digits").out
    assert "Did you mean 'fremtpl2'?" in roulette("data", "fremtpl").err


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], ["torch", "ray", "mlflow", "pyarrow", "pydantic"]),
        (list(RUN), ["ray", "mlflow", "duckdb"]),
        (["report", "tiny"], ["torch", "ray", "mlflow"]),
    ],
)
def test_commands_import_only_what_they_need(write, roulette, arguments, unwanted):
    write(TINY)
    if "report" in arguments:
        roulette(*RUN)
    blocker = f"import sys; sys.modules.update(dict.fromkeys({unwanted})); from ray_jobs.cli.app import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", blocker, *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_the_command_ends_with_a_plugins_files_flushed_and_its_atexit_functions_run(
    write, spawn, tmp_path
):
    write(
        f"""
        import atexit, os, torch

        log = open(f"{tmp_path}/{{os.getpid()}}.log", "w")
        log.write("imported")
        atexit.register(log.write, " and ended")

        class Own(torch.optim.SGD): ...
        """,
        "own.py",
    )
    mode = "{name: own, optimizer: 'own.py:Own'}"
    write(f"seeds: 1\ntuning: false\ntasks: [{{use: digits, epochs: 1}}]\nmodes: [{mode}]")
    assert spawn(*RUN).code == 0
    # One is from the checks before the run, and one from the trial.
    assert [log.read_text() for log in tmp_path.glob("*.log")] == ["imported and ended"] * 2


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a file that is always full")
def test_output_that_cannot_be_written_is_no_success():
    with Path("/dev/full").open("w") as full:
        assert subprocess.run(["roulette", "--version"], stdout=full).returncode != 0


def test_a_file_that_hides_one_of_our_packages_is_named(write, spawn, tmp_path):
    write("", "analysis.py")
    result = spawn("list", PYTHONPATH=str(tmp_path))
    assert result.code == 2
    assert f"{tmp_path / 'analysis.py'} hides" in result.err


def test_replaced_trials_keep_their_weights_aside(write, roulette, no_report):
    write(TINY + "    checkpoints: {keep_best_weights: true}")
    roulette(*RUN)
    write(TINY.replace("epochs: 4", "epochs: 3"))
    roulette(*RUN, "--replace")
    assert [
        len(list(Path("results/tiny").glob(files)))
        for files in ("weights/*", "replaced/*/weights/*")
    ] == [0, 4]


def test_a_plug_in_edited_during_a_run_gives_no_result(write, roulette, monkeypatch, no_report):
    write(TINY.replace("adamw]", "{name: mine, optimizer: 'mine.py:SGD'}]"))
    write("from torch.optim import SGD", "mine.py")
    monkeypatch.setattr(
        "ray_jobs.study.dispatch.say",
        lambda _: write("from torch.optim import Adam as SGD", "mine.py"),
    )
    assert roulette(*RUN).code == 1
    assert {row["status"] for row in rows("trials") if row["mode"] == "mine"} == {"failed"}


@pytest.mark.parametrize("fault", [ClusterError("node lost"), KeyError("bug"), EOFError("cut")])
def test_a_fault_of_ours_or_of_the_cluster_exits_with_4(roulette, monkeypatch, fault):
    def broken(_):
        raise fault

    monkeypatch.setattr("ray_jobs.cli.listing.list_all", broken)
    result = roulette("list")
    assert (result.code, fault.args[0] in result.err) == (4, True)
    assert ("Traceback" in result.err) != isinstance(fault, ClusterError)


def test_a_closed_terminal_stops_a_run_and_frees_its_study(write):
    write(TINY.replace("epochs: 4", "epochs: 100000"))
    with subprocess.Popen(
        ["roulette", *RUN],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as run:
        try:
            wait_for(lambda: rows("epochs"))
            run.stderr.close()
            run.send_signal(signal.SIGHUP)
            assert run.wait(120) == 130
        finally:
            run.kill()
    assert not is_leased(Store("results").folder("tiny"))
