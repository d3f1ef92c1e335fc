"""pytorch-optimizer's optimizers by name, against the library's own and their papers."""

import subprocess
import sys

import pytest
import pytorch_optimizer
import torch
from torch import nn

from benchmarks.builtin.member_modes import library_modes, member_modes
from roulette_core import Member, Roulette, build_optimizer, optimizer_names
from roulette_core.optimizers.catalogue import UNFIT, optimizer_class

quick = pytest.mark.quick


def built(name, params, model=None, **args):
    return build_optimizer(Member(name=name, args=args), params, model)


def language_model(vocabulary=12):
    torch.manual_seed(0)
    layers = nn.Embedding(vocabulary, 4), nn.Linear(4, 4), nn.LayerNorm(4), nn.Linear(4, vocabulary)
    model = nn.Sequential(*layers)
    model[-1].weight = model[0].weight
    model(torch.arange(8)).square().mean().backward()
    return model


@quick
def test_each_has_a_name_and_taken_names_keep_their_meaning():
    assert set(pytorch_optimizer.get_supported_optimizers()) <= set(optimizer_names())
    for name in ("adan", "apollo", "lamb", "lion", "muon", "ranger", "shampoo", "schedule-free"):
        assert not issubclass(optimizer_class(name), pytorch_optimizer.base.optimizer.BaseOptimizer)


def test_the_library_is_imported_only_for_its_own_optimizers():
    code = (
        "import sys, torch, roulette_core as core; weights = [torch.zeros(2, 2)];"
        "core.Member(name='soap'); core.Roulette(weights, total_steps=9).step();"
        "print('pytorch_optimizer' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code]) == b"False\n"


@quick
@pytest.mark.parametrize("name", ["soap", "ademamix", "prodigy", "mars", "adopt", "came"])
def test_it_steps_as_the_librarys_own(name, new_problem):
    ours, theirs = new_problem(), new_problem()
    expected = theirs.train(pytorch_optimizer.load_optimizer(name)(theirs.params), 25)
    assert torch.equal(ours.train(built(name, ours.params), 25), expected)


@quick
def test_soap_rotates_neither_a_large_vocabulary_nor_vectors():
    model = language_model(vocabulary=10_001)
    optimizer = built("soap", model.parameters(), model)
    optimizer.step()
    sides = {name: list(map(len, optimizer.state[p]["Q"])) for name, p in model.named_parameters()}
    assert (sides["0.weight"], sides["1.weight"], sides["2.weight"]) == ([0, 4], [4, 4], [0])


@quick
@pytest.mark.parametrize("name", ["adago", "adamuon", "normuon"])
def test_muons_relatives_orthogonalise_hidden_matrices_only(name):
    model = language_model()
    groups = built(name, model.parameters(), model).param_groups
    assert [p for group in groups if group["use_muon"] for p in group["params"]] == [
        model[1].weight
    ]
    assert sum(len(group["params"]) for group in groups) == 6


@quick
def test_ademamix_decouples_its_weight_decay():
    weight = nn.Parameter(torch.ones(1))
    weight.grad = torch.zeros(1)
    built("ademamix", [weight], lr=0.1, weight_decay=0.5).step()
    assert weight.item() == pytest.approx(1 - 0.1 * 0.5)


@quick
def test_an_argument_that_would_be_ignored_is_refused(problem):
    with pytest.raises(TypeError, match="Did you mean 'weight_decay'"):
        built("soap", problem.params, weight_decai=0.1)
    assert built("ademamix", problem.params, cautious=True).defaults["cautious"]


@quick
def test_prodigy_refuses_a_learning_rate_that_it_would_ignore(problem):
    with pytest.raises(ValueError, match="one learning rate for all weights"):
        problem.train(built("prodigy", problem.groups(lr=0.1)))


@quick
def test_prodigy_takes_no_credit_for_the_way_that_other_members_went():
    def step_size(moved_by_others):
        weight = torch.zeros(2)
        optimizer = Roulette(
            [weight],
            steps_per_epoch=5,
            pool=["lion"],
            warmup_optimizer="prodigy",
            warmup_epochs=1,
            drop_after_warmup=False,
        )
        for step in range(15):
            weight.grad = torch.ones(2)
            optimizer.step()
            weight -= moved_by_others * (step == 7)
        return optimizer.current_optimizer().param_groups[0]["d"]

    assert step_size(0.01) == pytest.approx(step_size(0.0), rel=0.01)


@quick
@pytest.mark.parametrize("name", UNFIT)
def test_one_that_a_name_cannot_set_up_says_why(name, problem):
    with pytest.raises(ValueError, match="Give a factory"):
        built(name, problem.params)


@quick
def test_a_checkpoint_can_name_no_class_outside_the_library(problem):
    optimizer = built("soap", problem.params)
    state = optimizer.state_dict() | {"more": {"__object__": "pathlib:Path", "vars": {}}}
    with pytest.raises(ValueError, match="not pytorch-optimizer's"):
        optimizer.load_state_dict(state)


@quick
def test_each_modes_search_is_of_a_learning_rate_that_its_optimizer_takes(problem):
    needs = {"ranger21": {"num_iterations": 20}}
    for name, mode in (library_modes() | member_modes()).items():
        if mode["search"] and name not in UNFIT:
            low, high = (
                built(name, problem.params, lr=lr, **needs.get(name, {})).param_groups[0]["lr"]
                for lr in mode["search"]["lr"]["loguniform"]
            )
            assert high / low > 99, name


@quick
def test_kron_multiplies_its_factors_in_a_good_order():
    """Without opt_einsum, torch starts with their outer product: 2**32 numbers here."""
    weight = nn.Parameter(torch.ones(256, 256))
    assert torch.backends.opt_einsum.is_available()
    weight.grad = torch.eye(256)
    built("kron", [weight]).step()
    assert (weight.diagonal() < 1).all()
