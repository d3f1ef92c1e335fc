import copy
import inspect
import itertools
import pickle
import random

import numpy as np
import pytest
import torch
import torch_optimizer
from torch import nn
from torch.optim import Optimizer

from roulette_core import (
    MEMBERS,
    Member,
    Resampling,
    ResamplingSettings,
    Roulette,
    build_optimizer,
    evaluation_weights,
    needs_closure,
    needs_graph,
    optimizer_names,
    optimizer_state_bytes,
)
from roulette_core.optimizers.catalogue import UNFIT

DENSE = sorted({*MEMBERS, *optimizer_names()} - {"sparseadam", *UNFIT})
# What they cannot do without, or need in order to move so small a model in so few steps.
NEEDED = {
    "adashift": {"keep_num": 2},
    "ranger21": {"num_iterations": 20},
    "sara": {"threshold": 0.2, "lr": 1e-3},
    "schedulefreeradam": {"silent_sgd_phase": False},
}

pytestmark = pytest.mark.quick


def named(name):
    return Member(name=name, args=NEEDED.get(name, {}))


def member(optimizer, **args):
    return Member(name="mine", optimizer=optimizer, args=args)


@pytest.mark.parametrize("library", [torch.optim, torch_optimizer])
def test_every_optimizer_of_the_library_has_a_name(library):
    classes = inspect.getmembers(library, inspect.isclass)
    names = {name.lower() for name, kind in classes if issubclass(kind, Optimizer)}
    assert names - set(optimizer_names()) == {"optimizer"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", DENSE)
def test_every_optimizer_resumes_copies_and_matches_its_pool_of_one(name, problem, through_file):
    name, start, pooled = named(name), problem.weights(), problem.fork()
    optimizer = build_optimizer(name, problem.groups(weight_decay=0), problem.model)
    problem.train(optimizer, 4)
    resumed = problem.fork()
    fresh = build_optimizer(name, resumed.groups(weight_decay=0), resumed.model)
    fresh.load_state_dict(through_file(optimizer.state_dict()))
    copied = problem.fork()
    problem.model.zero_grad()
    copied.model, twin = copy.deepcopy((problem.model, optimizer))
    roulette = Roulette(
        pooled.groups(weight_decay=0),
        steps_per_epoch=3,
        model=pooled.model,
        pool=[name],
        backups=[],
        warmup_epochs=0,
    )

    end = problem.train(optimizer, 4)
    assert end.isfinite().all()
    assert not torch.equal(end, start)
    assert torch.equal(resumed.train(fresh, 4), end)
    assert torch.equal(copied.train(twin, 4), end)
    assert torch.equal(pooled.train(roulette, 8), end)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", DENSE)
def test_every_optimizer_scouts_with_any_kind_of_weight_and_spares_the_generators(name):
    """Channels-last kernels, an embedding, a norm, a scalar, and a layer that is never used."""
    torch.manual_seed(0)
    layers = nn.Embedding(7, 4), nn.Conv2d(4, 4, 2), nn.BatchNorm2d(4), nn.Linear(4, 3)
    table, convolution, norm, head = layers
    model = nn.ModuleList([nn.Linear(2, 2), *layers]).to(memory_format=torch.channels_last)
    model.gain = nn.Parameter(torch.tensor(1.0))
    used = [model.gain, *model[1:].parameters()]
    tokens, labels, untouched = torch.randint(7, (6, 3, 3)), torch.arange(6) % 3, []

    def loss():
        features = norm(convolution(table(tokens).movedim(-1, 1))).tanh().mean((2, 3))
        return nn.functional.cross_entropy(model.gain * head(features), labels)

    def train_epoch(optimizer, epoch):
        def closure():
            value = loss()
            grads = torch.autograd.grad(value, used, create_graph=needs_graph(optimizer))
            for param, grad in zip(used, grads, strict=True):
                param.grad = torch.empty_like(param).copy_(grad)
            return value

        before = generators()
        for _ in range(2):
            optimizer.step(closure)
        untouched.append(generators() == before)

    start, scores = convolution.weight.clone(), itertools.count()
    settings = ResamplingSettings(candidates=[named(name)], round_epochs=1, max_epochs=2)
    search = Resampling(model, settings, train_epoch=train_epoch, score=scores.__next__)
    assert [search.run_round().kept for _ in range(2)] == untouched == [True, True]
    assert convolution.weight.is_contiguous(memory_format=torch.channels_last)
    assert not torch.equal(convolution.weight, start)


def generators():
    numpy = np.random.get_state()[2]  # noqa: NPY002
    return torch.get_rng_state().tolist(), random.getstate(), numpy


@pytest.mark.parametrize("name", MEMBERS)
def test_grad_scaler_changes_nothing_and_skips_an_overflowing_first_step(name, new_problem):
    plain, scaled = new_problem(), new_problem()
    optimizer = build_optimizer(name, scaled.params)
    scaler = torch.amp.GradScaler("cpu")
    for factor in (torch.inf, 1, 1, 1):
        optimizer.zero_grad()
        scaler.scale(scaled.loss() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
        scaled.steps += factor == 1
    expected = plain.train(build_optimizer(name, plain.params), 3)
    torch.testing.assert_close(scaled.weights(), expected, atol=1e-6, rtol=0)


@pytest.mark.parametrize("name", sorted(MEMBERS.keys() - {"prodigy"}))
def test_a_groups_rate_can_be_scheduled(name, problem):
    optimizer = build_optimizer(name, problem.groups())
    optimizer.param_groups[1]["lr"] = 0.0
    weight, bias = (param.clone() for param in problem.params[:2])
    problem.train(optimizer, 3)
    assert torch.equal(problem.params[1], bias)
    assert not torch.equal(problem.params[0], weight)


def test_the_callers_groups_do_not_carry_one_members_settings_to_the_next(problem):
    groups = problem.groups(weight_decay=0)
    build_optimizer("sgd", groups)
    built = build_optimizer("adamw", groups).param_groups
    assert [(group["lr"], group["weight_decay"]) for group in built] == [(1e-3, 0.06), (1e-3, 0)]


def test_fast_kernels_are_the_default_where_the_tensors_allow(problem):
    assert build_optimizer("adamw", problem.params).defaults["fused"]
    assert build_optimizer("nadam", problem.params).defaults["foreach"]
    assert not build_optimizer(member("adamw", foreach=False), problem.params).defaults["fused"]
    with_gaps = nn.Parameter(torch.zeros(4, 4)[:, :2])
    assert not build_optimizer("adamw", [with_gaps]).defaults["fused"]


@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
@pytest.mark.parametrize("name", ["sparseadam", "adagrad", "ror-sgd"])
def test_sparse_embeddings_train(name):
    model = nn.Embedding.from_pretrained(torch.zeros(3, 2), freeze=False, sparse=True)
    optimizer = Roulette(
        model.parameters(), steps_per_epoch=1, model=model, pool=[name], warmup_epochs=0
    )
    model(torch.tensor([1])).sum().backward()
    optimizer.step()
    assert model.weight[:, 0].sign().tolist() == [0, -1, 0]


def test_a_factory_gets_the_model_if_it_asks_for_it(problem):
    head_only = member(lambda model, lr: torch.optim.SGD(model[-1].parameters(), lr), lr=0.5)
    (group,) = build_optimizer(head_only, problem.params, problem.model).param_groups
    assert (group["lr"], len(group["params"])) == (0.5, 2)
    with pytest.raises(TypeError, match="Pass model="):
        Roulette(problem.params, total_steps=1, pool=[head_only])


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        (member("adam", lr=-1), ValueError),
        (member("lion", lr=0), ValueError),
        (member("adan", betas=(0.02, 0.08, 0.01)), ValueError),
        (member("adam", momentum=0.9), TypeError),
        (member(lambda params: None, lr=1), TypeError),
    ],
)
def test_bad_arguments_name_the_member_at_once(bad, error, problem):
    with pytest.raises(error, match="'mine'"):
        build_optimizer(bad, problem.params)
    with pytest.raises(error, match="'mine'"):
        Roulette(problem.params, total_steps=1, backups=[bad])


