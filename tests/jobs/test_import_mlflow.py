import math
from pathlib import Path

import pytest

from analysis import load_study
from analysis.report import build_report
from tests.jobs.studies import mlflow_runs

pytestmark = pytest.mark.usefixtures("no_report")

OPTIONS = (
    *("--metric", "test/acc", "--direction", "max", "--baseline", "sgd"),
    *("--task", "mine", "--column", "mode=optimizer"),
)


@pytest.fixture(scope="module")
def experiment(mlflow):
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    client = MlflowClient(mlflow)
    made = client.create_experiment("made elsewhere")

    def log(optimizer, seed, tests, status="FINISHED", steps=(100, 200, 300), **tags):
        run = client.create_run(made, tags=tags).info.run_id
        points = [
            Metric(name, value, time, step)
            for name, values in {"test/acc": tests, "val/loss": (2, 1, 3)}.items()
            for time, (step, value) in enumerate(zip(steps, values, strict=False))
        ]
        client.log_batch(run, points, [Param("optimizer", optimizer), Param("seed", str(seed))])
        client.set_terminated(run, status)

    client.create_run(made, run_name="the sweep's parent")
    log("adam", 1, [0.1], "KILLED", kept="yes")
    for seed in (1, 2):
        log("sgd", seed, [0.9, 0.5, 0.6 + seed / 100], kept="yes")
        log("adam", seed, [0.9, 0.7, 0.8 + seed / 100], kept="yes")
    log("lion", 1, [0.9, 0.3], "FAILED", kept="yes")
    log("lion", 2, [0.9, 0.4, math.inf], steps=(0, 0, 0), kept="yes")
    log("sgd", 2, [0.2, 0.2, 0.2], kept="no")
    return "made elsewhere"


@pytest.fixture
def attempt(roulette, mlflow, experiment, request):
    def call(*options, name=experiment, uri=mlflow):
        return roulette("import", name, "--from-mlflow", uri, "--study", "copy", *OPTIONS, *options)

    return call


def test_an_experiment_imports_with_its_failures_and_syncs_back(attempt, roulette, mlflow):
    assert attempt("--filter", "tags.kept = 'yes'").code == 0
    study = load_study("copy")
    report = build_report(study)
    means = {row.mode: row.mean for row in report.scores}
    assert means == pytest.approx({"sgd": 0.615, "adam": 0.815, "lion": None})
    assert list(study.trials.query("status == 'failed'")["mode"]) == ["lion", "lion"]
    assert study.manifest.tasks[0].steps == 300

    assert roulette("sync", "copy", "--tracking-uri", mlflow).code == 0
    *_, children = mlflow_runs(mlflow, "copy")
    mirrored = [run.data.metrics.get("test/test/acc", 0) for run in children]
    assert sorted(mirrored) == pytest.approx([0, 0, 0.61, 0.62, 0.81, 0.82])


def test_validation_chooses_also_where_no_step_was_logged(attempt):
    attempt("--filter", "tags.kept = 'yes'", "--validation", "val/loss")
    rows = build_report(load_study("copy")).scores
    means = {row.mode: row.mean for row in rows if row.split == "test"}
    assert means == pytest.approx({"sgd": 0.5, "adam": 0.7, "lion": 0.4})


def test_two_finished_runs_of_one_seed_are_refused_by_name(attempt):
    result = attempt()
    assert (result.code, "are both sgd on mine with seed 2" in result.err) == (2, True)


def test_a_wrong_name_filter_or_database_is_bad_input_and_creates_nothing(attempt):
    assert "Did you mean 'made elsewhere'" in attempt(name="made elsewere").err
    assert attempt("--filter", "nonsense").code == 2
    assert attempt(uri="sqlite:///typo.db").code == 2
    assert not list(Path().iterdir())
