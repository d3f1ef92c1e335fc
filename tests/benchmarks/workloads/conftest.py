import io
import sys
from types import ModuleType

import pytest
import torch

from benchmarks import Workload
from tests.benchmarks.workloads.regression import usual_parts


@pytest.fixture
def task(monkeypatch):
    """`task(recipe, **parts)` is the YAML entry of a small regression with some parts replaced."""

    def task(recipe="epochs: 2", build=None, **parts):
        module = ModuleType("job")
        module.build = build or (lambda: Workload(**usual_parts() | parts))
        monkeypatch.setitem(sys.modules, "job", module)
        size = "" if "batch_size" in recipe else ", batch_size: 8"
        return f"{{name: mine, workload: 'job:build', {recipe}{size}}}"

    return task


@pytest.fixture
def train_with_resumes(begin):
    """Each interval is trained by a new trial, from the checkpoint of the one before."""

    def train(*args):
        strategy = begin(*args)
        strategy.advance()
        while not strategy.done:
            torch.save(strategy.state_dict(), saved := io.BytesIO())
            strategy = begin(*args)
            strategy.load_state_dict(torch.load(io.BytesIO(saved.getvalue()), weights_only=True))
            strategy.advance()
        return strategy

    return train
