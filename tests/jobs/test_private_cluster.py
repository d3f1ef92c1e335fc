"""A run with no cluster to join: real Ray, real MLflow on SQLite."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.jobs.studies import FAULTY, TINY, assert_mirrored, mlflow_runs, numbers, rows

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
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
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


def test_a_trial_that_keeps_killing_its_worker_is_stored_as_failed(write, spawn):
    write(FAULTY, "faulty.py")
    write(
        "name: tiny\nseeds: 1\ntasks: [{use: digits, epochs: 2}]\nmodes: [adamw, {name: bad, optimizer: 'faulty.py:Dies'}]"
    )
    result = spawn("run", "suite.yaml")
    assert result.code == 1
    assert [(row["mode"], row["status"]) for row in rows("trials")] == [
        ("adamw", "finished"),
        ("bad", "failed"),
    ]
    assert "died" in rows("trials")[1]["error"]
    assert_mirrored(database())
