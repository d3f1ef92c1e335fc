import json
import subprocess
import sys

import numpy as np
import pytest
from scipy import stats

from analysis import load_study
from analysis.errors import StudyError
from analysis.report import build_report
from analysis.store import Candidate, ModeEntry, SearchEntry, SearchRange, TrialKey

BASE = np.array([0.80, 0.82, 0.81, 0.79, 0.83])
NOISE = np.array([0.001, -0.001, 0.002, -0.002, 0])
LOWER = {"metric": "deviance", "direction": "min"}


def two_modes(draft, differences, **task):
    study = draft(seeds=len(differences), tasks=[task]).mode("base", BASE[: len(differences)])
    return study.mode("other", BASE[: len(differences)] + differences)


def verdict(study):
    [only] = build_report(study.open()).verdicts
    return only


def hitting_at(epoch, budget):
    return [0.9 if number >= epoch else 0.1 for number in range(1, budget + 1)]


def test_importing_the_store_loads_no_heavy_library():
    code = "import sys, analysis.store; print({'pandas', 'scipy', 'matplotlib'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_study_loads_as_frames_without_unfinished_or_unlisted_results(draft, tmp_path):
    study = draft(name="mine", seeds=2).mode("base", [0.5, 0.6, 0.7], curve=[0.4])
    running = TrialKey("task", "other", 0)
    study.folder.write("epochs", running, [{"epoch": 1, "val_score": 0.3}])
    study.folder.write("metrics", running, [{"split": "test", "metric": "accuracy", "value": 1}])
    loaded = load_study("mine", tmp_path)
    assert loaded.metrics["value"].tolist() == [0.5, 0.6]
    assert loaded.epochs["val_score"].tolist() == [0.4, 0.4, 0.3]
    assert loaded.unlisted["seed"].tolist() == [2]
    assert "no longer lists them: 1 trial" in " ".join(build_report(loaded).caveats)


def test_the_json_agrees_with_scipy_and_corrects_over_tasks_and_modes(draft):
    scores = np.random.default_rng(0).normal(0.8, 0.01, (2, 3, 5))
    study = draft(["base", "a", "b"], tasks=[{"name": "t0"}, {"name": "t1"}])
    for task, mode in np.ndindex(2, 3):
        study.mode(["base", "a", "b"][mode], scores[task, mode] + mode / 50, task=f"t{task}")
    rows = json.loads(build_report(study.open()).to_json())["comparisons"]
    tests = [stats.ttest_rel(scores[t, m] + m / 50, scores[t, 0]) for t in (0, 1) for m in (1, 2)]
    assert [row["p_value"] for row in rows] == pytest.approx([test.pvalue for test in tests])
    assert np.allclose(
        [(row["ci_low"], row["ci_high"]) for row in rows],
        [test.confidence_interval() for test in tests],
    )
    smallest = min(rows, key=lambda row: row["p_value"])
    assert smallest["p_holm"] == pytest.approx(4 * smallest["p_value"])


def test_verdicts_on_different_metrics_share_one_family(draft):
    study = draft(tasks=[{"name": "a"}, {"name": "b"} | LOWER])
    for task in "ab":
        study.mode("base", BASE, task=task).mode("other", BASE + 0.02 + 9 * NOISE, task=task)
    report = build_report(study.open())
    p = stats.ttest_1samp(0.02 + 9 * NOISE, 0).pvalue
    assert [row.p_holm for row in report.comparisons] == pytest.approx([p, p])
    assert [row.p_holm for row in report.verdicts] == pytest.approx([2 * p, 2 * p])


@pytest.mark.parametrize(
    ("differences", "task", "word", "phrase"),
    [
        (0.05 + NOISE, {}, "better", "+0.0500 (95% interval +0.0480 to +0.0520"),
        (-0.05 + NOISE, {}, "worse", "other is worse than base on task"),
        (-0.05 + NOISE, LOWER, "better", "test deviance -0.0500"),
        (NOISE, {}, "equivalent", "within ±0.01"),
        (0.005 + NOISE, {}, "equivalent", "measurably ahead"),
        (NOISE, {"margin": 0.002, "relative_margin": True}, "undecided", "About 10 seeds"),
        (NOISE, {"margin": 0}, "undecided", "more than 1,000 seeds"),
        (np.zeros(5), {}, "equivalent", "identical on 5 seeds"),
        (np.array([0.05]), {}, "undecided", "One seed"),
        (np.array([0.0]), {}, "undecided", "identical on 1 seed"),
        (np.array([0.05, 0.05]), {}, "undecided", "by chance"),
    ],
)
def test_each_verdict_gets_a_true_sentence(draft, differences, task, word, phrase):
    found = verdict(two_modes(draft, differences, **task))
    assert found.verdict == word
    assert phrase in found.sentence


