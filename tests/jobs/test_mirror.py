import contextlib
import json
import shutil
import signal
import socket
import sqlite3
import sys
from datetime import timedelta
from http.server import BaseHTTPRequestHandler
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
from mlflow import MlflowClient

from analysis.errors import StudyError
from analysis.store import Files, Store, TrialKey
from analysis.store.study import file_stem
from ray_jobs.mirror.database import create_if_missing
from ray_jobs.mirror.process import MirrorProcess
from ray_jobs.mirror.study import StudyMirror
from ray_jobs.mirror.tracking import Tracking
from tests.jobs import services
from tests.jobs.studies import TINY, assert_mirrored, mlflow_runs, rows, wait_for

RUN = ("run", "suite.yaml", "--no-ray")


@pytest.fixture
def name(request):
    return request.node.name


@pytest.fixture
def study(write, roulette, name, no_report):
    write(TINY)
    roulette(*RUN, "--study", name)
    return Store("results").study(name)


def mirror_once(study, uri=None, *, close=True):
    """Without `uri`, into the database in the study's store."""
    tracking = Tracking.choose(Store(Path(study.files.root).parent), uri)
    mirror = StudyMirror(study, tracking)
    list(mirror.update())
    if close:
        mirror.close()
        list(mirror.publish())
    return tracking.uri


def unfinish(study, epochs, change=0.0):
    """Turn the first stored trial back into one that is still training."""
    key = TrialKey.of(study.read("trials").to_pylist()[0])
    kept = study.read("epochs", keys=[key]).to_pylist()[:epochs]
    study.discard([key])
    study.write("epochs", key, [row | {"train_loss": row["train_loss"] + change} for row in kept])


