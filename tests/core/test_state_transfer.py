"""Rates, state and memory when one member takes over from another."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from roulette_core import Roulette, evaluation_weights

pytestmark = pytest.mark.quick


def evicting(params, pool, backup, **settings):
    """A roulette that evicts its member after the scores 0.9 and 0.1."""
    fixed = {"steps_per_epoch": None, "warmup_epochs": 0, "catastrophic_limit": 1}
    return Roulette(params, pool=[pool], backups=[backup], **fixed | settings)


def epochs(problem, optimizer, scores, steps=1):
    for score in scores:
        problem.train(optimizer, steps)
        optimizer.end_epoch(score)


def state_size(optimizer):
    """Saved state, in units of the parameters' size."""
    members = optimizer.state_dict()["roulette"]["pool"]["members"].values()
    first = [member["state"][0] for member in members]
    return sum(torch.is_tensor(v) and v.ndim > 0 for state in first for v in state.values())


@pytest.mark.parametrize(
    ("evicted", "backup", "first_turn", "later"),
    [
        ("sgd", "radam", 1e-5, 1e-3),
        ("adam", "sgd", 1.0, 0.1),
        ("adam", "radam", 1e-3, 1e-3),
        ("sgd", "ranger", 7e-4, 7e-4),
        ("sgd", {"name": "lion", "args": {"lr": 1e-3}}, 3e-4, 1e-3),
        ("adam", {"name": "adahessian", "args": {"lr": 0.01}}, 0.15, 0.01),
    ],
)
def test_a_replacements_rate_is_scaled_for_one_turn(evicted, backup, first_turn, later, problem):
    optimizer = evicting(problem.params, evicted, backup, lr=2e-3)
    epochs(problem, optimizer, [0.9, 0.1, 0.9])
    assert optimizer.current_lr == pytest.approx(2 * first_turn)
    epochs(problem, optimizer, [0.9])
    assert optimizer.current_lr == pytest.approx(2 * later)


def test_the_scaled_lr_is_the_one_that_moves_the_weights(problem):
    optimizer = evicting(problem.params, "sgd", "amsgrad")
    epochs(problem, optimizer, [0.9, 0.1])
    before = problem.weights()
    moved = (problem.train(optimizer) - before).abs().median()
    assert moved.item() == pytest.approx(1e-5, rel=0.01)  # Adam's first step is its rate


@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**32 - 1), st.sampled_from(["switches", "replacements", "never"]))
def test_rates_never_drift(seed, scaling):
    own = {"sgd": 0.1, "adam": 1e-3, "adamw": 1e-3, "lion": 1e-5}
    factors = {
        ("sgd", "adam"): 0.01,
        ("sgd", "adamw"): 0.01,
        ("adam", "sgd"): 10,
        ("adamw", "sgd"): 10,
    }
    param = torch.zeros(1)
    param.grad = torch.ones(1)
    optimizer = Roulette(
        [param], steps_per_epoch=1, seed=seed, pool=list(own), warmup_epochs=0, rate_scaling=scaling
    )
    for _ in range(60):
        previous = optimizer.current
        optimizer.step()
        factor = factors.get((previous, optimizer.current), 1) if scaling == "switches" else 1
        assert optimizer.current_lr == own[optimizer.current] * factor


@pytest.mark.parametrize(
    ("evicted", "backup", "old_key", "new_key", "beta", "share"),
    [
        ("adamw", "radam", "exp_avg", "exp_avg", 0.9, 0.5),
        ("adan", "adabelief", "m", "exp_avg", 0.9, 0.5),
        ("nadam", "adan", "exp_avg", "m", 0.98, 0.5),
        ("lion", "amsgrad", "exp_avg", "exp_avg", 0.9, 0.0),
    ],
)
def test_adam_kinds_inherit_half_the_first_moment(
    evicted, backup, old_key, new_key, beta, share, problem
):
    optimizer, param = evicting(problem.params, evicted, backup), problem.params[0]
    epochs(problem, optimizer, [0.9, 0.1], steps=5)
    moment = optimizer.current_optimizer().state[param][old_key].clone()
    problem.train(optimizer)
    expected = beta * share * moment + (1 - beta) * param.grad
    torch.testing.assert_close(optimizer.current_optimizer().state[param][new_key], expected)


