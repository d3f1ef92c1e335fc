"""What the report says first, and that a study's troubles hide nothing."""

import html
import json

import numpy as np
import pytest

from analysis.report import build_report
from analysis.report.answers import answer
from analysis.report.files import report_files
from analysis.report.methods import methods_paragraph
from analysis.report.sections import sections
from analysis.report.terminal import render
from analysis.store import Candidate, GridCell, ModeEntry, SearchEntry, SearchRange

pytestmark = pytest.mark.quick

BASE = np.array([0.80, 0.82, 0.81, 0.79, 0.83])
NOISE = np.array([0.001, -0.001, 0.002, -0.002, 0])
LOWER = {"metric": "loss", "direction": "min"}


def first_answer(study, **options):
    found = answer(sections(build_report(study.open(), **options))[0])
    return {"headline": found.headline} | dict(found.facts)


def hitting_at(epoch):
    return [0.9 if number >= epoch else 0.1 for number in range(1, 11)]


def searched(draft, scores, winner, key="lr", **entry):
    """A study whose mode `other` was searched. `scores` are by learning rate; None is a crash."""
    search = SearchEntry(
        mode="other",
        ranges={key: SearchRange(kind="loguniform", values=(1e-4, 1))},
        candidates=tuple(Candidate(name=str(lr), values={key: lr}) for lr in scores),
        winners={"task": str(winner)} if winner else {},
        **entry,
    )
    study = draft(searches=(search,)).mode("base", BASE)
    trials = draft(list(map(str, scores)), seeds=1, folder=study.folder.search)
    for lr, score in scores.items():
        if score is None:
            trials.trial(str(lr), 0, None, status="failed", error="ValueError: singular")
        else:
            trials.trial(str(lr), 0, 0, metrics={("val", "accuracy"): score})
    return study


def test_the_answer_gives_the_best_mode_its_rivals_settings_and_gains(draft, printed):
    study = draft(["base", "new", "close"], tasks=[{"targets": [0.5]}])
    study.mode("base", BASE, curve=hitting_at(8), optimizer_state_bytes=8_000_000)
    settings = {"args": {"weight_decay": 0.1, "lr": 0.003}}
    options = {"pace": 1.25, "optimizer_state_bytes": 4_000_000, "mode_settings": settings}
    study.mode("new", BASE + 0.05 + NOISE, curve=hitting_at(4), **options)
    study.mode("close", BASE + 0.049 - NOISE, optimizer_state_bytes=1000)
    said = first_answer(study)
    assert said["headline"].endswith("new has the highest mean test accuracy: 0.8600 over 5 seeds.")
    assert said["Rivals"].startswith("close cannot be told from it")
    assert said["Rivals"].endswith("ahead of base, beyond chance.")
    assert said["Settings"] == "Learning rate 0.003, weight_decay 0.1; not searched."
    assert "+0.0500 (95% interval +0.0480 to +0.0520) against the baseline" in said["Score"]
    for phrase in ("2.00x sooner in epochs", "1.60x sooner in seconds", "12.5 s, against 10.0 s"):
        assert phrase in said["Time"]
    assert "4 MB of optimizer state, against 8 MB" in said["Memory"]
    assert said["Memory"].endswith("close keeps the least: 1 kB.")
    assert printed(render(study.open().report)).startswith(said["headline"])
    [leader] = json.loads(study.open().report.to_json())["leaders"]
    assert (leader["mode"], leader["indistinguishable"]) == ("new", ["close"])


def test_a_speed_up_within_one_evaluation_is_said_to_be_possible_chance(draft):
    study = draft(tasks=[{"targets": [0.5]}]).mode("base", BASE, curve=hitting_at(4))
    study.mode("other", BASE + NOISE + 0.05, [hitting_at(at) for at in (3, 4, 4, 4, 4)])
    assert "The difference could be chance." in first_answer(study)["Time"]


def test_without_targets_the_time_is_to_the_level_that_every_baseline_run_reaches(draft):
    curves = [np.linspace(0.1, 1, 10) * top for top in (0.5, 0.6, 0.6, 0.6, 0.6)]
    study = draft().mode("base", BASE, curves).mode("other", BASE + 0.1, curve=hitting_at(2))
    time = first_answer(study)["Time"]
    assert time.startswith("Every run of base reaches a validation accuracy of 0.5000.")
    assert f"{(5 * 4.5**4) ** 0.2:.2f}x sooner in epochs" in time
    assert "descriptive" in time


def test_a_leading_mode_that_diverges_is_named_and_not_recommended_for_its_memory(draft):
    study = draft(["base", "other", "wild"]).mode("base", BASE, optimizer_state_bytes=800)
    study.mode("other", BASE + 0.001 + NOISE, optimizer_state_bytes=800)
    study.mode("wild", BASE - NOISE, status="diverged", optimizer_state_bytes=0)
    said = first_answer(study)
    assert said["Diverged"].startswith("wild on 5 of 5 seeds.")
    assert "wild" not in said["Memory"]