@pytest.mark.parametrize(
    ("shift", "word"), [(0.05, "undecided"), (0, "undecided"), (-0.05, "worse")]
)
def test_a_mode_that_diverges_more_often_is_never_better_or_equivalent(draft, shift, word):
    study = two_modes(draft, shift + NOISE)
    study.trial("other", 4, BASE[4] + shift, status="diverged")
    assert verdict(study).verdict == word
    assert "diverged on 1 seed and base on 0" in verdict(study).sentence


def test_a_mode_that_diverges_as_often_as_its_baseline_can_be_better(draft):
    study = two_modes(draft, 0.05 + NOISE)
    study.trial("other", 4, BASE[4] + 0.05, status="diverged")
    study.trial("base", 0, BASE[0], status="diverged")
    assert verdict(study).verdict == "better"


@pytest.mark.parametrize(
    ("row", "phrase"),
    [
        ({"score": None, "status": "failed", "error": "out of memory"}, "1 failed"),
        ({"score": float("inf"), "status": "diverged"}, "1 without a finite score"),
        (None, "1 not yet ended"),
    ],
)
def test_a_missing_pair_makes_the_verdict_incomplete(draft, row, phrase):
    study = draft().mode("base", BASE).mode("other", (BASE + 0.05 + NOISE)[:4])
    if row:
        study.trial("other", 4, **row)
    found = verdict(study)
    assert (found.verdict, found.provisional) == ("incomplete", row is None)
    assert "4 of 5 seeds" in found.sentence
    assert phrase in found.sentence


def test_a_whole_pair_in_a_running_study_is_provisional(draft):
    study = draft(["base", "other", "late"]).mode("base", BASE).mode("other", BASE + 0.05 + NOISE)
    first = build_report(study.open()).verdicts[0]
    assert first.verdict == "better"
    assert "provisional" in first.sentence
    assert first.p_holm == pytest.approx(2 * stats.ttest_1samp(0.05 + NOISE, 0).pvalue)


def test_wins_follow_each_metrics_own_direction(draft):
    study = draft(seeds=1)
    study.trial("base", 0, 0.8, metrics={("test", "loss"): 0.5, ("test", "calibration"): 0.9})
    study.trial("other", 0, 0.7, metrics={("test", "loss"): 0.4, ("test", "calibration"): 1.2})
    wins = {row.metric: (row.wins, row.losses) for row in build_report(study.open()).comparisons}
    assert wins == {"accuracy": (0, 1), "loss": (1, 0), "calibration": (0, 1)}


def test_the_papers_5_3x_is_a_lower_bound(draft):
    hits = [18, 18, 18, 18, 19, 19, 19, 19, 20, 20]
    study = draft(seeds=10, tasks=[{"epochs": 100, "targets": [0.7]}])
    study.mode("base", [0.6] * 10, curve=[0.6] * 100)
    study.mode("other", [0.9] * 10, [hitting_at(hit, 100) for hit in hits])
    report = build_report(study.open())
    assert [(row.reached, row.mean_epochs) for row in report.time_to_target] == [
        (0, None),
        (10, 18.8),
    ]
    assert (report.speedups[0].bound, round(report.speedups[0].speedup, 1)) == ("lower", 5.3)
    assert build_report(study.open(), baseline="other").speedups[0].bound == "upper"


