"""The cluster files, as far as they can be checked without a cloud."""

import json
import re
from importlib import resources
from pathlib import Path

import jsonschema
import pytest
from ray.core.generated import autoscaler_pb2
from ruamel.yaml import YAML

from benchmarks.errors import InputError
from benchmarks.suite import Resources
from ray_jobs.executors.tune import capacity

ROOT = Path(__file__).parents[2]
CLUSTER = YAML(typ="safe").load(ROOT / "cluster.yaml")


def test_cluster_yaml_fits_rays_schema():
    schema = json.loads(resources.files("ray.autoscaler").joinpath("ray-schema.json").read_text())
    assert list(jsonschema.Draft7Validator(schema).iter_errors(CLUSTER)) == []


def test_cluster_yaml_inherits_no_open_default():
    defaults = YAML(typ="safe").load(
        resources.files("ray.autoscaler").joinpath("aws/defaults.yaml").read_text()
    )
    assert {key for key in defaults if key.endswith("commands")} <= CLUSTER.keys()
    assert CLUSTER["auth_mode"] == "token"
    assert set(re.findall(r"\d+\.\d+\.\d+\.\d+", json.dumps(CLUSTER))) == {"127.0.0.1"}
    for node in CLUSTER["available_node_types"].values():
        assert {"SecurityGroupIds", "IamInstanceProfile"} <= node["node_config"].keys()
    assert all((ROOT / source).exists() for source in CLUSTER["file_mounts"].values())


def test_the_kuberay_job_names_the_pinned_ray():
    job = YAML(typ="safe").load(ROOT / "docs/examples/kuberay-rayjob.yaml")
    assert (
        f"ray=={job['spec']['rayClusterSpec']['rayVersion']}\n"
        in (ROOT / "constraints.txt").read_text()
    )


def test_trials_ask_for_gpus_that_the_autoscaler_has_yet_to_start(monkeypatch):
    groups = [
        autoscaler_pb2.NodeGroupConfig(
            resources=node["resources"], max_count=node.get("max_workers", 0)
        )
        for node in CLUSTER["available_node_types"].values()
    ]
    monkeypatch.setattr(
        capacity.ray, "nodes", lambda: [{"Alive": True, "Resources": {"memory": 1}}]
    )
    monkeypatch.setattr(
        capacity.cluster_state,
        "get_cluster_config",
        lambda: autoscaler_pb2.ClusterConfig(node_group_configs=groups),
    )
    shapes = capacity.node_shapes()
    assert capacity.fit(Resources(), shapes).gpus == 1
    assert capacity.fit(Resources(gpus=0.25), shapes).gpus == 0.25
    with pytest.raises(InputError, match="4 CPUs and 1 GPUs"):
        capacity.fit(Resources(cpus=5), shapes)
