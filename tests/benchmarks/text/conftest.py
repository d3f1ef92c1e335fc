import pytest
import torch

from benchmarks.task import Task

TINY = {"name": "gpt", "layers": 1, "heads": 2, "width": 8, "context": 8}


@pytest.fixture
def open_text(suite_paths):
    """The workload of a `dataset` block, whose `text` is by default a.txt."""

    def open_text(model=TINY, **dataset):
        block = {"name": "t", "dataset": {"text": "a.txt"} | dataset, "model": model, "steps": 1}
        return Task.model_validate(block).open(suite_paths, 0, torch.device("cpu"))

    return open_text
