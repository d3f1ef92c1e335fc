"""Budgets in steps, accumulation, parameter groups and schedules."""

import copy
import math

import pytest
import torch
from torch import nn

from tests.benchmarks.workloads.regression import EVERY_KIND, Noisy, losses

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_accumulating_equals_one_large_batch(task, train, kind):
    budget = "steps: 12, eval_every: 3"
    small = train(EVERY_KIND[kind], task(f"{budget}, batch_size: 5, accumulate: 2"))
    large = train(EVERY_KIND[kind], task(f"{budget}, batch_size: 10"))
    # Muon rounds to bfloat16, which magnifies a gradient's last bit.
    tolerance = 1e-2 if kind == "fast" else 1e-4
    torch.testing.assert_close(losses(small), losses(large), rtol=tolerance, atol=0)


def test_how_often_a_run_is_validated_does_not_change_what_it_trains(task, train):
    parts = {"train": Noisy(), "model": lambda: nn.Sequential(nn.Dropout(0.2), nn.Linear(3, 1))}
    often, once = (
        losses(train("adamw-cosine", task(f"steps: 7, eval_every: {every}", **parts)))
        for every in (2, 7)
    )
    assert [row[0] for row in often] == [2, 4, 6, 7]
    assert often[-1][2] == once[-1][2]


@pytest.mark.parametrize("mode", [*EVERY_KIND.values(), "muon", "schedule-free", "soap"])
def test_a_group_with_no_learning_rate_stays_as_it_was(task, begin, mode):
    strategy = begin(mode, task("steps: 12, eval_every: 3, groups: [{match: '0.*', lr_scale: 0}]"))
    before = copy.deepcopy(strategy.trainer.model.state_dict())
    while not strategy.done:
        strategy.advance()
    after = strategy.last_weights()
    moved = {name for name in before if not torch.allclose(before[name], after[name], 1e-6, 1e-7)}
    assert moved == {"2.weight", "2.bias"}


def test_groups_are_torchs_parameter_groups(task, begin):
    groups = "[{match: '0.*', lr_scale: 0.1}, {match: 2.bias, weight_decay: 3}]"
    strategy = begin(
        "{name: x, optimizer: adamw, args: {lr: 0.1, weight_decay: 0.5}, schedule: linear}",
        task(f"epochs: 1, clip_norm: null, groups: {groups}"),
    )
    trainer = strategy.trainer
    model = copy.deepcopy(trainer.model)
    by_hand = [
        {"params": model[0].parameters(), "lr": 0.01},
        {"params": [model[2].weight]},
        {"params": [model[2].bias], "weight_decay": 3},
    ]
    optimizer = torch.optim.AdamW(by_hand, lr=0.1, weight_decay=0.5)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, total_iters=3)
    batches = trainer.workload.batches(trainer.sampling, 0)
    for _ in range(3):
        optimizer.zero_grad()
        trainer.workload.loss(model, next(batches)[0]).backward()
        optimizer.step()
        decay.step()
    strategy.advance()
    torch.testing.assert_close(trainer.model.state_dict(), model.state_dict())


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("{warmup_steps: 4}", [0.25, 0.5, 0.75, 1, 1, 1]),
        ("{name: linear, warmup_steps: 2, final: 0.2}", [0.5, 1, 1, 0.8, 0.6, 0.4]),
        (
            "{name: cosine, final: 0.5}",
            [0.75 + 0.25 * math.cos(math.pi * step / 6) for step in range(6)],
        ),
        ("{name: wsd, decay: 0.5, final: 0.1}", [1, 1, 1, 1, 0.7, 0.4]),
        ("wsd", [1] * 17 + [0.75, 0.5, 0.25]),
    ],
)
def test_the_learning_rate_of_each_step(task, train, schedule, expected):
    strategy = train(
        f"{{name: x, optimizer: sgd, args: {{lr: 0.01}}, schedule: {schedule}}}",
        task(f"steps: {len(expected)}, eval_every: 1, accumulate: 2"),
    )
    assert [100 * row.lr for row in strategy.history.epochs] == pytest.approx(expected)


def test_the_roulette_on_a_task_of_steps_warms_up_for_17_turns_of_100(task, train):
    rows = train("roulette", task("steps: 100, eval_every: 1")).history.epochs
    assert [row.optimizer == "sgd" for row in rows[:18]] == [True] * 17 + [False]
    assert len({row.optimizer for row in rows[17:]}) > 3