def test_a_step_that_demands_a_closure_gets_the_real_one(problem):
    class Twice(torch.optim.SGD):
        def step(self, closure):
            closure()
            return super().step(closure)

    calls = []
    optimizer = Roulette(problem.params, steps_per_epoch=1, pool=[Twice], warmup_epochs=0)
    assert needs_closure(optimizer)
    optimizer.step(lambda: calls.append(problem.backward()))
    assert len(calls) == 2


def test_a_factory_must_give_an_optimizer(problem):
    with pytest.raises(TypeError, match="gave a list"):
        build_optimizer(member(lambda params: params), problem.params)


def test_a_librarys_class_is_patched_like_its_name(problem):
    optimizer = build_optimizer(member(torch_optimizer.Ranger), problem.params)
    assert pickle.loads(pickle.dumps(optimizer)).alpha == 0.5


def test_a_factorys_lookahead_can_be_saved(problem, through_file):
    wrap = member(lambda params: torch_optimizer.Lookahead(torch.optim.SGD(params), k=2))
    optimizer = build_optimizer(wrap, problem.params)
    problem.train(optimizer)
    assert torch.equal(
        through_file(optimizer.state_dict())["slow"][0]["slow_param"], problem.params[0]
    )


def test_needs_are_told_for_the_member_that_takes_the_next_step(problem):
    assert not needs_graph(build_optimizer("adam", problem.params))
    optimizer = Roulette(
        problem.params,
        steps_per_epoch=1,
        warmup_optimizer="lbfgs",
        warmup_epochs=1,
        pool=["adahessian"],
    )
    assert (needs_closure(optimizer), needs_graph(optimizer)) == (True, False)
    problem.train(optimizer)
    assert (needs_closure(optimizer), needs_graph(optimizer)) == (False, True)
    assert optimizer.current == "lbfgs"


