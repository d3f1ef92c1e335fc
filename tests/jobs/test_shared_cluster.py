"""`ray job submit` on a head and two worker nodes, with S3 and an MLflow server."""

import contextlib
import os
import random
import signal
import subprocess
import time
import uuid
from collections import Counter

import pytest

from analysis.store import Store
from tests.jobs import services
from tests.jobs.studies import FAULTY, TINY, assert_mirrored, mlflow_runs, numbers, rows, wait_for

KILLS = ("worker", "node", "SIGKILL", "SIGTERM", "SIGINT", "ray job stop")
SLOW_SUITE = """
    seeds: {seeds}
    tuning: false
    checkpoints: {{every_seconds: 0}}
    tasks: [{{use: digits, epochs: 20, model: 'slow.py:build'}}]
    modes: [{{use: roulette, args: {{warmup_epochs: 2}}}}, adamw-cosine]
"""
# It takes its time for as long as the folder exists, and says there which processes train.
SLOW_MODEL = """
    import os, pathlib, sys, time
    from torch import nn

    def dawdle(module, inputs):
        folder = pathlib.Path({folder!r})
        is_a_trial = "worker.serving" in " ".join(sys.orig_argv)  # The driver tries a step too.
        if module.training and is_a_trial and folder.exists():
            (folder / str(os.getpid())).touch()
            time.sleep(0.04)

    def build(shape, outputs):
        model = nn.Sequential(nn.Flatten(), nn.Dropout(0.1), nn.Linear(64, outputs))
        model.register_forward_pre_hook(dawdle)
        return model
"""


@pytest.fixture(scope="module")
def cluster():
    with services.ray_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with services.s3_store(tmp_path_factory.mktemp("s3")) as uri:
        yield uri


def submit_command(job, store, mlflow, *arguments):
    # In the environment, since Ray itself logs a job's command line.
    variables = (
        f'{{"env_vars": {{"ROULETTE_STORE": "{store}", "MLFLOW_TRACKING_URI": "{mlflow}"}}}}'
    )
    options = ["--submission-id", job, "--working-dir", ".", "--runtime-env-json", variables]
    return ["ray", "job", "submit", *options, "--", "roulette", "run", *arguments]


def submit(cluster, *arguments):
    command = submit_command(uuid.uuid4().hex, *arguments)
    return subprocess.run(
        command,
        env=cluster.client,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )


def test_a_job_stores_in_s3_and_mlflow_and_fails_if_a_trial_does(write, cluster, s3, mlflow):
    write(FAULTY, "study/faulty.py")
    write("x,y\n" + "".join(f"{i},{i % 3}\n" for i in range(50)), "study/table.csv")
    table = (
        "{name: t, model: mlp, epochs: 2, dataset: {path: table.csv, target: y, kind: regression}}"
    )
    suite = TINY.replace("adamw]", "adamw, {name: bad, optimizer: 'faulty.py:Raises'}]")
    write(suite.replace("epochs: 4}", f"epochs: 4}}, {table}"), "study/suite.yaml")
    job = submit(cluster, s3, mlflow, "study/suite.yaml", "--study", "job")
    assert job.returncode == 1, job.stdout
    statuses = Counter((row["mode"], row["status"]) for row in rows("trials", "job", s3))
    assert statuses == {
        ("roulette", "finished"): 4,
        ("adamw", "finished"): 4,
        ("bad", "failed"): 4,
    }, job.stdout
    assert "[12/12]" in job.stdout
    assert_mirrored(mlflow, "job", s3)
    _, parents, children = mlflow_runs(mlflow, "job")
    study = Store(s3).study("job").files
    assert (
        "hunter2"
        not in f"{job.stdout}{parents}{children}{study.read('study.json')}{study.read('report/index.html')}{rows('trials', 'job', s3)}"
    )


def test_a_store_in_the_jobs_own_folder_is_refused(write, cluster, mlflow):
    write(TINY)
    job = submit(cluster, "results", mlflow, "suite.yaml")
    assert (job.returncode, "lies in the job's temporary folder" in job.stdout) == (1, True), (
        job.stdout
    )


def test_a_request_that_no_node_can_meet_is_refused(write, spawn, cluster):
    write(TINY + "    resources: {gpus: 0.5}")
    result = spawn("run", "suite.yaml", **cluster.driver)
    assert (result.code, "no node that this cluster has or can start" in result.err) == (2, True), (
        result.err
    )


