"""The cluster files, as far as they can be checked without a cloud."""

import json
import re
import tomllib
from importlib import resources
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML

pytestmark = pytest.mark.quick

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


@pytest.mark.parametrize(
    ("file", "pattern"),
    [
        ("cluster.yaml", r"uv venv .*--python (\S+)"),
        ("docs/examples/Dockerfile", r"FROM python:(\S+)"),
        (".github/workflows/nightly.yml", r'python-version: "(.*)"'),
    ],
)
def test_every_node_gets_the_projects_python(file, pattern):
    wanted = (ROOT / ".python-version").read_text().split()
    assert re.findall(pattern, (ROOT / file).read_text()) == wanted


def test_nodes_and_images_get_every_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    needed = {*project["tool"]["importlinter"]["root_packages"], project["project"]["readme"]}
    assert needed <= set(CLUSTER["file_mounts"].values())
    copies = re.findall(r"^COPY (.*)", (ROOT / "docs/examples/Dockerfile").read_text(), re.M)
    assert needed <= set(" ".join(copies).split())
