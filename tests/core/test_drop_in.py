"""The roulette in the place of AdamW, in a plain loop."""

import copy
import pickle
import warnings

import pytest
import torch
from torch.optim import lr_scheduler

from roulette_core import Member, Roulette, build_optimizer

pytestmark = pytest.mark.quick

RATES = {
    "sgd": 0.1,
    "adam": 1e-3,
    "nadam": 1e-3,
    "adamw": 1e-3,
    "ranger": 7e-4,
    "adan": 1.2e-4,
    "lion": 1e-5,
}
FALLING = [0.9, 0.9] + [0.1] * 10  # from the third epoch on, each member is evicted at once


def quick(params, **settings):
    return Roulette(params, **{"steps_per_epoch": 2, "warmup_epochs": 1} | settings)


def run(problem, optimizer, until):
    while problem.steps < until:
        problem.train(optimizer)
        if problem.steps % 2 == 0:
            optimizer.end_epoch(FALLING[problem.steps // 2 - 1])
    return problem.weights()


def test_a_loop_without_hooks_leaves_warmup_and_switches_each_epoch(problem):
    optimizer, members = Roulette(problem.params, steps_per_epoch=2, total_steps=40), []
    for _ in range(40):
        problem.train(optimizer)
        members.append(optimizer.current)
    assert members[:34] == ["sgd"] * 34
    assert members[::2] == members[1::2]
    assert members[33] != members[34] != members[36] != members[38]


@pytest.mark.parametrize(("stated", "warmup"), [({}, 34), ({"warmup_epochs": 0}, 0)])
def test_the_runs_length_alone_gives_100_turns(stated, warmup, problem, through_file):
    optimizer = Roulette(problem.params, total_steps=200, **stated)
    assert optimizer.warmup_steps == (None if warmup else 0)
    problem.train(optimizer, 41)
    twin = problem.fork()
    resumed = Roulette(twin.params, total_steps=200, **stated)
    resumed.load_state_dict(through_file(optimizer.state_dict()))
    assert torch.equal(problem.train(optimizer, 159), twin.train(resumed, 159))
    assert {event.step for event in optimizer.pop_events()} == {0, *range(warmup, 200, 2)}
    assert optimizer.warmup_steps == warmup


def test_a_run_that_promised_to_mark_its_epochs_and_did_not_is_told(problem):
    with pytest.warns(UserWarning, match="ends in warm-up"):
        problem.train(quick(problem.params, steps_per_epoch=None, total_steps=5), 5)


def test_training_equals_separate_optimizers_that_take_turns_and_keep_their_state(new_problem):
    ours, theirs = new_problem(), new_problem()
    pool = ["nadam", "adam", "adamw", "adan", "lion"]
    optimizer = quick(ours.groups(weight_decay=0), pool=pool)
    separate = {n: build_optimizer(n, theirs.groups(weight_decay=0)) for n in ["sgd", *pool]}
    for _ in range(50):
        assert torch.equal(ours.train(optimizer), theirs.train(separate[optimizer.current]))


@pytest.mark.parametrize(
    ("name", "library"),
    [
        ("adamw", lambda p: torch.optim.AdamW(p, lr=4e-3, weight_decay=0.12)),
        ("adam", lambda p: torch.optim.Adam(p, lr=4e-3, weight_decay=2e-4)),
        ("sgd", lambda p: torch.optim.SGD(p, 0.4, 0.9, weight_decay=1e-3, nesterov=True)),
    ],
)
def test_lr_and_weight_decay_scale_each_members_own(name, library, new_problem):
    ours, theirs = new_problem(), new_problem()
    optimizer = quick(ours.params, lr=4e-3, weight_decay=0.12, pool=[name], warmup_epochs=0)
    torch.testing.assert_close(ours.train(optimizer, 9), theirs.train(library(theirs.params), 9))


def test_each_group_has_its_own_rate_and_nothing_else_reaches_the_members(problem):
    optimizer = quick(problem.groups(lr=0.0, eps=1e9, momentum=5))
    weights, biases = problem.params[0].clone(), problem.params[1].clone()
    problem.train(optimizer, 30)
    assert torch.equal(problem.params[1], biases)
    assert not torch.equal(problem.params[0], weights)
    assert optimizer.current_optimizer().param_groups[1].get("eps", 0) < 1


@pytest.mark.parametrize("name", ["adamw", "adan", "adabound", "ror-muon", "lookahead"])
def test_an_added_group_trains_under_every_member_and_old_state_is_kept(name, new_problem):
    grown, reference = new_problem(), new_problem()
    optimizers = [quick(p.params, pool=[name, "lion"]) for p in (grown, reference)]
    grown.train(optimizers[0], 7)
    extra = torch.nn.Parameter(torch.zeros(1))
    optimizers[0].add_param_group({"params": extra})
    for _ in range(6):
        before, extra.grad = extra.item(), torch.ones(1)
        grown.train(optimizers[0])
        assert extra.item() != before
    assert torch.equal(grown.weights(), reference.train(optimizers[1], 13))


@pytest.mark.filterwarnings("ignore:Roulette ignores a group's betas")
@pytest.mark.parametrize(
    "schedule",
    [
        lambda o: lr_scheduler.CosineAnnealingLR(o, 30),
        lambda o: lr_scheduler.ExponentialLR(o, 0.9),
        lambda o: lr_scheduler.LambdaLR(o, lambda step: step / 30),
        lambda o: lr_scheduler.OneCycleLR(o, 1e-2, total_steps=31),
        lambda o: lr_scheduler.CyclicLR(o, 1e-4, 1e-3, 4),
    ],
)
def test_a_schedule_written_for_adamw_reaches_every_member_in_proportion(schedule, problem):
    optimizer, adamw = quick(problem.params), torch.optim.AdamW([torch.zeros(1)])
    schedulers = schedule(optimizer), schedule(adamw)
    for _ in range(30):
        problem.train(optimizer)
        adamw.step()
        share = adamw.param_groups[0]["lr"] / 1e-3
        assert optimizer.current_lr == pytest.approx(RATES[optimizer.current] * share)
        for scheduler in schedulers:
            scheduler.step()


def test_changing_betas_warns_once(problem):
    optimizer = quick(problem.params)
    optimizer.param_groups[0]["betas"] = (0.8, 0.999)
    with pytest.warns(UserWarning, match="betas") as caught:
        problem.train(optimizer, 5)
    assert len(caught) == 1


def test_a_plateau_warmup_without_scores_warns(problem):
    with pytest.warns(UserWarning, match="end_epoch"):
        problem.train(quick(problem.params, warmup="plateau", total_steps=100), 21)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"switch_every_steps": 3, "rate_scaling": "switches", "switch_probability": 0.7},
        {"pool": ["ror-schedule-free", "ror-muon", "ranger"], "replace_failing": False},
    ],
)
def test_resuming_at_any_step_is_bit_identical(settings, new_problem, through_file):
    settings = settings | {"catastrophic_limit": 1}
    whole, stops = new_problem(), []
    optimizer = quick(whole.params, seed=5, **settings)
    for step in range(18):
        end = run(whole, optimizer, step)
        stops.append((whole.fork(), through_file(optimizer.state_dict())))
    events = optimizer.pop_events()
    assert any(e.kind == "replacement" for e in events) == optimizer.settings.replace_failing
    for problem, state in stops:
        resumed = quick(problem.params, **settings)
        resumed.load_state_dict(state)
        assert torch.equal(run(problem, resumed, 17), end)
        assert resumed.pop_events() == events


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_trains_on_like_the_original_and_apart_from_it(clone, problem):
    optimizer = quick(problem.params, catastrophic_limit=1)
    lr_scheduler.StepLR(optimizer, 100)
    run(problem, optimizer, 13)
    other = problem.fork()
    other.model, twin = clone((problem.model, optimizer))
    assert torch.equal(run(other, twin, 24), run(problem, optimizer, 24))