def test_a_store_that_workers_cannot_see_is_refused(write, spawn, cluster):
    write(TINY)
    # Each process finds a folder of its own under this one path, as each node would.
    result = spawn("run", "suite.yaml", "--store", "/proc/self/cwd/results", **cluster.driver)
    assert (result.code, "workers cannot see" in result.err) == (2, True), result.err


class Saboteur:
    """Runs one study again and again, and harms each run in the way asked for."""

    def __init__(self, cluster, store, mlflow, study, workers):
        self.cluster, self.store, self.mlflow, self.study = cluster, store, mlflow, study
        self.workers, self.stack = workers, contextlib.ExitStack()
        self.driver = self.job = None

    def strike(self, kill, delay):
        """False if the study ended first."""
        if (
            self.driver
            and (kill == "ray job stop") != bool(self.job)
            and kill not in ("worker", "node")
        ):
            self.stop()
        self.driver = self.driver or self.start(as_job=kill == "ray job stop")
        for worker in self.workers.iterdir():
            worker.unlink()
        wait_for(lambda: self.driver.poll() is not None or any(self.workers.iterdir()))
        time.sleep(delay)
        if self.driver.poll() is not None or not any(self.workers.iterdir()):
            return False
        if kill == "worker":
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(next(self.workers.iterdir()).name), signal.SIGKILL)
        elif kill == "node":
            self.cluster.replace_a_node()
        else:
            self.stop(kill)
        return True

    def start(self, as_job):
        arguments = ["suite.yaml", "--study", self.study]
        self.job = uuid.uuid4().hex if as_job else None
        command = [
            "roulette",
            "run",
            *arguments,
            "--store",
            self.store,
            "--tracking-uri",
            self.mlflow,
        ]
        if as_job:
            command = submit_command(self.job, self.store, self.mlflow, *arguments)
        environment = self.cluster.client if as_job else self.cluster.driver
        return self.stack.enter_context(services.running(command, env=environment))

    def stop(self, kill="SIGTERM"):
        if self.job:
            subprocess.run(["ray", "job", "stop", self.job], env=self.cluster.client, check=True)
        else:
            self.driver.send_signal(getattr(signal, kill))
        code = self.driver.wait(120)
        assert self.job or code in (0, -9 if kill == "SIGKILL" else 130)
        self.driver = None

    def finish(self):
        """A trial that lost its worker too often has failed, and the next run trains it."""
        if self.driver is None or self.driver.wait(600) != 0:
            assert self.start(as_job=False).wait(600) == 0


@pytest.fixture
def survive(write, roulette, s3, mlflow, tmp_path_factory):
    """Strikes at one study until it ends, checks it, and gives the kills that were made."""
    workers, calm = tmp_path_factory.mktemp("saboteur") / "workers", tmp_path_factory.mktemp("calm")
    write(SLOW_MODEL.format(folder=str(workers)), "slow.py")

    def survive(cluster, kills, seeds):
        write(SLOW_SUITE.format(seeds=seeds))
        assert roulette("run", "suite.yaml", "--no-ray", "--store", calm).code == 0
        workers.mkdir()
        saboteur, made = Saboteur(cluster, s3, mlflow, uuid.uuid4().hex, workers), []
        with saboteur.stack:
            for kill, delay in kills:
                if not saboteur.strike(kill, delay):
                    break
                made.append(kill)
            workers.rename(workers.with_name(saboteur.study))
            saboteur.finish()
        assert numbers(saboteur.study, s3) == numbers("suite", calm)
        assert_mirrored(mlflow, saboteur.study, s3)
        assert not (Store(s3).study(saboteur.study).files / "_checkpoints").entries()
        return made

    return survive


def test_every_kind_of_kill_leaves_the_scores_of_an_undisturbed_study(survive, cluster):
    assert survive(cluster, [(kill, 2.5) for kill in KILLS], seeds=10) == list(KILLS)


def test_soak(survive, request, capsys):
    wanted, chance = request.config.getoption("--kills"), random.Random(0)
    if not wanted:
        pytest.skip("runs with --kills N")
    made = []
    while len(made) < wanted:
        kills = [(chance.choice(KILLS), chance.uniform(0, 5)) for _ in range(wanted - len(made))]
        with services.ray_cluster() as cluster:
            made += survive(cluster, kills[:10], seeds=10)
        with capsys.disabled():
            print(f"\nA study is whole. Kills so far: {dict(Counter(made))}")
    assert len(made) == wanted