def test_the_leaders_never_contradict_a_verdict(draft):
    """The crashed modes enlarge the verdicts' family, so p = 0.03 is not enough."""
    study = draft(["base", "other", "a", "b"]).mode("base", BASE + 0.0227 + 10 * NOISE)
    study.mode("other", BASE)
    for mode in "ab":
        study.mode(mode, [None] * 5, status="failed")
    report = study.open().report
    assert 0.025 < report.comparisons[0].p_value < 0.05
    assert report.verdicts[0].verdict == "undecided"
    assert report.leaders[0].indistinguishable == ("other",)
    assert "Among this many comparisons" in report.verdicts[0].sentence


def test_a_crashing_mode_leaves_the_others_ranked_and_every_cause_is_given(draft):
    study = draft(["base", "other", "crash"], seeds=2, tasks=[{"name": "a"}, {"name": "b"}])
    causes = iter(["KeyError: beta", "out of memory", "it hung", "it hung"])
    for task in "ab":
        study.mode("base", BASE[:2], task=task).mode("other", BASE[:2] + 0.1, task=task)
        for seed in range(2):
            study.trial("crash", seed, None, task=task, status="failed", error=next(causes))
    report = study.open().report
    assert [row.mean_rank for row in report.ranks] == [2, 1, 3]
    assert [(row.mode, row.incomplete) for row in report.leaders] == [("other", ("crash",))] * 2
    found = {(row.task, row.cause): row.trials for row in report.failures}
    assert found == {("a", "KeyError: beta"): 1, ("a", "out of memory"): 1, ("b", "it hung"): 2}
    assert all(cause in " ".join(report.caveats) for _, cause in found)


def test_a_search_that_crashed_has_ended(draft, printed):
    report = searched(draft, {0.01: None, 0.1: None}, winner=None).open().report
    assert (report.tuning[0].status, report.provisional) == ("failed", False)
    assert "The search failed for other, so no seed was run." in report.verdicts[0].sentence
    text = printed(render(report))
    assert "ValueError: singular" in text
    assert "running" not in text
    assert "Runs that failed" not in methods_paragraph(report)


@pytest.mark.parametrize("key", ["lr", "args.learning_rate"])
def test_sensitivity_and_the_best_score_by_budget_worked_by_hand(draft, key):
    order = {"tried": {"task": ("0.81", "0.01", "0.09")}}
    study = searched(draft, {0.01: 0.7, 0.09: 0.9, 0.81: 0.5}, 0.09, key, **order)
    report = study.mode("other", BASE + 0.05 + NOISE).open().report
    # A factor of 3 is halfway to each neighbour, which lose 0.2 and 0.4.
    assert report.tuning[0].sensitivity == pytest.approx((0.1 + 0.2) / 2)
    spent = [(row.trials_so_far, row.best_so_far) for row in report.search_points]
    assert spent == [(1, 0.5), (2, 0.7), (3, 0.9)]
    assert first_answer(study)["Settings"].startswith("Learning rate 0.09, the best of 3 tried")


def test_when_only_one_side_was_searched_each_form_of_the_verdict_says_so(draft, printed):
    study = searched(draft, {0.01: 0.7, 0.1: 0.9}, 0.1).mode("other", BASE + 0.05 + NOISE)
    for baseline in ("base", "other"):
        report = build_report(study.open(), baseline)
        assert ", but only other was tuned: " in report.verdicts[0].sentence
        assert "only tuned" in printed(render(report, detail=False))
        assert first_answer(study, baseline=baseline)["Score"].endswith("only other was tuned.")


@pytest.mark.parametrize("others", [1, 7])
def test_an_undecided_fixed_study_points_to_sequential_seeds(draft, printed, others):
    study = draft(["base", *map(str, range(others))]).mode("base", BASE)
    for mode in range(others):
        study.mode(str(mode), BASE + 0.01 + 10 * NOISE)
    assert "`seeds: {max: " in " ".join(printed(render(study.open().report, False)).split())
    assert b"<code>seeds: {max: " in report_files(study.open().report)["index.html"]


def test_a_sequential_study_says_what_it_saved_and_what_is_only_descriptive(draft):
    counts = {"task": {"base": 3, "other": 3}}
    study = draft(seeds=10, looks=(3, 5, 10), seed_counts=counts).mode("base", BASE[:3])
    study.mode("other", BASE[:3] + 0.1 + NOISE[:3])
    assert "6 trials of a possible 20" in first_answer(study)["Seeds"]
    assert "only descriptive" in first_answer(study)["Seeds"]
    assert "tested at 3, 5 and 10 seeds" in methods_paragraph(study.open().report)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [({"device": "an old laptop", "reused_from": "earlier"}, {}), ({"gpu_share": 0.5},) * 2],
)
def test_seconds_are_not_compared_across_unlike_or_shared_machines(draft, printed, theirs, ours):
    study = draft(tasks=[{"targets": [0.5]}])
    study.mode("base", BASE, curve=hitting_at(8), pace=9, **theirs)
    report = study.mode("other", BASE + 0.05, curve=hitting_at(4), **ours).open().report
    speedups = {row.clock: row.speedup for row in report.speedups}
    assert (speedups["epochs"], speedups["train_seconds"]) == (pytest.approx(2), None)
    assert report.costs[1].overhead is None
    assert "seconds" not in first_answer(study)["Time"]
    assert " s, against" not in first_answer(study)["Time"]
    assert "do not compare the modes" in printed(render(report))
    reuse = "Reused from the study earlier, and not trained again: 5 trials, of base on task (5)."
    assert (reuse in report.caveats) == ("reused_from" in theirs)


