import math
import random
import weakref

import numpy as np
import pytest
import torch
from torch import nn

from roulette_core import (
    Member,
    Resampling,
    ResamplingSettings,
    build_optimizer,
    evaluation_weights,
    one_shot,
)

pytestmark = pytest.mark.quick


def sgd(name, lr, **args):
    return Member(name=name, optimizer="sgd", args={"lr": lr, **args})


class Walk:
    """One weight that an epoch moves up by the rate. The score is its distance from 10."""

    def __init__(self):
        self.model = nn.Linear(1, 1, bias=False)
        nn.init.zeros_(self.model.weight)
        self.calls = {"train_epoch": self.train_epoch, "score": self.score}

    @property
    def place(self):
        return self.model.weight.item()

    def train_epoch(self, optimizer, epoch):
        self.model.weight.grad = -torch.ones(1, 1)
        optimizer.step()
        return self.place

    def score(self):
        return abs(self.place - 10) if self.place < 20 else math.nan

    def rounds(self, *candidates, **settings):
        settings = ResamplingSettings(candidates=candidates, direction="min", **settings)
        return finish(Resampling(self.model, settings, **self.calls))


def finish(search):
    rounds = []
    while not search.done:
        rounds.append(search.run_round())
    return rounds


def on(problem, **settings):
    def train_epoch(optimizer, epoch):
        problem.steps = 0
        problem.train(optimizer, 3)
        problem.params[0].data += 1e-3 * torch.randn(8, 6)  # as dropout would, draw from torch

    def score():
        problem.steps = 4
        return problem.loss().item()

    settings = ResamplingSettings(direction="min", **settings)
    return Resampling(problem.model, settings, train_epoch=train_epoch, score=score)


def test_rounds_go_as_worked_by_hand():
    walk = Walk()
    first, second, third = walk.rounds(sgd("slow", 0.5), sgd("fast", 3))
    assert (first.scout_scores, first.winner) == ({"slow": 9.5, "fast": 7}, "fast")
    assert [(e.epoch, e.result, e.score) for e in first.epochs] == [(1, 3, 7), (2, 6, 4), (3, 9, 1)]
    assert (second.winner, second.score, second.kept) == ("slow", 0.5, True)
    assert [epoch.epoch for epoch in second.epochs] == [4, 5, 6]
    assert (third.number, third.score, third.kept) == (3, 2, False)
    assert (third.epochs_trained, third.epoch_equivalents) == (4, 12)
    assert walk.place == 10.5


@pytest.mark.parametrize(("s", "b"), [(1, 1), (1, 3), (2, 3), (3, 3), (2, 5)])
def test_a_round_costs_b_plus_s_for_each_other_scout(s, b):
    candidates = sgd("a", 0.1), sgd("b", 0.2), sgd("c", 0.3)
    (only,) = Walk().rounds(*candidates, scout_epochs=s, round_epochs=b, max_epochs=b)
    assert only.epochs_trained == b + 2 * s


def test_the_cap_shortens_the_last_round():
    walk = Walk()
    rounds = walk.rounds(sgd("a", 1), sgd("b", 0.5), scout_epochs=2, max_epochs=4)
    assert [(len(r.epochs), r.epochs_trained, r.kept) for r in rounds] == [
        (3, 5, True),
        (1, 2, True),
    ]
    assert walk.place == 4


def test_a_gain_of_exactly_delta_is_rejected_and_leaves_the_untrained_model():
    walk = Walk()
    (only,) = walk.rounds(sgd("a", 1), min_delta=3)
    assert (only.kept, walk.place) == (False, 0)


def test_the_first_candidate_listed_wins_a_tie():
    assert Walk().rounds(sgd("a", 1), sgd("b", 1))[0].winner == "a"


@pytest.mark.parametrize(("keep_state", "gained"), [(True, 1.5), (False, 1)])
def test_only_state_preserving_resumes_the_incumbents_momentum(keep_state, gained):
    candidates = sgd("a", 1, momentum=0.5), sgd("b", 1, momentum=0.5)
    second = Walk().rounds(*candidates, round_epochs=1, keep_state=keep_state)[1]
    assert second.scout_scores == {"a": 9 - gained, "b": 8}


def test_a_scout_that_diverges_stops_and_loses_only_its_round():
    first, second, *_ = Walk().rounds(sgd("wild", 30), sgd("tame", 1), scout_epochs=2)
    assert first.scout_scores == {"wild": None, "tame": 8}
    assert (first.kept, first.epochs_trained) == (True, 4)
    assert "wild" in second.scout_scores