@pytest.mark.parametrize("sign", [1, -1])
def test_censored_times_worked_by_hand(draft, sign):
    task = {"epochs": 5, "targets": [sign * 0.5], "direction": "max" if sign > 0 else "min"}
    study = draft(seeds=4, tasks=[task]).mode("base", [0] * 4, curve=[0, 0, 0, sign, sign])
    options = {"cost_per_epoch": 3, "pace": 2}
    study.trial("other", 0, 0, curve=sign * np.array([0, 0.5, 0, 1, 1]), **options)
    study.trial("other", 1, 0, curve=[0, 0], **options)  # stopped early
    study.trial("other", 2, 0, curve=[sign, sign], status="diverged", **options)
    study.trial("other", 3, None, curve=[sign], status="failed", **options)
    report = build_report(study.open())
    row = report.time_to_target[1]
    assert (row.n, row.reached, row.held) == (3, 2, 1)
    assert (row.mean_epochs, row.mean_epoch_equivalents, row.mean_train_seconds) == (1.5, 4.5, 9)
    assert (row.held_epochs, row.held_train_seconds) == (4, 24)
    assert row.restricted_epochs == pytest.approx((2 + 5 + 1) / 3)
    assert row.restricted_train_seconds == pytest.approx((12 + 30 + 6) / 3)
    speedup = report.speedups[0]
    assert (speedup.n, speedup.bound) == (3, "upper")
    assert speedup.speedup == pytest.approx(stats.gmean([4 / 2, 4 / 5, 4 / 1]))


def test_a_trial_that_ends_before_its_first_epoch_is_charged_the_whole_budget(draft):
    study = draft(seeds=1, tasks=[{"targets": [0.5]}]).mode("base", [0.9], curve=[0.9], pace=2)
    study.trial("other", 0, 0.1, status="diverged", epoch_equivalents=0.1, train_seconds=0.2)
    row = build_report(study.open()).time_to_target[1]
    assert (row.restricted_epochs, row.restricted_train_seconds) == (10, 20)


def test_misses_on_both_sides_give_no_bound_and_no_arrival_gives_no_number(draft):
    study = draft(seeds=2).mode("base", [0, 0], [[0.6], [0]]).mode("other", [0, 0], [[0], [0.6]])
    report = build_report(study.open(), targets={"task": [0.5, 0.7]})
    found = [(row.bound, row.speedup) for row in report.speedups if row.clock == "epochs"]
    assert found == [("capped", 1), ("unknown", None)]
    assert "chosen for this report" in report.caveats[0]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        ({"baseline": "othr"}, "no mode 'othr'. Did you mean 'other'"),
        ({"targets": {"mnist": [0.5]}}, "no task 'mnist'. It has task"),
        ({"targets": {"task": [float("nan")]}}, "finite numbers"),
        ({"targets": {"task": 0.5}}, "must be a list"),
    ],
)
def test_a_bad_request_is_refused_by_name(draft, request_, message):
    with pytest.raises(StudyError, match=message):
        build_report(draft().open(), **request_)


def test_a_stopped_trial_stays_in_the_mean_curve(draft):
    study = draft(seeds=2).mode("base", [0, 0], [[0.2, 0.4, 0.6], [0.2, float("nan")]])
    band = build_report(study.open()).series["task"].curves["val_score"]
    assert band.mean[0] == pytest.approx([0.2, 0.3, 0.4])


def test_ranks_profiles_and_overhead_across_tasks(draft):
    study = draft(seeds=1, tasks=[{"name": name, "targets": [0.5]} for name in "abc"])
    for task, score, hit in (("a", 0.9, 1), ("b", 0.9, 4), ("c", 0.8, 11)):
        study.trial("base", 0, 0.8, task=task, curve=hitting_at(2, 10))
        study.trial("other", 0, score, task=task, curve=hitting_at(hit, 10), pace=1.25)
    report = build_report(study.open())
    assert [row.mean_rank for row in report.ranks] == pytest.approx([5.5 / 3, 3.5 / 3])
    assert report.profiles[0].factors == (1, 2)
    assert [row.shares for row in report.profiles] == [(2 / 3, 1), (1 / 3, 2 / 3)]
    assert report.costs[1].overhead == pytest.approx(0.25)