@pytest.mark.parametrize("backup", ["amsgrad", "adabelief", "adan", "nadam", "radam"])
def test_an_inherited_moment_cannot_fling_weights_whose_gradient_is_zero(backup, problem):
    optimizer = evicting(problem.params, "adamw", backup)
    epochs(problem, optimizer, [0.9, 0.1], steps=5)
    before = problem.weights()
    problem.backward(factor=0.0)
    optimizer.step()
    assert 0 < (problem.weights() - before).abs().max() < 3 * optimizer.current_lr


@pytest.mark.parametrize(
    "name",
    [
        "ranger",
        "rangerqh",
        "rangerva",
        "lookahead",
        "schedule-free",
        "madgrad",
        "accsgd",
        "a2gradexp",
        *("a2grad", "dadaptadagrad", "dadaptsgd", "ftrl", "splus", "srmm"),
        *("schedulefreeadamw", "schedulefreeradam", "schedulefreesgd"),
    ],
)
def test_a_returning_member_does_not_pull_the_weights_back(name):
    param = torch.zeros(2, 2)
    optimizer = Roulette(
        [param],
        steps_per_epoch=13,
        pool=["lion"],
        warmup_optimizer=name,
        warmup_epochs=1,
        drop_after_warmup=False,
    )
    for step in range(39):
        param.grad = torch.full((2, 2), 0.01)
        optimizer.step()
        if step == 20:  # in Lion's turn
            param += 100
    assert optimizer.current == name
    assert param.min() > 98


def test_schedule_free_hands_over_the_weights_that_were_scored(problem):
    optimizer = Roulette(
        problem.params, steps_per_epoch=6, warmup_optimizer="schedule-free", warmup_epochs=1
    )
    problem.train(optimizer, 6)
    with evaluation_weights(optimizer):
        scored = problem.weights()
    optimizer.zero_grad()
    optimizer.step()
    assert torch.equal(problem.weights(), scored)


def test_only_members_that_have_trained_and_can_train_again_hold_state(problem):
    optimizer = Roulette(problem.params, steps_per_epoch=1, warmup_epochs=2, pool=["lion"])
    assert state_size(optimizer) == 0
    problem.train(optimizer, 2)
    assert state_size(optimizer) == 1  # SGD's momentum
    problem.train(optimizer)
    assert state_size(optimizer) == 1  # Lion's, and SGD's is gone


def test_the_presets_state_peaks_at_that_of_its_six_members(problem):
    optimizer = Roulette(problem.params, steps_per_epoch=1, warmup_epochs=1)
    problem.train(optimizer, 40)
    assert state_size(optimizer) == 2 + 2 + 2 + 3 + 4 + 1  # the three Adams, Ranger, Adan, Lion


def test_an_evicted_member_is_freed(problem):
    optimizer = evicting(problem.params, "adan", "radam")
    epochs(problem, optimizer, [0.9, 0.1])
    assert state_size(optimizer) == 4
    problem.train(optimizer)
    assert state_size(optimizer) == 2


@pytest.mark.gpu
@pytest.mark.parametrize("short", [False, True])
def test_idle_members_leave_a_gpu_only_if_its_memory_is_short(short):
    param = torch.zeros(2**20, device="cuda")
    param.grad = torch.ones_like(param)
    if short:
        torch.empty(int(0.85 * torch.cuda.mem_get_info()[0]), dtype=torch.uint8, device="cuda")
    else:
        torch.cuda.reset_peak_memory_stats()
    optimizer = Roulette([param], steps_per_epoch=1, warmup_epochs=1)
    before = torch.cuda.memory_allocated()
    for _ in range(40):
        optimizer.step()
    copies = (torch.cuda.memory_allocated() - before) / param.nbytes
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    assert copies < 4.1 if short else copies >= 14
