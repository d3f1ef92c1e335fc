import numpy as np
import pytest
from scipy import stats

from analysis.stats.arrival import first_hit, held_from, paired_ratio
from analysis.stats.decision import decide, seeds_to_decide, weigh
from analysis.stats.paired import estimate, holm, sign_flip
from analysis.stats.profiles import performance_profile, performance_ratios


def ten_differences(mean, t):
    noise = stats.zscore(np.arange(10), ddof=1)
    return mean + noise * mean / t * np.sqrt(10)


@pytest.mark.parametrize(
    ("t", "p"), [(45.00, 6.61e-12), (11.45, 1.15e-6), (8.83, 9.96e-6), (1.92, 8.70e-2)]
)
def test_the_optiroulette_papers_t_values_give_its_p_values(t, p):
    assert estimate(ten_differences(0.05, t)).p_value == pytest.approx(p, rel=0.005)


def test_the_interval_uses_the_t_quantile_where_the_paper_used_1_96():
    low, high = estimate(ten_differences(0.06998, 45.00)).interval()
    assert (high - low) / 2 == pytest.approx(0.00352, abs=5e-6)


@pytest.mark.parametrize("n", [2, 3, 10, 40])
def test_the_paired_test_agrees_with_scipy(n):
    ours, theirs = np.random.default_rng(n).normal(size=(2, 6, n))
    found, expected = estimate(ours - theirs), stats.ttest_rel(ours, theirs, axis=-1)
    assert np.allclose(found.p_value, expected.pvalue)
    assert np.allclose(found.interval(), expected.confidence_interval())
    assert np.allclose(found.effect_size, expected.statistic / np.sqrt(n))
    one_sided = stats.ttest_1samp(ours - theirs, 0.3, axis=-1, alternative="greater")
    assert np.allclose(found.p_above(0.3), one_sided.pvalue)


def test_a_missing_pair_is_left_out_and_counted():
    found = estimate([1, np.nan, 2, 4])
    assert found.n == 3
    assert found.p_value == pytest.approx(stats.ttest_1samp([1, 2, 4], 0).pvalue)
    assert sign_flip([1, np.nan, 2, 4]) == 2 / 8


def test_identical_results_have_a_p_value_of_one():
    assert estimate([0, 0, 0]).p_value == 1
    assert sign_flip([0, 0, 0]) == 1


@pytest.mark.parametrize("n", [2, 5, 10])
def test_the_sign_flip_test_is_exact_for_few_seeds(n):
    # Whole test examples, so that many sums tie.
    differences = np.random.default_rng(n).integers(-2, 5, n) / 360
    expected = stats.permutation_test(
        [differences], np.mean, permutation_type="samples", n_resamples=np.inf
    )
    assert sign_flip(differences) == pytest.approx(expected.pvalue)


def test_the_sign_flip_test_is_near_the_sign_test_for_many_equal_steps_and_never_zero():
    assert sign_flip([1] * 20 + [-1] * 10) == pytest.approx(
        stats.binomtest(20, 30).pvalue, abs=0.01
    )
    assert 0 < sign_flip([1] * 60) < 1e-4


def test_holm_matches_a_hand_calculation():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.6, 0.7]) == pytest.approx([1, 1])


def test_a_test_that_could_not_be_made_still_counts_in_holms_family():
    assert holm([np.nan, 0.01]) == pytest.approx([np.nan, 0.02], nan_ok=True)


def test_first_hit_and_hold_on_curves_worked_by_hand():
    meets = np.array([[0, 1, 0, 1, 1], [0, 0, 0, 0, 0], [1, 1, 1, 1, 0], [0, 1, 1, 0, 0]], bool)
    assert first_hit(meets).tolist() == [2, 0, 1, 2]
    assert held_from(meets, lengths=[5, 5, 5, 3]).tolist() == [4, 0, 0, 2]


def test_a_performance_profile_worked_by_hand():
    ratios = performance_ratios([[10, 30, np.inf, np.inf], [20, 10, 5, np.inf]])
    assert performance_profile(ratios, [1, 2, 3]).tolist() == [[0.25, 0.25, 0.5], [0.5, 0.75, 0.75]]


@pytest.mark.parametrize("n", [3, 10])
def test_95_percent_intervals_cover_the_truth_95_percent_of_the_time(n):
    random = np.random.default_rng(0)
    low, high = estimate(random.normal(0.3, 1, (20_000, n))).interval()
    assert 0.94 < np.mean((low < 0.3) & (high > 0.3)) < 0.96
    luck = random.lognormal(0, 0.5, (20_000, n))
    ratio = paired_ratio(*(luck * random.lognormal(np.log(t), 0.3, luck.shape) for t in (40, 20)))
    assert 0.94 < np.mean((ratio.low < 2) & (ratio.high > 2)) < 0.96


@pytest.mark.parametrize(("tasks", "modes"), [(1, 2), (1, 3), (4, 5)])
def test_a_null_study_rarely_has_any_false_verdict(tasks, modes):
    scores = np.random.default_rng(1).normal(size=(20_000, tasks, modes, 10))
    gains = (scores[:, :, 1:] - scores[:, :, :1]).reshape(20_000, -1, 10)
    false = np.isin(decide(weigh(estimate(gains), 0)).word, ["better", "worse"]).any(axis=1)
    assert 0.03 < false.mean() < 0.055


@pytest.mark.parametrize("seeds", [2, 3])
def test_scores_in_whole_examples_that_tie_by_luck_are_no_false_verdict(seeds):
    correct = np.random.default_rng(2).normal(350, 1, (2, 20_000, 1, seeds)).round()
    gains = np.float32(correct[0] / 360).astype(float) - np.float32(correct[1] / 360)
    assert np.isin(decide(weigh(estimate(gains), 0)).word, ["better", "worse"]).mean() < 0.055


@pytest.mark.parametrize(("mean", "margin"), [(0.5, 0.1), (0.05, 0.6)])
def test_the_seeds_suggested_decide_about_four_times_in_five(mean, margin):
    needed = seeds_to_decide(estimate(mean + stats.zscore(np.arange(5), ddof=1)), margin, family=1)
    gains = np.random.default_rng(3).normal(mean, 1, (5_000, 1, needed))
    assert 0.72 < np.mean(decide(weigh(estimate(gains), margin)).word != "undecided") < 0.9


@pytest.mark.parametrize(
    ("budget", "of_restricted", "of_uncensored"),
    [(100, 0.95, 0.95), (52, 0.95, 0.93), (40, 0.95, 0.78), (31, 0.945, 0.33)],
)
def test_the_speed_up_interval_under_censoring_covers_as_documented(
    budget, of_restricted, of_uncensored
):
    random = np.random.default_rng(4)
    luck = random.lognormal(0, 0.25, (20_000, 10))
    baseline, mode = (
        np.minimum(luck * random.lognormal(np.log(median), 0.3, luck.shape), budget)
        for median in (40, 20)
    )
    ratio, restricted = paired_ratio(baseline, mode), np.exp(np.log(baseline / mode).mean())
    for truth, expected in ((restricted, of_restricted), (2, of_uncensored)):
        covered = np.mean((ratio.low < truth) & (ratio.high > truth))
        assert covered == pytest.approx(expected, abs=0.01)
    assert np.mean(ratio.low < 2) > 0.97
