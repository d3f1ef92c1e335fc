import numpy as np
import pytest
from scipy import stats

from analysis.report import build_report
from analysis.sequential import Ending, looks_for, read_endings, seed_counts
from analysis.stats.boundaries import repeated_p, threshold
from analysis.stats.decision import decide, weigh
from analysis.stats.paired import Sampling, estimate
from analysis.store import TrialKey
from perf.sequential import SCENARIOS, simulate

LOOKS = (3, 5, 7, 10, 14, 20)
LUCK = np.random.default_rng(0).normal(0.8, 0.01, 20)
NOISE = np.resize([0.001, -0.001, 0, 0.002, -0.002], 20)


def sequential(draft, modes, **options):
    return draft(["base", *modes], seeds=20, looks=LOOKS, **options)


def endings_of(scores, task="task"):
    return {
        TrialKey(task, mode, seed): Ending(score)
        for mode, row in scores.items()
        for seed, score in enumerate(row)
    }


def run_in_order(manifest, endings, random):
    """End one planned trial at a time, at random. Gives the last plan, and the trials it took."""
    ended = {}
    while True:
        plan = manifest.model_copy(update={"seed_counts": seed_counts(manifest, ended)})
        pending = [key for key in plan.trials() if key not in ended]
        if not pending:
            return plan, set(ended)
        key = pending[random.integers(len(pending))]
        ended[key] = endings[key]


def reported(study):
    counts = seed_counts(study.manifest, read_endings(study.folder, study.manifest))
    study.folder.write_manifest(study.manifest.model_copy(update={"seed_counts": counts}))
    return counts["task"], build_report(study.open())


@pytest.mark.parametrize(
    ("most", "looks"), [(3, (3,)), (6, (3, 5, 6)), (20, LOOKS), (50, (*LOOKS, 28, 40, 50))]
)
def test_the_looks_end_at_the_maximum(most, looks):
    assert looks_for(most) == looks


def test_each_look_spends_its_share_of_false_alarms_under_scipys_t_test():
    looks = (3, 5, 7, 10)
    noise = np.random.default_rng(0).normal(size=(200_000, 10))
    passed = [
        stats.ttest_1samp(noise[:, :n], 0, axis=1).pvalue < threshold(0.05, n, looks) for n in looks
    ]
    spent = np.logical_or.accumulate(passed).mean(axis=1)
    assert spent == pytest.approx(0.05 * np.square(looks) / 100, abs=0.001)


@pytest.mark.parametrize("level", [1e-6, 0.003, 0.05, 0.5])
def test_a_p_value_on_the_boundary_is_that_boundarys_level(level):
    assert repeated_p(threshold(level, LOOKS, LOOKS), LOOKS, LOOKS) == pytest.approx(level)


def test_a_single_look_is_the_plain_test():
    assert repeated_p([0.001, 0.3], 3, (3,)) == pytest.approx([0.001, 0.3])


@pytest.mark.parametrize(
    "name",
    [
        "no gain, normal",
        "no gain, skewed",
        "no gain, only the mode skewed",
        "no gain, whole examples, 1 error",
        "no gain in 3 modes, beside 4 clear ones",
        "at the margin, whole examples, 0.2 errors",
        "at the margin, a perfect baseline",
        "at the margin, 8 modes",
    ],
)
def test_false_verdicts_stay_at_five_percent_under_stopping(name):
    rates = simulate(SCENARIOS[name], 5_000)
    assert 0 < rates.false < 0.05
    assert rates.covered > 0.95


def test_many_fixed_comparisons_at_the_margin_rarely_have_any_false_equivalence():
    gains = np.random.default_rng(0).normal(1, 1, (5_000, 8, 10))
    assert (decide(weigh(estimate(gains), 1)).word == "equivalent").any(axis=1).mean() < 0.03


def test_a_long_tail_widens_the_interval_on_its_side_and_the_p_values_agree_with_it():
    gains = np.random.default_rng(0).exponential(size=10)
    found = Sampling(looks=LOOKS).difference(gains, 0)
    plain = stats.ttest_1samp(gains, 0).confidence_interval(1 - threshold(0.05, 10, LOOKS))
    low, high = found.interval()
    reach = (plain.high - gains.mean()) * (1 + stats.skew(gains, bias=False) / np.sqrt(10))
    assert (low, high) == pytest.approx((plain.low, gains.mean() + reach))
    for end in (low, high):
        assert Sampling(looks=LOOKS).difference(gains, end).p_value == pytest.approx(0.05)
    assert found.p_within(high) == pytest.approx(0.025)


def test_clear_close_and_equal_modes_get_the_fixed_verdicts_from_two_fifths_of_the_trials():
    rates = simulate(SCENARIOS["clear, close, equal: -10, 4, 0; margin 3"], 5_000)
    assert rates.trials < 0.4
    assert rates.agrees > 0.99


