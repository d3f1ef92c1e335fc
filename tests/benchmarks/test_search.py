import itertools

import numpy as np
import pytest

from benchmarks.search import Range, Tuning

pytestmark = pytest.mark.quick


def points_of(ranges, **tuning):
    return list(Tuning(**tuning).candidates(ranges).values())


def test_search_points_cover_each_range_evenly():
    ranges = {
        "lr": Range(loguniform=(1e-4, 1)),
        "momentum": Range(uniform=(0.9, 0.999)),
        "k": Range(integer=(1, 3)),
        "kind": Range(choice=("a", True)),
    }
    points = points_of(ranges, trials=16)
    decades = np.floor(np.log10([point["lr"] for point in points]))
    assert np.unique(decades, return_counts=True)[1].tolist() == [4, 4, 4, 4]
    assert all(0.9 <= point["momentum"] <= 0.999 for point in points)
    assert {point["k"] for point in points} == {1, 2, 3}
    assert {point["kind"] for point in points} == {"a", True}


def test_a_larger_budget_keeps_the_points_of_a_smaller_one():
    ranges = {"lr": Range(loguniform=(1e-4, 1))}
    assert points_of(ranges, trials=9)[:4] == points_of(ranges, trials=4)
    assert points_of(ranges, trials=4, seed=1) != points_of(ranges, trials=4)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("trials", [5, 12, 40])
def test_no_cell_of_choices_is_tried_twice_or_missed(trials, seed):
    ranges = {"lr": Range(choice=(0.1, 0.01, 0.001)), "k": Range(integer=(1, 4))}
    cells = [(point["lr"], point["k"]) for point in points_of(ranges, trials=trials, seed=seed)]
    assert len(cells) == len(set(cells)) == min(trials, 12)
    assert set(cells) <= set(itertools.product((0.1, 0.01, 0.001), (1, 2, 3, 4)))


def test_the_default_search_starts_a_decade_apart():
    found = points_of({"lr": Range(loguniform=(1e-4, 1e-1))})
    assert found == [{"lr": 1e-4}, {"lr": 1e-3}, {"lr": 1e-2}, {"lr": 1e-1}]
