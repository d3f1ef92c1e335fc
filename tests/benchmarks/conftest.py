import textwrap

import pytest

from benchmarks.paths import Paths
from benchmarks.runtime import Runtime
from benchmarks.suite import load_suite
from benchmarks.training import start
from benchmarks.trial import Trial


@pytest.fixture
def write(tmp_path):
    def write(text, name="suite.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return str(path)

    return write


@pytest.fixture
def suite_paths(tmp_path):
    return Paths(tmp_path, str(tmp_path / "data"), tmp_path / "cache")


@pytest.fixture
def begin(write, suite_paths):
    """`begin(mode, task)` starts a trial of two YAML entries."""

    def begin(mode, task="{use: digits, epochs: 3}", *, seed=1, precision="fp32", gpus=0):
        suite = load_suite(write(f"tasks: [{task}]\nmodes: [{mode}]")).suite
        task = suite.tasks[0].model_copy(update={"precision": precision})
        trial = Trial(task, suite.modes[0], seed, task.prepare(suite_paths))
        return start(trial, suite_paths, Runtime(gpus=gpus))

    return begin


@pytest.fixture
def train(begin):
    def train(*args, **kwargs):
        strategy = begin(*args, **kwargs)
        while not strategy.done:
            strategy.advance()
        return strategy

    return train