@pytest.mark.parametrize("case", range(4))
def test_any_order_of_endings_trains_the_same_trials(draft, case):
    random = np.random.default_rng(case)
    gains = {"base": 0, "a": 0.04, "b": 0.02, "c": -0.015, "d": 0.01}
    endings = endings_of({mode: random.normal(gain, 0.007, 20) for mode, gain in gains.items()})
    endings[TrialKey("task", "d", 3 * case)] = Ending()
    manifest = sequential(draft, "abcd").manifest
    at_once = seed_counts(manifest, endings)
    for _ in range(2):
        plan, trained = run_in_order(manifest, endings, random)
        assert plan.seed_counts == at_once
        assert trained == set(plan.trials())


def test_an_open_comparison_goes_on_without_waiting_for_a_slow_one(draft):
    manifest = sequential(draft, ["open", "slow"], tasks=[{"margin": 0}]).manifest
    endings = endings_of({"base": LUCK[:7], "open": (LUCK + NOISE)[:7]})
    assert seed_counts(manifest, endings) == {"task": {"base": 10, "open": 10, "slow": 3}}


def test_each_comparison_stops_on_its_own_and_the_baseline_runs_while_one_is_open(draft):
    study = sequential(draft, ["far", "same", "open"], tasks=[{"margin": 0.01}]).mode("base", LUCK)
    study.mode("far", LUCK - 0.5 + NOISE).mode("same", LUCK + NOISE)
    counts, report = reported(study.mode("open", LUCK + 30 * NOISE))
    assert counts == {"base": 20, "far": 3, "same": 5, "open": 20}
    assert [row.verdict for row in report.verdicts] == ["worse", "equivalent", "undecided"]
    assert "3 seeds of at most 20" in report.verdicts[0].sentence
    assert not report.provisional


def test_the_first_looks_interval_and_p_value_are_those_of_its_share_of_alpha(draft):
    study = sequential(draft, ["far"]).mode("base", LUCK / 100)
    _, report = reported(study.mode("far", LUCK / 100 + 0.5 + NOISE))
    plain, share = stats.ttest_1samp(0.5 + NOISE[:3], 0), (3 / 20) ** 2
    [row] = report.comparisons
    assert (row.test, row.n, row.p_permutation) == ("sequential", 3, None)
    assert row.p_value == pytest.approx(plain.pvalue / share, rel=1e-3)
    assert (row.ci_low, row.ci_high) == pytest.approx(plain.confidence_interval(1 - 0.05 * share))


def test_lower_is_better_and_a_relative_margin_decide_the_stop(draft):
    task = {"direction": "min", "margin": 0.02, "relative_margin": True}
    study = sequential(draft, ["low", "same"], tasks=[task]).mode("base", 100 * LUCK)
    study.mode("low", 100 * (LUCK - 0.5 + NOISE)).mode("same", 100 * (LUCK + NOISE))
    counts, report = reported(study)
    assert counts == {"base": 5, "low": 3, "same": 5}
    assert [row.verdict for row in report.verdicts] == ["better", "equivalent"]


@pytest.mark.parametrize("failing", ["open", "base"])
def test_a_failed_trial_ends_only_the_comparisons_that_need_it(draft, failing):
    study = sequential(draft, ["far", "open"], tasks=[{"margin": 0}]).mode("base", LUCK)
    study.mode("far", LUCK + 0.5 + NOISE).mode("open", LUCK + NOISE)
    study.trial(failing, 5, None, status="failed")
    counts, report = reported(study)
    assert counts == {"base": 7, "far": 3, "open": 7}
    assert [row.verdict for row in report.verdicts] == ["better", "incomplete"]


def test_a_mode_that_diverges_more_often_is_not_stopped_as_better(draft):
    study = sequential(draft, ["far"]).mode("base", LUCK).mode("far", LUCK + 0.5 + NOISE)
    study.trial("far", 0, LUCK[0] + 0.5, status="diverged")
    counts, report = reported(study)
    assert (counts["far"], report.verdicts[0].verdict) == (20, "undecided")


def test_three_seeds_that_agree_by_one_example_decide_nothing(draft):
    correct = np.array([350, 351, 349])
    manifest = sequential(draft, ["other"], tasks=[{"margin": 0.004}]).manifest
    for gain in (0, 1):
        endings = endings_of({"base": correct / 360, "other": (correct + gain) / 360})
        assert seed_counts(manifest, endings)["task"]["other"] == 5


def test_a_lucky_first_few_seeds_make_no_leader(draft):
    luck = np.where(np.arange(20) < 5, LUCK + 0.1, LUCK)
    study = sequential(draft, ["behind", "open"], tasks=[{"margin": 0}]).mode("base", luck)
    study.mode("behind", luck - 0.03 + NOISE).mode("open", luck - 0.0001 + NOISE)
    counts, report = reported(study)
    assert counts["behind"] <= 5
    assert (report.leaders[0].mode, report.leaders[0].indistinguishable) == ("base", ("open",))