@pytest.mark.parametrize("pooled", [False, True])
def test_evaluation_weights_are_schedule_frees_average_and_leave_no_trace(pooled, problem):
    name = "ror-schedule-free"
    optimizer = build_optimizer(name, problem.params)
    if pooled:
        optimizer = Roulette(problem.params, steps_per_epoch=9, pool=[name], warmup_epochs=0)
    iterates = []
    for _ in range(6):
        training = problem.train(optimizer)
        state = (optimizer.current_optimizer() if pooled else optimizer).state
        iterates.append(torch.cat([state[param]["z"].flatten() for param in problem.params]))
    with evaluation_weights(optimizer):
        torch.testing.assert_close(problem.weights(), torch.stack(iterates).mean(0))
    assert torch.equal(problem.weights(), training)
    assert not torch.equal(problem.train(optimizer), training)


@pytest.mark.parametrize("name", ["sgd", "adamw", "adan", "muon", "lbfgs"])
def test_sparse_gradients_train_a_member_as_their_dense_form_does(name):
    def trained(sparse):
        table = nn.Embedding.from_pretrained(torch.ones(3, 2), freeze=False, sparse=sparse)
        optimizer = Roulette(table.parameters(), total_steps=9, pool=[name], warmup_epochs=0)

        def closure():
            optimizer.zero_grad()
            loss = table(torch.tensor([1, 1, 2])).square().sum()
            loss.backward()
            return loss

        for _ in range(3):
            optimizer.step(closure)
        return table.weight

    assert torch.equal(trained(sparse=True), trained(sparse=False))


@pytest.mark.parametrize(
    ("name", "copies"), [("lion", 1), ("adamw", 2), ("adan", 4), ("lookahead", 3)]
)
def test_state_bytes_are_so_many_copies_of_the_weights(name, copies, problem):
    optimizer = build_optimizer(name, problem.params, problem.model)
    size = problem.train(optimizer, 7).nbytes
    assert 0 <= optimizer_state_bytes(optimizer) - copies * size <= 6 * 4  # six step counts


def test_state_bytes_cover_a_roulettes_members_and_state_kept_anywhere(problem):
    roulette = Roulette(problem.params, total_steps=60, model=problem.model)
    size = problem.train(roulette, 60).nbytes
    assert optimizer_state_bytes(roulette) == 14 * size + 4 * 6 * 4  # and the Adams' scalars
    careless = torch.optim.SGD(problem.params)
    careless.model, careless.average = problem.model, copy.deepcopy(problem.model)
    assert optimizer_state_bytes(careless) == size
