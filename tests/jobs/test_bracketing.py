import math

import numpy as np
import pytest

from ray_jobs.study.designs.bracketing import Standing, best_lr, next_lrs

pytestmark = pytest.mark.quick


def searched(standing):
    tried, wave = {}, [1e-4, 1e-3, 1e-2, 1e-1]
    while wave:
        tried |= {lr: standing(lr) for lr in wave}
        wave = next_lrs(tried, 10)
    return tried


def bowl(best):
    return lambda lr: Standing(0, -abs(math.log10(lr / best)), -abs(math.log10(lr / best)))


@pytest.mark.parametrize("best", np.geomspace(4e-5, 0.25, 23))
def test_seven_trials_come_within_a_factor_of_two(best):
    tried = searched(bowl(best))
    assert len(tried) == 7
    assert 0.5 < best_lr(tried) / best < 2


@pytest.mark.parametrize("best", [1e-9, 3e-7, 2, 50, 7e3])
def test_a_best_far_outside_the_range_is_found(best):
    tried = searched(bowl(best))
    assert 0.3 < best_lr(tried) / best < 3.2
    assert min(tried) < best_lr(tried) < max(tried)


def test_the_loss_leads_out_of_scores_that_are_chance():
    def standing(lr):
        chance = 0.11 if math.isclose(lr, 1e-3) else 0.1
        return Standing(0, 0.9 if 50 < lr < 500 else chance, -abs(math.log10(lr / 100)))

    assert best_lr(searched(standing)) == pytest.approx(100)


def test_it_goes_down_while_all_diverge():
    tried = searched(lambda lr: Standing(-1, lr, 0) if lr > 2e-6 else bowl(1e-6)(lr))
    assert best_lr(tried) == pytest.approx(1e-6)


def test_a_score_that_rises_for_ever_ends_the_search_too():
    assert len(searched(lambda lr: Standing(0, lr, lr))) == 14