def test_two_roulettes_that_load_one_state_share_no_tensors(problem):
    optimizer = quick(problem.params)
    problem.train(optimizer, 5)
    other = problem.fork()
    twin = quick(other.params)
    twin.load_state_dict(optimizer.state_dict())
    assert torch.equal(problem.train(optimizer, 9), other.train(twin, 9))


def test_a_foreign_state_is_refused(problem):
    optimizer = quick(problem.params)
    with pytest.raises(ValueError, match="another optimizer's"):
        optimizer.load_state_dict(torch.optim.AdamW(problem.params).state_dict())
    with pytest.raises(ValueError, match="settings it was saved with"):
        optimizer.load_state_dict(quick(problem.params, pool=["yogi"]).state_dict())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steps_per_epoch": 10, "total_steps": 170, "warmup_epochs": 17}, "no member would be"),
        ({}, r"Write Roulette.model.parameters.., total_steps=epochs . len.loader."),
        ({"steps_per_epoch": 10}, "total_steps="),
        ({"steps_per_epoch": None}, "total_steps="),
        ({"steps_per_epoch": 10, "warmup": "plateau", "warmup_epochs": 3}, "total_steps="),
        ({"total_steps": 100, "warmup_epochs": 3}, "Add steps_per_epoch="),
        ({"preset": "fast"}, "Add steps_per_epoch="),
        ({"total_steps": float("inf")}, "total_steps must be a whole number"),
        ({"steps_per_epoch": 0}, "at least 1"),
        ({"steps_per_epoch": 2.5}, "whole number"),
        ({"total_steps": 1, "lr": -1}, "lr must be"),
        ({"total_steps": 1, "weight_decay": float("nan")}, "weight_decay must be"),
    ],
)
def test_bad_arguments_are_refused(arguments, message, problem):
    with pytest.raises(ValueError, match=message):
        Roulette(problem.params, **arguments)


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_a_step_with_a_bad_gradient_is_skipped_counted_and_warned_of(bad, new_problem):
    hit, clean = new_problem(), new_problem()
    optimizers = [quick(p.params, steps_per_epoch=None, warmup_epochs=0) for p in (hit, clean)]
    hit.train(optimizers[0], 2)
    hit.params[3].grad[0] = bad
    with pytest.warns(RuntimeWarning, match="skipped step 3"):
        optimizers[0].step()
    assert optimizers[0].skipped_steps == 1
    assert torch.equal(hit.train(optimizers[0], 2), clean.train(optimizers[1], 4))