def test_a_language_model_is_reported_in_steps_with_perplexity_and_bits_per_byte(draft, printed):
    study = draft(seeds=1, tasks=[LOWER | {"epochs": 3, "steps": 250, "eval_every": 100}])
    extra = {("test", "perplexity"): 7.389, ("test", "bits_per_byte"): 2.885}
    study.trial("base", 0, 2.5, curve=[3, 2.8, 2.5])
    study.trial("other", 0, 2.0, curve=[2.5, 2.2, 2], metrics=extra)
    said, report = first_answer(study), study.open().report
    assert (
        "lowest mean test loss: 2.000 (perplexity 7.389, 2.885 bits per byte)" in said["headline"]
    )
    assert "2.50x sooner in steps" in said["Time"]
    assert report.series["task"].curves["val_score"].x.tolist() == [100, 200, 250]
    assert "epoch" not in printed(render(report))
    assert "task (250 steps)" in methods_paragraph(report)


def test_along_a_grids_axis_a_modes_other_settings_are_chosen_by_validation(draft):
    cells = {(0.1, 1): (0.5, 0.9), (0.1, 2): (0.6, 0.7), (0.2, 1): (0.8, 0.4), (0.2, 2): (0.1, 0.3)}
    modes = [
        ModeEntry(name=f"{lr} {b}", kind="fixed", grid=GridCell(of="m", values={"lr": lr, "b": b}))
        for lr, b in cells
    ]
    study = draft(modes, seeds=1)
    for mode, (validation, test) in zip(modes, cells.values(), strict=True):
        study.trial(mode.name, 0, test, metrics={("val", "accuracy"): validation})
    found = {(row.axis, row.value): row.mean for row in study.open().report.grid_scores}
    assert found == {("lr", 0.1): 0.7, ("lr", 0.2): 0.4, ("b", 1): 0.4, ("b", 2): 0.7}


def test_a_grid_over_the_budget_gives_the_speed_up_in_the_answer(draft, printed):
    tasks = [
        {"name": str(n), "epochs": n, "grid": GridCell(of="t", values={"epochs": n})}
        for n in (2, 4, 8)
    ]
    study = draft(tasks=tasks)
    for task, level in zip("248", (0, 0.05, 0.1), strict=True):
        study.mode("base", BASE + level, task=task).mode("other", BASE + level + 0.05, task=task)
    assert "base needs about 4.0 epochs, or 2.00 times as many" in first_answer(study)["Time"]
    assert "t: mean test accuracy by epochs" in printed(render(study.open().report, detail=False))


@pytest.mark.parametrize(
    ("metric", "named"),
    [("test_acc", "test acc"), ("val/loss", "val/loss"), ("interval", "test interval")],
)
def test_an_imported_study_reads_well(draft, printed, metric, named):
    fields = {"imported_from": "runs.csv", "import_notes": ("Left out: x.",), "paired": False}
    study = draft(tasks=[{"metric": metric}], **fields).mode("base", BASE, train_seconds=None)
    report = study.mode("other", BASE + 0.1, train_seconds=None).open().report
    assert f"highest mean {named}: " in printed(render(report))
    assert f": {named} +0.1" in report.verdicts[0].sentence
    assert "5 and 5 unpaired runs" in report.verdicts[0].sentence
    assert report.caveats[0] == "Left out: x."
    assert "Welch t-test" in methods_paragraph(report)


def test_imported_curves_are_drawn_at_their_own_times(draft):
    study = draft(seeds=1, imported_from="runs.csv").mode("base", [0], curve=[0.1, 0.2, 0.3, 0.4])
    study.mode("other", [0], curve=[0.5, 0.7], cost_per_epoch=2)
    band = study.open().report.series["task"].curves["val_score"]
    assert band.x.tolist() == [1, 2, 3, 4]
    assert band.mean[1] == pytest.approx([np.nan, 0.5, 0.6, 0.7], nan_ok=True)


def test_a_study_shows_its_verdict_as_a_cells_last_value(draft):
    study = draft(["base", "<b>"]).mode("base", BASE).mode("<b>", BASE + 0.05 + NOISE).open()
    sentence = study.report.verdicts[0].sentence
    assert sentence in repr(study)
    assert html.escape(sentence) in study._repr_html_()


def test_the_methods_paragraph_has_seeds_search_tests_and_versions(draft):
    study = searched(draft, {0.01: 0.7, 0.1: 0.9}, 0.1, adaptive=True).mode("other", BASE + NOISE)
    text = methods_paragraph(study.open().report)
    for phrase in (
        "the learning rate of other, with 2 candidates",
        "logarithmic grid",
        "settings of base were not searched",
        "ran with 5 seeds",
        "two-sided paired t-test",
        "±0.01 in accuracy",
        "torch 2.9",
    ):
        assert phrase in text
