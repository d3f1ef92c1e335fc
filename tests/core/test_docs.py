"""The program that opens each page runs as it stands, and learns."""

import re
from pathlib import Path

import pytest
import torch

pytestmark = pytest.mark.quick


@pytest.fixture
def run_first_example(tmp_path, monkeypatch):
    def run(page):
        text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
        monkeypatch.chdir(tmp_path)
        exec(re.search(r"(?s)```python\n(.*?)```", text)[1], names := {})
        return names

    return run


def test_the_roulettes_example_draws_all_six_members_in_five_epochs(run_first_example):
    names = run_first_example("optimizer.md")
    model, points, optimizer = names["model"], names["points"], names["optimizer"]
    assert (model(points).argmax(1) == points[:, :3].argmax(1)).float().mean() > 0.9
    assert optimizer.warmup_steps == 27  # 17% of 160
    assert len({event.member for event in optimizer.pop_events()} - {"sgd"}) == 6


def test_resamplings_example_ends_with_its_best_weights_and_a_checkpoint(run_first_example):
    names = run_first_example("resampling.md")
    assert names["val_accuracy"]() == names["search"].best_score > 0.9
    assert torch.load("search.pt", weights_only=True)["candidates"] == ["adamw", "sgd", "soap"]