def test_the_guard_lets_huge_finite_gradients_through_and_can_be_switched_off(problem):
    optimizer = quick(problem.params)
    problem.backward(factor=1e30)
    optimizer.step()
    assert optimizer.skipped_steps == 0
    problem.backward(factor=torch.nan)
    quick(problem.params, skip_nonfinite=False).step()
    assert problem.weights().isnan().all()


def test_the_guard_undoes_the_step_of_a_member_that_drives_its_closure(problem):
    optimizer = quick(problem.params, pool=["lbfgs"], warmup_epochs=0)
    before = problem.train(optimizer)
    with pytest.warns(RuntimeWarning, match="skipped"):
        optimizer.step(lambda: problem.backward(factor=torch.nan))
    assert torch.equal(problem.weights(), before)
    assert problem.train(optimizer).isfinite().all()
    with pytest.raises(TypeError, match="needs a closure"):
        optimizer.step()


def test_grad_scaler_handles_its_overflows_without_the_guard(new_problem):
    scaled, plain = new_problem(), new_problem()
    optimizer, scaler = quick(scaled.params), torch.amp.GradScaler("cpu")
    with warnings.catch_warnings(action="error"):
        for factor in (1, 1, 1, torch.inf, *[1] * 9):
            optimizer.zero_grad()
            scaler.scale(scaled.loss() * factor).backward()
            scaler.step(optimizer)
            scaler.update()
            scaled.steps += factor == 1
    assert (optimizer.skipped_steps, scaler.get_scale()) == (0, 2**15)
    assert torch.equal(scaled.weights(), plain.train(quick(plain.params), 12))


def test_closures_and_hooks_run_once_a_step(new_problem):
    closed, plain, calls = new_problem(), new_problem(), []
    optimizer = quick(closed.params)
    optimizer.register_step_pre_hook(lambda *_: calls.append("before"))
    optimizer.register_step_post_hook(lambda *_: calls.append("after"))

    def closure():
        calls.append("closure")
        return closed.backward()

    for closed.steps in range(30):
        expected = closed.loss()
        assert optimizer.step(closure) == expected
    assert calls == ["before", "closure", "after"] * 30
    assert torch.equal(closed.weights(), plain.train(quick(plain.params), 30))


def test_accumulated_gradients_count_as_one_step(new_problem):
    halves, whole = new_problem(), new_problem()
    optimizer = quick(halves.params)
    for halves.steps in range(12):
        optimizer.zero_grad()
        for _ in range(2):
            (halves.loss() / 2).backward()
        optimizer.step()
    assert torch.equal(halves.weights(), whole.train(quick(whole.params), 12))


def test_draws_neither_use_nor_follow_torchs_generator(problem):
    def switches(torch_seed, seed):
        before = torch.manual_seed(torch_seed).get_state()
        optimizer = quick(problem.params, seed=seed)
        problem.train(optimizer, 16)
        assert torch.equal(torch.get_rng_state(), before)
        return optimizer.pop_events()

    assert switches(1, seed=0) == switches(2, seed=0) != switches(2, seed=1)


def test_a_factory_is_not_called_before_its_first_turn(problem):
    built = []

    def factory(params):
        built.append(problem.steps)
        return torch.optim.SGD(params)

    problem.train(quick(problem.params, pool=[Member(name="late", optimizer=factory)]), 8)
    assert built == [2]
