"""A run with no cluster to join: real Ray, real MLflow on SQLite."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch

from tests.jobs.studies import TINY, assert_mirrored, mlflow_runs, numbers, rows
from tests.jobs.test_isolation import CAUSES, CRASHING, assert_each_failed_alone, suite

NAMESPACE = ["unshare", "--map-root-user", "--net"]
# An interface with a default route, so that a program that wanted to leave would try.
NETWORK = """
    ip link set lo up
    ip link add out type veth peer name nowhere
    ip address add 198.51.100.2/24 dev out
    ip link set out up
    ip route add default via 198.51.100.1 onlink dev out
    exec "$@"
"""


def can_record():
    tools = all(map(shutil.which, ("unshare", "ip", "strace")))
    return (
        tools
        and subprocess.run(
            [*NAMESPACE, "sh", "-ec", NETWORK, "_", "strace", "true"], capture_output=True
        ).returncode
        == 0
    )


def database():
    return f"sqlite:///{Path('results/mlflow.db').absolute()}"


def test_ray_gives_the_numbers_of_one_process_and_a_rerun_adds_nothing(write, spawn, roulette):
    write(TINY)
    result = spawn("run", "suite.yaml")
    assert result.code == 0
    assert all(
        re.match(r"tiny: |\[\d/4\] digits|Decoding", line) for line in result.err.splitlines()
    ), result.err
    assert "roulette ui" in result.out
    roulette("run", "suite.yaml", "--no-ray", "--store", "alone")
    assert numbers() == numbers(store="alone")
    assert_mirrored(database())
    client, (parent,), children = mlflow_runs(database())
    assert parent.data.tags["verdict/digits/roulette"] in (
        "better",
        "worse",
        "equivalent",
        "undecided",
    )
    assert "report/index.html" in [
        file.path for file in client.list_artifacts(parent.info.run_id, "report")
    ]

    trials = rows("trials")
    assert "0 trials to train" in spawn("run", "suite.yaml").err
    assert rows("trials") == trials
    assert {run.info.run_id for run in mlflow_runs(database())[2]} == {
        run.info.run_id for run in children
    }
    assert sorted(os.listdir()) == ["alone", "results", "suite.yaml"]  # noqa: PTH208


@pytest.mark.skipif(not can_record(), reason="needs network namespaces, ip and strace")
def test_a_local_run_contacts_nobody_and_listens_on_loopback(write, tmp_path):
    write(TINY.replace("seeds: 2", "seeds: 1"))
    # Nothing of the tests' own precautions, nor the signs of CI that silence MLflow's telemetry.
    environment = {name: os.environ[name] for name in {"PATH", "PYTHONPATH"} & os.environ.keys()}
    environment["HOME"] = str(tmp_path)
    trace = [
        "strace",
        "-f",
        "-qq",
        "--seccomp-bpf",
        "-e",
        "trace=connect,bind,sendto,sendmsg,sendmmsg",
        "-s",
        "0",
        "-o",
        "calls",
    ]
    command = [*NAMESPACE, "sh", "-ec", NETWORK, "_", *trace, "roulette", "run", "suite.yaml"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    calls = Path("calls").read_text().splitlines()
    addresses = [
        (call, address)
        for call in calls
        for address in re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', call)
    ]
    assert len(addresses) > 20
    outside = [
        call
        for call, address in addresses
        if address not in ("127.0.0.1", "::1", "::ffff:127.0.0.1") or "htons(53)" in call
    ]
    assert outside == []
    assert len(mlflow_runs(database())[2]) == 2


def test_a_hang_and_a_segfault_fail_alone_and_a_gpu_that_torch_cannot_use_is_left(write, spawn):
    write(CRASHING, "own.py")
    write(suite(*CAUSES, "adamw", extra="stall_seconds: 3"))
    # Ray advertises a GPU on Apple Silicon in the same way.
    result = spawn("run", "suite.yaml", RAY_OVERRIDE_RESOURCES='{"GPU": 1}')
    assert result.code == 1, result.err
    assert_each_failed_alone()
    assert_mirrored(database())
    assert ("Training on the CPU" in result.err) != torch.cuda.is_available()


def test_a_trial_that_keeps_losing_its_worker_ends_the_run_with_code_4(write, spawn):
    write(
        """
        import os, socket, psutil, torch

        def peers():
            for connection in psutil.Process().net_connections("unix"):
                with socket.socket(fileno=os.dup(connection.fd)) as channel:
                    yield psutil.Process(channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED))

        class Loses(torch.optim.SGD):
            def step(self):
                actor = next(p for p in peers() if p.cmdline()[0].startswith("ray::ResourceTrain"))
                actor.kill()
                actor.wait()
        """,
        "own.py",
    )
    write(suite("Loses", "adamw"))
    result = spawn("run", "suite.yaml")
    assert (result.code, "lost a worker or its node 4 times" in result.err) == (4, True), result.err
    assert_each_failed_alone({"Loses": "its worker or node was lost"})


@pytest.mark.skipif(torch.cuda.is_available(), reason="each worker on a GPU imports torch itself")
def test_workers_share_one_import_of_torch_and_outlive_its_process(write, spawn, tmp_path):
    write(
        f"""
        import pathlib, psutil, torch

        class KillsIt(torch.optim.SGD):
            def step(self):
                note, shared = pathlib.Path("{tmp_path}/killed"), psutil.Process().parent().parent()
                if not note.exists():
                    note.write_text(" ".join(shared.cmdline()))
                    shared.kill()
                    shared.wait()
                super().step()
        """,
        "own.py",
    )
    write(suite("KillsIt", seeds=2))
    result = spawn("run", "suite.yaml")
    assert result.code == 0, result.err
    assert "ray_jobs.worker.serving" in (tmp_path / "killed").read_text()
    assert [row["status"] for row in rows("trials")] == ["finished"] * 2


@pytest.mark.skipif(torch.cuda.is_available(), reason="on a GPU, Ray gives out the devices")
def test_a_lone_trial_needs_no_ray_and_is_mirrored_all_the_same(write, spawn, roulette, tmp_path):
    write("raise ImportError('Ray was imported')", "hidden/ray.py")
    without_ray = {"PYTHONPATH": str(tmp_path / "hidden")}
    write(suite("sgd", "adamw"))
    assert "Ray was imported" in spawn("run", "suite.yaml", **without_ray).err
    for options in (["--only", "sgd"], []):
        result = spawn("run", "suite.yaml", *options, **without_ray)
        assert (result.code, "1 trial to train" in result.err) == (0, True), result.err
    roulette("run", "suite.yaml", "--no-ray", "--store", "alone")
    assert numbers() == numbers(store="alone")
    assert_mirrored(database())
