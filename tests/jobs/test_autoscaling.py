"""A head with no CPUs and no workers, under Ray's real autoscaler."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
import torch

from tests.jobs import services
from tests.jobs.studies import rows

ROOT = Path(__file__).parents[2]
SUITE = (
    "name: tiny\nseeds: 1\ntuning: false\ntasks: [{use: digits, epochs: 2}]\nmodes: [sgd, adamw]\n"
)


def outcomes(study="tiny", store="results"):
    return {(row["status"], row["gpu_share"]) for row in rows("trials", study, store)}


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a GPU that torch cannot use")
def test_the_documented_job_gets_a_worker_whose_useless_gpu_is_left_alone(
    write, spawn, tmp_path_factory
):
    """Version 2, which `ray up` and the KubeRay example start."""
    page, store = (ROOT / "docs/cluster.md").read_text(), tmp_path_factory.mktemp("store")
    write(re.search(r"```yaml\n(.*?)```", page, re.S)[1], "my-suite.yaml")
    command = re.search(r"```sh\n(.*?)```", page, re.S)[1]
    command = shlex.split(command.replace("s3://my-bucket/results", str(store)))
    with services.autoscaled_cluster(2, takes_jobs=True, CPU=1, GPU=1) as cluster:
        job = subprocess.run(
            command, env=cluster.client, capture_output=True, text=True, timeout=600
        )
        assert job.returncode == 0, job.stdout + job.stderr
        assert "Waiting for a node with 1 CPU and 1 GPU" in job.stdout
        assert "Training on the CPU, since torch cannot use the GPU" in job.stdout
        assert outcomes("my-suite", store) == {("finished", 0)}
        for wanted, refusal in (("gpus: 1", "torch cannot use one"), ("cpus: 5", "or can start")):
            write(f"{SUITE}resources: {{{wanted}}}")
            result = spawn("run", "suite.yaml", **cluster.driver)
            assert (result.code, refusal in result.err) == (2, True), result.err


def test_where_no_node_type_has_a_gpu_a_cpu_worker_is_started(write, spawn):
    write(SUITE)
    with services.autoscaled_cluster(1, CPU=1) as cluster:
        result = spawn("run", "suite.yaml", **cluster.driver)
    assert result.code == 0, result.err
    assert outcomes() == {("finished", 0)}


@pytest.mark.parametrize("version", [1, 2])
def test_a_node_that_never_starts_ends_the_run_with_its_cause_and_code_4(write, spawn, version):
    write(SUITE)
    # Ray refuses to start a node with so small an object store.
    with services.autoscaled_cluster(version, CPU=1, GPU=1, object_store_memory=1) as cluster:
        result = spawn("run", "suite.yaml", **cluster.driver | {"ROULETTE_NODE_WAIT_SECONDS": "15"})
    assert result.code == 4, result.err
    assert "no node with 1 CPU and 1 GPU has come" in result.err
    assert "could not start worker" in result.err
