from types import SimpleNamespace

import pytest
import torch

from benchmarks.paths import Paths
from benchmarks.workloads.models import ModelSpec, build_model


@pytest.fixture
def build(tmp_path):
    """Build a `model:` block, from seed 0, for data of the given shape."""

    def build(block, input_shape, outputs, **table):
        feed = SimpleNamespace(input_shape=input_shape, outputs=outputs, **table)
        torch.manual_seed(0)
        paths = Paths(tmp_path, str(tmp_path), tmp_path)
        return build_model(ModelSpec.model_validate(block), feed, paths)

    return build
