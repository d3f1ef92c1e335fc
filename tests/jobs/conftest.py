import os
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import pytest

from ray_jobs.cli import app as cli
from ray_jobs.worker.execution import execute
from ray_jobs.worker.supervisor import Worker
from tests.jobs import services

# The environment's own commands, for jobs that call `roulette` and for `ray`.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write(text, name="suite.yaml"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(textwrap.dedent(text))
        # As in a new process, an edited plug-in is read again.
        for module in [module for module in sys.modules if module.startswith("plugin_")]:
            del sys.modules[module]
        return name

    return write


@pytest.fixture
def roulette(capsys, monkeypatch):
    """The command, in this process. Anything that starts Ray goes through `spawn`."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["roulette", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return Result(ended.value.code, *capsys.readouterr())

    return call


@pytest.fixture
def spawn():
    def call(*arguments, **environment):
        done = subprocess.run(
            ["roulette", *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=600,
            env=os.environ | environment,
        )
        return Result(done.returncode, done.stdout, done.stderr)

    return call


@pytest.fixture
def unforked(monkeypatch):
    """With --no-ray, trials train in the test's own process, where its patches reach them."""
    monkeypatch.setattr(Worker, "warm_up", lambda worker, **_: None)
    monkeypatch.setattr(Worker, "_attempt", lambda worker, order, resume: execute(order, resume))


@pytest.fixture
def no_report(monkeypatch):
    """For tests that run a study many times, and never look at its report's files."""
    monkeypatch.setattr("ray_jobs.cli.results.write_report", lambda *_, **__: None)


@pytest.fixture(scope="session")
def mlflow(tmp_path_factory):
    with services.mlflow_server(tmp_path_factory.mktemp("mlflow")) as url:
        yield url
