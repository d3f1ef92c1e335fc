import math
from collections import Counter
from itertools import groupby, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from roulette_core import Event, RouletteSettings, Timetable
from roulette_core.roulette.policy import Policy

pytestmark = pytest.mark.quick

SIX = {"nadam", "adam", "adamw", "ranger", "adan", "lion"}
seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)
seeds = st.integers(0, 2**32 - 1)
any_scores = st.lists(st.floats(0, 1) | st.just(math.nan), min_size=5, max_size=60)


def fitted(total, per_epoch=None, seed=0, **fields):
    chosen = RouletteSettings(**fields)
    return Policy(chosen, Timetable.of(chosen, total_steps=total, steps_per_epoch=per_epoch), seed)


def make(seed=0, per_epoch=1, **fields):
    return fitted(10**6, per_epoch, seed, **{"warmup_epochs": 0} | fields)


def play(policy, scores, steps=1):
    """The member of each step, with one epoch for each score."""
    members = []
    for score in scores:
        for _ in range(steps):
            announced = policy.upcoming()
            policy.begin_step()
            assert policy.at.current == announced
            members.append(announced)
            policy.end_step()
        policy.end_epoch(score)
    return members


def events(policy, kind):
    return [event for event in policy.events if event.kind == kind]


def swaps(policy):
    return [(e.epoch, e.previous, e.member) for e in events(policy, "replacement")]


def test_the_preset_warms_up_for_17_epochs_and_then_draws_the_other_six():
    members = play(fitted(100, 1), [None] * 100)
    assert members[:17] == ["sgd"] * 17
    assert set(members[17:]) == SIX


def test_zero_warmup_epochs_means_none():
    assert set(play(make(), [None] * 60)) == SIX


def test_a_warmup_member_that_is_not_dropped_is_drawn_again():
    assert "sgd" in play(make(warmup_epochs=1, drop_after_warmup=False), [None] * 60)[1:]


@seeded
@given(seeds, any_scores, st.sets(st.sampled_from(sorted(SIX)), max_size=4))
def test_no_member_repeats_and_none_blocked_is_drawn(seed, scores, blocked):
    members = play(make(seed, warmup_epochs=2, blocked=tuple(blocked)), scores)[1:]
    assert all(first != second for first, second in pairwise(members))
    assert not {*blocked, "sgd"} & set(members[1:])


@seeded
@given(seeds, any_scores)
def test_an_evicted_member_stays_out_until_it_is_brought_back(seed, scores):
    policy = make(seed, catastrophic_limit=1)
    play(policy, scores)
    playing, evictions = set(SIX), Counter()
    for event in policy.events:
        if event.kind == "replacement":
            assert evictions[event.member] < 2
            evictions[event.previous] += 1
            playing = playing - {event.previous} | {event.member}
        assert event.member in playing
        assert len(playing) == 6


def test_every_change_of_member_is_equally_likely():
    changes = Counter(pairwise(play(make(), [None] * 6000)))
    assert len(changes) == 30
    assert chisquare(list(changes.values())).pvalue > 0.01


def test_first_draws_are_uniform_over_seeds():
    counts = Counter(make(seed).upcoming() for seed in range(600))
    assert counts.keys() == SIX
    assert chisquare(list(counts.values())).pvalue > 0.01


@pytest.mark.parametrize("turn", [None, 1])
def test_the_switch_probability_holds_for_epochs_and_steps(turn):
    members = play(make(switch_probability=0.25, switch_every_steps=turn), [None] * 2000)
    share = sum(first != second for first, second in pairwise(members)) / 2000
    assert share == pytest.approx(0.25, abs=0.03)


def test_a_dropped_member_gives_way_even_at_probability_zero():
    members = play(make(warmup_epochs=1, switch_probability=0), [None] * 9)
    assert len(set(members[1:])) == 1
    assert members[1] != "sgd"


def test_repeats_happen_when_allowed():
    members = play(make(avoid_repeat=False), [None] * 60)
    assert any(first == second for first, second in pairwise(members))


def test_turns_of_steps_start_after_warmup_and_ignore_epochs():
    policy = make(per_epoch=5, warmup_epochs=1, switch_every_steps=3)
    play(policy, [None] * 4, steps=5)
    assert [event.step for event in events(policy, "switch")] == [0, 5, 8, 11, 14, 17]


def test_backups_are_drawn_when_the_whole_pool_is_blocked():
    members = play(make(pool=["sgd"], warmup_epochs=1), [None] * 30)
    assert set(members[1:]) == {"radam", "amsgrad", "adabelief"}


@pytest.mark.parametrize("per_epoch", [None, 3, 4])
def test_end_epoch_closes_each_epoch_once(per_epoch):
    policy = make(per_epoch=per_epoch, warmup_epochs=2)
    play(policy, [0.5] * 4, steps=3)
    assert [(e.epoch, e.step) for e in events(policy, "switch")] == [(1, 0), (3, 6), (4, 9)]


def test_scores_before_training_and_second_scores_do_not_count():
    policy = make(pool=["adam"])
    policy.end_epoch(0.99)
    play(policy, [0.1])
    policy.end_epoch(0.9)
    play(policy, [0.3])
    assert [event.value for event in events(policy, "reward")] == pytest.approx([0.2])


@pytest.mark.parametrize(
    ("direction", "scores", "expected"),
    [
        ("max", [0.5, 0.6, 0.4], [0.1, 0.7 * -0.1 + 0.3 * -0.2]),
        ("max", [50, 60, 45], [10 / 50, (0.7 * -5 + 0.3 * -15) / 60]),
        ("min", [2.0, 1.0, 1.5], [1 / 2, 0.7 * 0.5 + 0.3 * -0.5]),
        ("min", [1.0, 9.0, math.nan], [-1, -1]),
    ],
)
def test_rewards_follow_equation_4(direction, scores, expected):
    policy = make(pool=["adam", "lion"], direction=direction)
    members = play(policy, scores)
    rewards = events(policy, "reward")
    assert [event.value for event in rewards] == pytest.approx(expected)
    assert [event.member for event in rewards] == members[1:]


