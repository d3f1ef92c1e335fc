import contextlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from analysis.store import Store, TrialKey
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


def mirror_once(study, uri, *, close=True):
    mirror = StudyMirror(study, Tracking(uri, None), on_progress=lambda: None)
    mirror.update()
    if close:
        mirror.close(publish=True)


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
        with ThreadingHTTPServer(("127.0.0.1", 0), Broken) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            yield server.server_port
            server.shutdown()
    elif fault == "hangs":
        with socket.create_server(("127.0.0.1", 0)) as server:
            yield server.getsockname()[1]
    else:
        yield services.free_port()


@pytest.mark.parametrize("fault", ["refuses", "500"])
def test_a_faulty_server_costs_one_warning(study, capsys, fault):
    with (
        faulty_server(fault) as port,
        MirrorProcess(study, Tracking(f"http://me:hunter2@127.0.0.1:{port}", None)) as mirror,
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

    with MirrorProcess(study, Tracking(mlflow, None)) as mirror:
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
        _, parents, children = mlflow_runs(f"http://127.0.0.1:{port}", odd)
    by_name = {run.info.run_name: run for run in parents}
    assert by_name.keys() == {odd, f"{odd} (search)"}
    assert by_name[odd].data.tags["check"] in ("pass", "cannot decide")
    assert (len(children), {run.data.params["task"] for run in children}) == (8, {f"../{odd}"})
