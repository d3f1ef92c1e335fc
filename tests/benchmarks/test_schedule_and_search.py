import numpy as np
import pytest
import torch

from benchmarks.schedule import Schedule
from benchmarks.search import Range, Tuning

schedulers = torch.optim.lr_scheduler


@pytest.mark.parametrize(
    ("schedule", "torchs"),
    [
        ({"name": "cosine"}, lambda sgd: schedulers.CosineAnnealingLR(sgd, 40)),
        ({"name": "linear"}, lambda sgd: schedulers.LinearLR(sgd, 1, 0, 40)),
        (
            {"name": "step", "at": [2, 7], "factor": 0.5},
            lambda sgd: schedulers.MultiStepLR(sgd, [8, 28], 0.5),
        ),
    ],
)
def test_schedules_match_torchs(schedule, torchs):
    sgd = torch.optim.SGD([torch.zeros(1)], lr=1)
    scheduler = torchs(sgd)
    for step in range(40):
        assert Schedule(**schedule).multiplier(step, 4, 10) == pytest.approx(
            sgd.param_groups[0]["lr"]
        )
        sgd.step()
        scheduler.step()


def test_decay_starts_after_the_warm_up():
    schedule = Schedule(name="linear", warmup_epochs=1)
    assert [schedule.multiplier(step, 4, 2) for step in range(8)] == [
        0.25,
        0.5,
        0.75,
        1,
        1,
        0.75,
        0.5,
        0.25,
    ]


def test_search_points_cover_each_range_evenly():
    ranges = {
        "lr": Range(loguniform=(1e-4, 1)),
        "momentum": Range(uniform=(0.9, 0.999)),
        "k": Range(integer=(1, 3)),
        "kind": Range(choice=("a", True)),
    }
    points = Tuning(trials=16).points(ranges)
    decades = np.floor(np.log10([point["lr"] for point in points]))
    assert np.unique(decades, return_counts=True)[1].tolist() == [4, 4, 4, 4]
    assert all(0.9 <= point["momentum"] <= 0.999 for point in points)
    assert {point["k"] for point in points} == {1, 2, 3}
    assert {point["kind"] for point in points} == {"a", True}


def test_a_larger_budget_keeps_the_points_of_a_smaller_one():
    ranges = {"lr": Range(loguniform=(1e-4, 1))}
    assert Tuning(trials=9).points(ranges)[:4] == Tuning(trials=4).points(ranges)
    assert Tuning(trials=4, seed=1).points(ranges) != Tuning(trials=4).points(ranges)