def test_three_low_rewards_in_a_row_bring_in_the_first_backup_for_the_next_turn():
    policy = make(pool=["adam"], catastrophic_drop=5)
    members = play(policy, [0.9, 0.7, 0.5, 0.9, 0.7, 0.5, 0.3, 0.3])
    assert members == ["adam"] * 7 + ["radam"]
    assert events(policy, "replacement") == [
        Event(7, 7, "replacement", "radam", "adam", None, "low rewards")
    ]
    assert events(policy, "switch")[-1] == Event(
        8, 7, "switch", "radam", "adam", None, "replacement"
    )


@pytest.mark.parametrize(
    ("direction", "scores"),
    [("max", [0.9, 0.5, 0.7, 0.5, 0.5]), ("min", [0.1, 0.14, 0.12, 0.14, math.nan])],
)
def test_two_drops_in_a_row_evict_a_member(direction, scores):
    policy = make(pool=["adam"], direction=direction)
    play(policy, scores)
    assert swaps(policy) == [(5, "adam", "radam")]


def test_grace_shields_a_newcomer_from_low_rewards_for_five_epochs():
    policy = make(pool=["adam"], failure_threshold=0.1)
    play(policy, [0.5] * 12)
    assert swaps(policy) == [(4, "adam", "radam"), (4 + 5 + 3, "radam", "amsgrad")]


def test_grace_does_not_cover_drops_and_a_member_evicted_twice_never_returns():
    policy = make(pool=["adam"], backups=["radam"])
    play(policy, [0.9] + [0.1] * 20)
    assert swaps(policy) == [(3, "adam", "radam"), (5, "radam", "adam"), (7, "adam", "radam")]


def test_a_preferred_swap_goes_before_the_order_of_backups():
    policy = make(pool=["adam"], preferred_swaps={"adam": ["adabelief"]})
    play(policy, [0.9, 0.1, 0.1])
    assert swaps(policy) == [(3, "adam", "adabelief")]


@pytest.mark.parametrize(
    "fields", [{"warmup_epochs": 4, "drop_after_warmup": False}, {"replace_failing": False}]
)
def test_nobody_is_replaced_in_warmup_or_with_replacement_off(fields):
    policy = make(pool=["adam"], **fields)
    play(policy, [0.9, 0.1, 0.1, 0.1])
    assert swaps(policy) == []


@pytest.mark.parametrize(
    ("direction", "scores", "warmup"),
    [
        ("max", [0.6] * 30, 10),
        ("max", [0.4] * 30, 30),
        ("max", [0.6 + 0.0009 * i for i in range(30)], 10),
        ("max", [0.6 + 0.0011 * i for i in range(30)], 30),
        ("max", [0.9 - 0.0011 * i for i in range(30)], 30),
        ("max", [0.1] * 5 + [0.6] * 25, 15),
        ("min", [0.01] * 30, 10),
        ("min", [0.01 - 0.0001 * i for i in range(30)], 30),
    ],
)
def test_a_plateau_ends_warmup(direction, scores, warmup):
    assert play(make(warmup="plateau", direction=direction), scores).count("sgd") == warmup


@pytest.mark.parametrize(
    ("total", "per_epoch", "warmup", "turns"),
    [
        (3000, None, 510, 83),
        (3000, 1000, 510, 83),
        (1700, 100, 289, 83),
        (1800, 100, 1700, 1),
        (257, None, 43, 83),
        (50, 10, 8, 42),
        (1, 1, 0, 1),
    ],
)
def test_a_run_of_17_epochs_or_fewer_is_the_papers_in_proportion(total, per_epoch, warmup, turns):
    members = play(fitted(total, per_epoch), [None], steps=total)
    assert members.count("sgd") == warmup
    lengths = [len(list(turn)) for _, turn in groupby(members[warmup:])]
    assert len(lengths) == turns
    assert max(lengths) - min(lengths) <= 1


@seeded
@given(st.integers(1, 400), st.none() | st.integers(1, 50), st.sampled_from(["fixed", "plateau"]))
def test_every_run_leaves_its_warmup(total, per_epoch, warmup):
    policy = fitted(total, per_epoch, warmup=warmup)
    members = play(policy, [None], steps=total)
    assert members[-1] != "sgd"
    assert members.count("sgd") >= policy.timetable.earliest_warmup_end


def test_validations_move_no_turn_of_a_proportional_run_and_reward_the_last_member():
    policy = fitted(700)
    members = play(policy, [0.5] * 70, steps=10)
    assert members == play(fitted(700), [None], steps=700)
    assert [event.member for event in events(policy, "reward")] == members[19::10]


def test_a_proportional_run_replaces_at_once():
    policy = fitted(1000, pool=["adam"], backups=["radam"])
    members = play(policy, [0.9, 0.9, 0.1, 0.1, 0.9], steps=101)
    assert members == ["sgd"] * 170 + ["adam"] * 234 + ["radam"] * 101


@pytest.mark.parametrize(("epochs", "steps", "warmup"), [(41, 2, 40), (3, 100, 150), (18, 1, 9)])
def test_a_warmup_that_finds_no_plateau_ends_by_half_the_run(epochs, steps, warmup):
    policy = fitted(epochs * steps, steps, warmup="plateau")
    assert play(policy, [0.4] * epochs, steps).count("sgd") == warmup
    assert policy.at.warmup_steps == warmup