def test_waiting_for_a_core_is_not_charged_to_a_mode(draft):
    study = draft(seeds=1, tasks=[{"targets": [0.5]}])
    study.trial("base", 0, 0.8, curve=hitting_at(4, 10), pace=3, uncontended_seconds=10)
    study.trial("other", 0, 0.8, curve=hitting_at(4, 10), pace=2, uncontended_seconds=15)
    report = build_report(study.open())
    assert report.costs[1].overhead == pytest.approx(0.5)
    assert [row.mean_train_seconds for row in report.time_to_target] == pytest.approx([4, 6])


def test_a_members_reward_is_averaged_within_each_seed_first(draft):
    study = draft([ModeEntry(name="wheel", kind="roulette")], seeds=2).mode("wheel", [0, 0])
    for seed, values in enumerate([[0.1, 0.2, 0.3], [0.6]]):
        events = [{"kind": "reward", "member": "lion", "value": value} for value in values]
        study.folder.write("events", TrialKey("task", "wheel", seed), [*events, {"kind": "switch"}])
    [reward] = build_report(study.open()).rewards
    assert (reward.member, reward.turns, reward.mean) == ("lion", 4, pytest.approx(0.4))


def test_mixed_provenance_and_late_seeds_are_flagged(draft):
    study = draft(seeds=2, seeds_added_later=(1,)).mode("base", [0, 0])
    study.mode("other", [0, 0], versions='{"torch": "3.0"}', gpu_share=0.5)
    text = " ".join(build_report(study.open()).caveats)
    for phrase in ("torch (2.9 and 3.0)", "1 of the 2 seeds joined after", "shared a GPU"):
        assert phrase in text


def test_resampling_is_set_against_hindsight_and_against_longer_scouts(draft):
    def resampling(name, scouts, keeps_state):
        fields = {"candidates": ("a", "b"), "scout_epochs": scouts, "keeps_state": keeps_state}
        return ModeEntry(name=name, kind="resampling", **fields)

    scouting = [resampling("sp1", 1, True), resampling("sp3", 3, True), resampling("cs1", 1, False)]
    study = draft(["a", "b", "outsider", *scouting], tasks=[LOWER])
    study.mode("a", BASE).mode("b", BASE - 0.02, cost_per_epoch=3).mode("outsider", BASE - 0.5)
    study.mode("sp1", BASE - 0.01 + NOISE).mode("sp3", BASE, cost_per_epoch=2).mode("cs1", BASE)
    report = build_report(study.open())
    best = report.hindsight[0]
    assert (best.mode, best.baseline, best.baseline_cost, best.cost_share) == ("sp1", "b", 40, 0.25)
    assert best.p_value == pytest.approx(stats.ttest_1samp(0.01 + NOISE, 0).pvalue)
    assert [(row.mode, row.baseline, row.cost_share) for row in report.scouts] == [
        ("sp1", "sp3", 0.5)
    ]


@pytest.mark.parametrize(("winner", "at_edge"), [(0, ("lr",)), (1, ()), (2, ()), (3, ("lr",))])
def test_tuning_gives_the_winner_its_cost_and_whether_it_is_at_the_edge(draft, winner, at_edge):
    rates = [3e-4, 1e-3, 1e-2, 0.09]
    search = SearchEntry(
        mode="other",
        ranges={"lr": SearchRange(kind="loguniform", values=(1e-4, 0.1))},
        candidates=tuple(Candidate(name=f"c{i}", values={"lr": lr}) for i, lr in enumerate(rates)),
        winners={"task": f"c{winner}"},
    )
    study = draft(searches=(search,)).mode("base", BASE).mode("other", BASE + NOISE)
    trials = draft([f"c{i}" for i in range(4)], seeds=1, folder=study.folder.search)
    for i in range(4):
        trials.trial(f"c{i}", 0, 0, metrics={("val", "accuracy"): i / 10}, pace=2)
    report = build_report(study.open())
    [row] = report.tuning
    assert (row.chosen, row.val_score, row.at_edge) == ({"lr": rates[winner]}, winner / 10, at_edge)
    assert (row.trials, row.epoch_equivalents, row.train_seconds) == (4, 40, 80)
    assert "Tuned modes (other) are compared with untuned ones (base)" in report.caveats[0]
    assert ("edge of what was tried: lr of other on task" in report.caveats[-1]) == bool(at_edge)
    assert {row.mode for row in report.comparisons} == {"other"}