@pytest.mark.parametrize(("rate", "winner"), [(30, None), (12, "wild")])
def test_a_round_that_ends_diverged_is_rejected(rate, winner):
    walk = Walk()
    (only,) = walk.rounds(sgd("wild", rate))
    assert (only.winner, only.score, only.kept, walk.place) == (winner, None, False, 0)


def test_ruined_weights_count_as_diverged_even_if_their_score_is_finite():
    walk = Walk()
    walk.calls["score"] = lambda: 0.5
    assert walk.rounds(sgd("wild", math.inf))[0].scout_scores == {"wild": None}


def test_scouts_start_from_the_same_weights_buffers_and_random_state():
    model, seen = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)), []
    model.register_buffer("visits", torch.zeros(()), persistent=False)

    def train_epoch(optimizer, epoch):
        draws = random.random(), np.random.rand(), torch.rand(1).item()  # noqa: NPY002
        tensors = [tensor.tolist() for tensor in (*model.parameters(), *model.buffers())]
        seen.append((epoch, draws, tensors, model[0].weight.grad))
        model.visits += 1
        model(torch.randn(4, 2)).square().sum().backward()
        optimizer.step()

    one_shot(model, ResamplingSettings(), train_epoch=train_epoch, score=lambda: 0.5)
    assert seen == [seen[0]] * 9


def test_scouts_that_lose_are_freed_before_the_next_one_trains(problem):
    moments, alive = [], []

    def train_epoch(optimizer, epoch):
        alive.append(sum(moment() is not None for moment in moments))
        problem.train(optimizer)
        moments.append(weakref.ref(optimizer.state[problem.params[0]]["momentum_buffer"]))

    candidates = [sgd(f"sgd-{i}", 0.1, momentum=0.9) for i in range(6)]
    scores = iter([0, 1, 2, 1, 3, 1, 1])
    settings = ResamplingSettings(candidates=candidates)
    one_shot(problem.model, settings, train_epoch=train_epoch, score=lambda: next(scores))
    assert alive == [0, 1, 1, 1, 1, 1]


@pytest.mark.parametrize(("name", "tolerance"), [("ror-adam", 0), ("ror-schedule-free", 1e-6)])
def test_a_lone_candidate_trains_as_its_fixed_mode_and_ends_as_scored(name, tolerance, new_problem):
    resampled, fixed = new_problem(), new_problem()
    search = Resampling(
        resampled.model,
        ResamplingSettings(candidates=[name], max_epochs=9),
        train_epoch=lambda optimizer, epoch: resampled.train(optimizer, 5),
        score=lambda: resampled.steps,
        build=lambda member: build_optimizer(member, resampled.groups(lr=0.01)),
    )
    finish(search)
    optimizer = build_optimizer(name, fixed.groups(lr=0.01))
    fixed.train(optimizer, 45)
    with evaluation_weights(optimizer):
        torch.testing.assert_close(resampled.weights(), fixed.weights(), atol=tolerance, rtol=0)


@pytest.mark.parametrize("candidates", [{}, {"candidates": ["ror-lamb", "ror-schedule-free"]}])
def test_resuming_between_rounds_is_bit_identical(candidates, new_problem, through_file):
    torch.manual_seed(0)
    whole, resumed = new_problem(), new_problem()
    search = on(whole, max_epochs=9, **candidates)
    assert search.run_round().kept
    state = through_file(search.state_dict())
    expected = finish(search)
    again = on(resumed, max_epochs=9, **candidates)
    again.load_state_dict(state)
    assert finish(again) == expected
    assert torch.equal(resumed.weights(), whole.weights())
    with pytest.raises(RuntimeError, match="has ended"):
        again.run_round()
    with pytest.raises(ValueError, match="settings it was saved with"):
        on(resumed, candidates=["adam"]).load_state_dict(state)


def test_an_error_in_a_scout_leaves_the_incumbent_in_the_model():
    walk = Walk()
    walk.calls["score"] = lambda: 1 / (walk.place - 1)
    with pytest.raises(ZeroDivisionError):
        walk.rounds(sgd("a", 1))
    assert walk.place == 0


def test_one_shot_leaves_the_winning_scouts_weights_even_if_they_score_worse_than_none():
    walk = Walk()
    settings = ResamplingSettings(candidates=[sgd("a", 2), sgd("b", 1), sgd("c", 3)])
    scouting, winner = one_shot(walk.model, settings, **walk.calls)
    assert (winner, walk.place) == (sgd("b", 1), 1)
    assert (scouting.kept, scouting.epoch_equivalents, len(scouting.epochs)) == (True, 3, 1)