class Broken(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(500)

    do_POST = do_GET


@contextlib.contextmanager
def faulty_server(fault):
    if fault == "500":
        with services.handling(Broken) as address:
            yield address.partition(":")[2]
    elif fault == "hangs":
        with socket.create_server(("127.0.0.1", 0)) as server:
            yield server.getsockname()[1]
    else:
        yield services.free_port()


@pytest.mark.parametrize("fault", ["refuses", "500"])
def test_a_faulty_server_costs_one_warning(study, capsys, fault):
    with (
        faulty_server(fault) as port,
        MirrorProcess(study, Tracking(f"http://me:hunter2@127.0.0.1:{port}")) as mirror,
    ):
        mirror.begin()
        assert not mirror.finish()
    warning = capsys.readouterr().err
    assert (warning.count("Warning"), "roulette sync" in warning, "hunter2" in warning) == (
        1,
        True,
        False,
    )


def test_a_run_outlives_a_hung_server_and_sync_fills_the_gap_without_duplicates(
    write, spawn, roulette, mlflow, name
):
    write(TINY)
    with faulty_server("hangs") as port:
        result = spawn(
            "run", "suite.yaml", "--study", name, "--tracking-uri", f"http://127.0.0.1:{port}"
        )
    assert (result.code, result.err.count("Warning")) == (0, 1)
    for _ in range(2):
        assert roulette("sync", name, "--tracking-uri", mlflow).code == 0
        assert_mirrored(mlflow, name)


def test_epochs_show_while_a_trial_trains_and_a_stopped_driver_leaves_nothing_running(
    study, mlflow, name, roulette
):
    unfinish(study, epochs=2)

    def statuses():
        return sorted(
            run.info.status
            for run in mlflow_runs(mlflow, name)[2]
            if "val_loss" in run.data.metrics
        )

    with MirrorProcess(study, Tracking(mlflow)) as mirror:
        mirror.begin()
        wait_for(lambda: statuses() == ["FINISHED"] * 3 + ["RUNNING"])
    wait_for(lambda: mlflow_runs(mlflow, name)[1][0].info.status == "KILLED")
    assert statuses() == ["FINISHED"] * 3 + ["KILLED"]
    before = {run.info.run_id for run in mlflow_runs(mlflow, name)[2]}
    roulette(*RUN, "--study", name)
    mirror_once(study, mlflow)
    assert_mirrored(mlflow, name)
    assert {run.info.run_id for run in mlflow_runs(mlflow, name)[2]} == before


def test_epochs_that_were_replayed_differently_are_not_shown(study, mlflow, name, roulette):
    unfinish(study, epochs=2, change=0.5)
    mirror_once(study, mlflow, close=False)
    roulette(*RUN, "--study", name)
    mirror_once(study, mlflow)
    client, _, children = mlflow_runs(mlflow, name)
    shown = [
        point.value
        for run in children
        for point in client.get_metric_history(run.info.run_id, "train_loss")
    ]
    assert sorted(shown) == sorted(row["train_loss"] for row in rows("epochs", name))


def test_replaced_trials_replace_their_runs(study, write, roulette, mlflow, name):
    mirror_once(study, mlflow)
    write(TINY.replace("adamw]", "{use: adamw, args: {lr: 0.01}}]"))
    roulette(*RUN, "--study", name, "--replace")
    mirror_once(study, mlflow)
    assert_mirrored(mlflow, name)
    assert {run.data.params.get("mode.args.lr") for run in mlflow_runs(mlflow, name)[2]} == {
        "0.01",
        None,
    }


def test_a_deleted_experiment_is_left_deleted(study, mlflow, name):
    mirror_once(study, mlflow)
    client, (parent,), _ = mlflow_runs(mlflow, name)
    client.delete_experiment(parent.info.experiment_id)
    mirror_once(study, mlflow)
    assert len(mlflow_runs(mlflow, f"{name} (2)")[2]) == 4


def test_odd_names_search_trials_and_a_check_reach_the_dashboard(write, roulette):
    odd, store = "it's `50%` (a+b)=c, @x", "my store?%20#"
    write(f"""
        name: "{odd}"
        seeds: 2
        tuning: {{trials: 2}}
        tasks: [{{name: "../{odd}", use: digits, epochs: 2}}]
        modes: [{{name: "{odd}.", use: sgd}}, adamw]
    """)
    roulette(*RUN, "--store", store, "--study", "reference")
    roulette(*RUN, "--store", store)
    assert "has no mlflow.db" in roulette("ui", "--store", store).err
    assert roulette("sync", odd, "--store", store).code == 0
    roulette("check", odd, "--against", "reference", "--store", store)
    assert Path(store, "mlflow.db").exists()
    port = services.free_port()
    with services.running(["roulette", "ui", "--store", store, "--port", str(port)]):
        wait_for(lambda: services.answers(f"http://127.0.0.1:{port}/health"))
        _, (parent,), children = mlflow_runs(f"http://127.0.0.1:{port}", odd)
        _, _, tried = mlflow_runs(f"http://127.0.0.1:{port}", f"{odd} (search)")
    assert parent.data.tags["check"] in ("pass", "cannot decide")
    assert {run.data.params["task"] for run in children} == {f"../{odd}"}
    assert sorted(run.data.params["mode"] for run in children) == ["adamw"] * 2 + [f"{odd}."] * 2
    assert len(tried) == 4


def test_a_mirror_that_is_stopped_with_its_job_leaves_nothing_running(study, mlflow, name):
    unfinish(study, epochs=2)

    def statuses():
        _, parents, children = mlflow_runs(mlflow, name)
        return sorted(run.info.status for run in parents + children)

    others = psutil.Process().children()
    with MirrorProcess(study, Tracking(mlflow)) as mirror:
        mirror.begin()
        (child,) = set(psutil.Process().children()) - set(others)
        wait_for(lambda: statuses() == ["FINISHED"] * 3 + ["RUNNING"] * 2)
        child.send_signal(signal.SIGTERM)
        wait_for(lambda: child.status() == psutil.STATUS_ZOMBIE if child.is_running() else True)
        assert statuses() == ["FINISHED"] * 3 + ["KILLED"] * 2


def test_a_database_whose_creation_was_cut_short_does_no_harm(study, name):
    code = "import sys, pathlib, ray_jobs.mirror.database as d; d.create_if_missing(pathlib.Path(sys.argv[1]))"
    database = Path("results/mlflow.db").absolute()
    with services.running([sys.executable, "-c", code, database]):
        wait_for(lambda: any(p.stat().st_size for p in Path("results").glob(".mlflow.db.new")))
    assert not database.exists()
    # As the release left it.
    shutil.copy("results/.mlflow.db.new", database)
    assert_mirrored(mirror_once(study), name)


def test_a_database_that_is_not_mlflows_is_never_replaced(tmp_path):
    with contextlib.closing(sqlite3.connect("mine.db")) as link:
        link.execute("create table experiments (name)")
    before = Path("mine.db").read_bytes()
    create_if_missing(tmp_path / "mine.db")
    assert Path("mine.db").read_bytes() == before


def test_a_moved_store_keeps_its_artifacts(study, name):
    study.files.write("report/index.html", b"the report")
    mirror_once(study)
    Path("results").rename("moved 100%")
    client, (parent,), _ = mlflow_runs(
        mirror_once(Store("moved 100%").study(name), close=False), name
    )
    page = client.download_artifacts(parent.info.run_id, "report/index.html", "download")
    assert Path(page).read_text() == "the report"
    assert not Path("results").exists()


@pytest.mark.quick
@pytest.mark.parametrize("uri", ["sqlite:///mine.db", "mlruns", "file:mlruns"])
def test_a_relative_tracking_uri_is_made_absolute_and_refused_in_a_jobs_folder(
    tmp_path, monkeypatch, uri
):
    store = Store("results")
    assert f"//{tmp_path}/m" in Tracking.choose(store, uri).uri
    (job := tmp_path / "runtime_resources/working_dir_files/_ray_pkg_0").mkdir(parents=True)
    monkeypatch.chdir(job)
    with pytest.raises(StudyError, match="job's temporary folder"):
        Tracking.choose(store, uri)


def test_verdicts_and_checks_that_no_longer_hold_are_taken_back(study, mlflow, name):
    def publish(*modes):
        verdicts = [{"task": "t", "mode": m, "verdict": "better", "sentence": m} for m in modes]
        study.files.write("report/report.json", json.dumps({"verdicts": verdicts}).encode())
        mirror_once(study, mlflow)

    def shown():
        client, (parent,), _ = mlflow_runs(mlflow, name)
        tags = [tag for tag in parent.data.tags if tag.startswith(("verdict", "check"))]
        files = [one.path for one in client.list_artifacts(parent.info.run_id, "report")]
        return sorted(tags), "report/check.json" in files

    study.files.write("report/check.json", b'{"outcome": "pass"}')
    publish("a", "b")
    assert shown() == (["check", "verdict/t/a", "verdict/t/b"], True)
    study.files.remove("report/check.json")
    publish("a")
    assert shown() == (["verdict/t/a"], False)
    study.discard(study.manifest().trials()[:1])
    mirror_once(study, mlflow, close=False)
    assert (shown(), len(mlflow_runs(mlflow, name)[2])) == (([], False), 3)


def test_no_run_ends_before_it_starts(study, mlflow, name):
    first, second, *_ = study.read("trials").to_pylist()
    study.discard([TrialKey.of(first)])
    never_started = {"status": "failed", "execution": "x", "finished_at": first["finished_at"]}
    study.write("trials", TrialKey.of(first), [never_started])
    slow_clock = {"finished_at": second["started_at"] - timedelta(hours=1)}
    study.files.remove(f"trials/{file_stem(TrialKey.of(second))}.parquet")
    mirror_once(study, mlflow, close=False)
    study.write("trials", TrialKey.of(second), [second | slow_clock])
    _, parents, children = mlflow_runs(mirror_once(study, mlflow), name)
    assert [run.info.end_time >= run.info.start_time for run in parents + children] == [True] * 5


def test_a_task_counted_in_steps_is_shown_in_steps(write, roulette, mlflow, name, no_report):
    write("""
        seeds: 1
        tuning: false
        tasks: [{name: t, dataset: digits, model: mlp, steps: 25, eval_every: 10}]
        modes: [adamw]
    """)
    assert roulette(*RUN, "--study", name).code == 0
    for _ in range(2):
        client, _, (run,) = mlflow_runs(mirror_once(Store("results").study(name), mlflow), name)
    curve = client.get_metric_history(run.info.run_id, "val_loss")
    assert sorted(point.step for point in curve) == [10, 20, 25]
    totals = run.data.metrics
    assert (totals["total/steps"], totals["total/step_equivalents"]) == (25, 25)
    assert not any("epoch" in metric for metric in totals)


def test_imported_runs_are_mirrored_once(write, roulette, mlflow, name, no_report):
    runs = [("a", 1), ("a", 2), ("b", 2), ("b", 5)]
    lines = [f"t,{mode},{seed},{step},0.5,0.{step}" for mode, seed in runs for step in (30, 70)]
    write("\n".join(["task,mode,seed,step,loss,val_loss", *lines]), "runs.csv")
    judged = ("--metric", "loss", "--direction", "min", "--baseline", "a")
    assert roulette("import", "runs.csv", "--study", name, *judged).code == 0
    mirror_once(Store("results").study(name), mlflow)
    assert roulette("sync", name, "--tracking-uri", mlflow).code == 0
    client, (parent,), children = mlflow_runs(mlflow, name)
    assert (
        sorted((run.data.params["mode"], int(run.data.params["seed"])) for run in children) == runs
    )
    assert {run.info.status for run in [parent, *children]} == {"FINISHED"}
    assert {run.data.metrics["test/loss"] for run in children} == {0.5}
    curve = client.get_metric_history(children[0].info.run_id, "val_loss")
    assert sorted((point.step, point.value) for point in curve) == [(30, 0.3), (70, 0.7)]


def test_an_artifact_root_on_s3_gets_the_report(study, mlflow, name, tmp_path, monkeypatch):
    study.files.write("report/index.html", b"the report")
    MlflowClient(mlflow).create_experiment(name, "s3://bucket/results/artifacts")
    with services.s3_store(tmp_path) as uri:
        monkeypatch.setenv("MLFLOW_S3_ENDPOINT_URL", f"http://{uri.rpartition('=')[2]}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "someone")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
        _, (parent,), _ = mlflow_runs(mirror_once(study, mlflow), name)
        page = Files.at(uri).read(f"artifacts/{parent.info.run_id}/artifacts/report/index.html")
    assert page == b"the report"


def test_a_package_that_the_artifacts_need_is_named_at_the_start(study, mlflow, name, capsys):
    # No test needs Azure's package, so this fails at the import and contacts nothing.
    assert find_spec("azure") is None
    MlflowClient(mlflow).create_experiment(name, "wasbs://box@nobody.blob.core.windows.net/")
    with MirrorProcess(study, Tracking(mlflow)) as mirror:
        mirror.begin()
        assert "No module named 'azure'. Install" in wait_for(lambda: capsys.readouterr().err)
        study.files.write("report/index.html", b"the report")
        assert not mirror.finish()
    assert_mirrored(mlflow, name)


def test_on_databricks_the_experiment_lies_in_the_users_folder(study, mlflow, name, monkeypatch):
    """The workspace is a real MLflow server, with the one request that Databricks adds."""

    def who(method, path):
        return b'{"userName": "me@example.org"}' if path.endswith("/scim/v2/Me") else None

    with services.proxy(mlflow.removeprefix("http://"), who) as address:
        monkeypatch.setenv("DATABRICKS_HOST", f"http://{address}")
        monkeypatch.setenv("DATABRICKS_TOKEN", "hunter2")
        mirror_once(study, "databricks", close=False)
    assert len(mlflow_runs(mlflow, f"/Users/me@example.org/{name}")[2]) == 4
