import pytest
import torch

from benchmarks.schedule import Schedule
from benchmarks.training.budget import Budget

pytestmark = pytest.mark.quick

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
        assert Schedule(**schedule).multiplier(step, Budget(40, 4, 1)) == pytest.approx(
            sgd.param_groups[0]["lr"]
        )
        sgd.step()
        scheduler.step()


def test_decay_starts_after_the_warm_up():
    schedule = Schedule(name="linear", warmup_epochs=1)
    assert [schedule.multiplier(step, Budget(8, 4, 1)) for step in range(8)] == [
        0.25,
        0.5,
        0.75,
        1,
        1,
        0.75,
        0.5,
        0.25,
    ]
