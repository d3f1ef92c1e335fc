import json
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from scipy import stats

from analysis import load_study
from analysis.errors import StudyError
from analysis.regression import check, history
from analysis.regression.starts import noted_in_history
from analysis.stats import gate
from analysis.stats.paired import estimate
from analysis.store import Store, TrialKey

SCORES = np.array([0.80, 0.82, 0.81, 0.79, 0.83])
NOISE = np.array([0.001, -0.001, 0.002, -0.002, 0])
HITS = np.array([4, 5, 6, 5, 5])
TASK = {"gate_target": 0.5, "epochs": 20, "data": "abc", "settings": {"model": "net@0a1b"}}


@pytest.fixture
def run(draft):
    """Stores a study of two modes. The options change only the mode `mine`."""

    def stored(scores=SCORES, hits=HITS, task=None, study=None, **options):
        def curves(epochs):
            return [[0.1] * min(hit - 1, 20) + [0.9] * (21 - hit) for hit in epochs]

        made = draft(["base", "mine"], len(scores), [TASK | (task or {})], **(study or {}))
        made.mode("base", SCORES[: len(scores)], curves(HITS))
        return made.mode("mine", scores, curves(hits), **options)

    return stored


def rule(losses, margin, step=0):
    """For losses as [suite, check, seed]."""
    checks = [estimate(one).rounded_to(step) for one in losses.swapaxes(0, 1)]
    return gate.rule(checks, [margin] * len(checks))


def outcomes(found):
    return {row.measure: row.outcome for row in found.findings if row.mode == "mine"}


@pytest.mark.parametrize("checks", [1, 6, 60])
@pytest.mark.parametrize("loss", [0, 1])
def test_false_alarms_stay_within_5_percent_even_at_the_margin(checks, loss):
    losses = np.random.default_rng(0).normal(loss, 1, (10_000, checks, 10))
    alarms = (rule(losses, 1).word == "regression").any(axis=1).mean()
    assert alarms < (0.055 if loss else 0.001)


@pytest.mark.parametrize("checks", [1, 6, 60])
def test_a_loss_of_the_margin_plus_two_deviations_is_caught_nine_times_in_ten(checks):
    losses = np.random.default_rng(1).normal(0, 1, (10_000, checks, 10))
    losses[:, 0] += 1 + 2
    assert (rule(losses, 1).word[:, 0] == "regression").mean() >= 0.9


def test_a_loss_at_the_margin_passes_one_time_in_twenty():
    losses = np.random.default_rng(2).normal(1, 1, (20_000, 1, 10))
    assert (rule(losses, 1).word == "pass").mean() == pytest.approx(0.05, abs=0.005)


def test_whole_epochs_that_differ_alike_by_luck_raise_no_false_alarm():
    new, old = np.random.default_rng(3).normal(2.5, 0.4, (2, 10_000, 6, 2)).round()
    ruling = rule(new - old, 0.2 * 2.5, step=1)
    assert (ruling.word == "regression").any(axis=1).mean() < 0.05


def test_identical_scores_pass(run):
    found = check(run().open(), run().open())
    assert (found.outcome, found.exit_code, len(found.findings)) == ("pass", 0, 6)


def test_an_improvement_passes(run):
    better = run(SCORES + 0.1 + NOISE, HITS - 3, pace=0.3)
    assert check(better.open(), run().open()).outcome == "pass"


@pytest.mark.parametrize(
    ("fault", "task", "measure", "phrase"),
    [
        (
            {"scores": SCORES - 0.05 + NOISE},
            {},
            "score",
            "accuracy of mine on task is worse by 0.05",
        ),
        ({"scores": SCORES + 0.05 + NOISE}, {"direction": "min"}, "score", "worse by 0.05"),
        ({"hits": [99] * 5}, {}, "epochs", "epochs to 0.5 of mine on task is worse by 300%"),
        ({"pace": 2}, {}, "seconds", "seconds per epoch of mine on task is worse by 100%"),
    ],
)
def test_a_planted_fault_is_named_in_every_form(run, printed, fault, task, measure, phrase):
    found = check(run(task=task, **fault).open(), run(task=task).open())
    assert (found.outcome, found.exit_code) == ("regression", 1)
    failing = [(row.mode, row.measure) for row in found.findings if row.outcome != "pass"]
    assert failing == [("mine", measure)]
    for text in (found.to_json(), found.to_markdown(), printed(found)):
        assert phrase in text
    assert max(map(len, printed(found).splitlines())) <= 100


def test_the_bound_and_the_corrected_p_value_agree_with_scipy(run):
    row = check(run(SCORES - 0.02 - NOISE).open(), run().open()).findings[3]
    bound = stats.ttest_1samp(0.02 + NOISE, 0, alternative="less").confidence_interval().high
    beyond = stats.ttest_1samp(0.02 + NOISE, 0.01, alternative="greater").pvalue
    assert (row.bound, row.p_holm) == pytest.approx((bound, 6 * beyond))


@pytest.mark.parametrize(
    ("fault", "loosened", "measure"),
    [
        ({"pace": 2}, {"study": {"gate": {"seconds_margin": 1.5}}}, "seconds"),
        ({"hits": HITS + 5}, {"study": {"gate": {"epochs_margin": 9}}}, "epochs"),
        ({"hits": HITS + 5}, {"task": {"gate_target": 0.05}}, "epochs"),
        ({"hits": HITS + 5}, {"task": {"gate_target": 0.99}}, "epochs"),
        ({"hits": HITS + 5}, {"task": {"gate_target": None}}, "epochs"),
        ({"hits": HITS + 5}, {"task": {"gate_target": None, "targets": [0.05, 0.5]}}, "epochs"),
        ({"scores": SCORES - 0.05 + NOISE}, {"task": {"margin": 0.5}}, "score"),
        ({"scores": SCORES - 0.05}, {"task": {"margin": 0.5, "relative_margin": True}}, "score"),
    ],
)
def test_a_suite_cannot_loosen_its_own_gate(run, fault, loosened, measure):
    found = check(run(**fault, **loosened).open(), run().open())
    assert (found.exit_code, outcomes(found)[measure]) == (1, "regression")


def test_a_suite_can_tighten_its_gate_and_the_change_is_shown(run):
    found = check(run(pace=1.3, study={"gate": {"seconds_margin": 0.1}}).open(), run().open())
    assert outcomes(found)["seconds"] == "regression"
    assert [str(change) for change in found.changes] == ["gate: seconds_margin from 0.5 to 0.1"]


def test_a_searched_study_and_an_unsearched_one_are_not_compared(run):
    search = {"searches": [{"mode": "mine", "ranges": {}, "candidates": []}]}
    searched, plain = run(SCORES + 0.1, study=search).open(), run().open()
    for found in (check(searched, plain), check(plain, searched)):
        assert (found.exit_code, outcomes(found)) == (3, {})
        assert "study-0 searched settings that study-1 did not" in found.obstacles[0]
    assert check(run(SCORES + 0.1, study=search).open(), searched).exit_code == 0


def test_trials_reused_from_any_study_never_pass(run):
    found = check(run(reused_from="a third").open(), run().open())
    assert found.exit_code == 3
    assert "reuses the results of 5 trials of a third" in found.obstacles[0]
    assert check(run().open(), run(reused_from="a third").open()).exit_code == 0


def stopped_at(seeds):
    return {"looks": (3, 5), "seed_counts": {"task": {"mine": seeds}}}


def sequential(run, seeds, **options):
    made = run(study=stopped_at(seeds), **options)
    made.folder.discard(TrialKey("task", "mine", seed) for seed in range(seeds, 5))
    return made.open()


def test_sequential_studies_are_compared_on_the_seeds_that_both_reached(run, tmp_path):
    early, late = sequential(run, 3), sequential(run, 5)
    for found in (check(early, late), check(late, early)):
        assert found.exit_code == 0
        assert {(row.mode, row.n) for row in found.findings} == {("base", 5), ("mine", 3)}
    assert marks(history(tmp_path, "suite"), "score") == [None, None]
    assert check(sequential(run, 3, scores=SCORES - 0.05), late).exit_code == 1


def test_a_divergence_after_the_reference_stopped_rules_out_a_pass(run):
    new = run()
    new.trial("mine", 4, 0.1, status="diverged")
    assert check(new.open(), sequential(run, 3)).obstacles == (
        "1 trial newly diverged: mine on task (1).",
    )


def test_a_task_counted_in_steps_is_checked_in_steps(run):
    task = {"steps": 1950, "eval_every": 100}
    found = check(run(hits=[99] * 5, task=task).open(), run(task=task).open())
    arrival, seconds = found.findings[4:]
    assert (arrival.metric, arrival.reference, arrival.new) == ("steps to 0.5", 500, 1950)
    assert (seconds.metric, seconds.new) == ("seconds per step", pytest.approx(20 / 1950))


def test_unpaired_imported_runs_are_checked_by_welchs_test(draft):
    def imported(scores):
        made = draft(["mine"], len(scores), paired=False, imported_from="runs.csv")
        unknown = dict.fromkeys(["train_seconds", "calibration_seconds", "settings", "versions"])
        return made.mode("mine", scores, **unknown).open()

    old, new = 0.8 + NOISE, 0.75 + 3 * NOISE[:4]
    found = check(imported(new), imported(old))
    assert outcomes(found) == {"score": "regression", "epochs": "skipped", "seconds": "skipped"}
    welch = stats.ttest_ind(old, new, equal_var=False, alternative="less")
    assert found.findings[0].bound == pytest.approx(welch.confidence_interval().high)
    assert "Welch" in found.to_markdown()
    assert check(imported(old[1:]), imported(old)).exit_code == 0


def test_one_failed_trial_hides_no_other_modes_seconds(run):
    new = run(pace=2)
    new.trial("base", 0, None, status="failed", threads=None, device=None)
    found = check(new.open(), run().open())
    assert (found.exit_code, outcomes(found)["seconds"]) == (1, "regression")


@pytest.mark.parametrize(("tiny_step", "slowdown"), [(1e-2, 2.5), (1e-6, 1.25)])
def test_short_steps_follow_the_tiny_steps_loop_and_long_ones_the_products(
    run, tiny_step, slowdown
):
    task = {"steps": 2000, "eval_every": 100}
    quiet = run(task=task, calibration_step_seconds=tiny_step).open()
    busy = {"calibration_seconds": 0.0125, "calibration_step_seconds": 2.5 * tiny_step}
    for factor, outcome in ((1, "pass"), (2, "regression")):
        found = check(run(task=task, pace=factor * slowdown, **busy).open(), quiet).findings[5]
        assert (found.outcome, 1 + found.loss) == (outcome, pytest.approx(factor, rel=0.03))


def test_waiting_for_a_core_is_not_a_slow_mode(run):
    released = run().open()
    assert check(run(pace=5, uncontended_seconds=20).open(), released).exit_code == 0
    assert check(run(pace=5, uncontended_seconds=40).open(), released).exit_code == 1


@pytest.mark.parametrize(("seconds", "code"), [(20, 0), (40, 1)])
def test_a_gpus_loop_is_never_set_against_the_cpus_loop_of_an_old_reference(run, seconds, code):
    new = run(
        gpu_share=1, uncontended_seconds=seconds, calibration_seconds=1, calibration_step_seconds=1
    )
    assert check(new.open(), run(gpu_share=1).open()).exit_code == code


def test_a_slow_machine_is_not_a_slow_mode(run):
    assert check(run(pace=2, calibration_seconds=0.02).open(), run().open()).outcome == "pass"


@pytest.mark.parametrize("hardware", [{"device": "another"}, {"threads": 8}, {"gpu_share": 0.5}])
def test_seconds_are_compared_only_on_like_hardware(run, hardware):
    found = check(run(pace=5, **hardware).open(), run().open())
    assert (found.outcome, outcomes(found)["seconds"]) == ("pass", "skipped")
    assert "the hardware differs: mine on task" in found.to_markdown()


@pytest.mark.parametrize(
    ("task", "outcome"),
    [
        ({"gate_target": None}, "skipped"),
        ({"gate_target": 0.99}, "skipped"),
        ({"gate_target": None, "targets": [0.5]}, "pass"),
    ],
)
def test_epochs_are_not_said_to_pass_when_nothing_was_measured(run, task, outcome):
    assert outcomes(check(run(task=task).open(), run(task=task).open()))["epochs"] == outcome


@pytest.mark.parametrize(
    ("new", "phrase"),
    [
        ({"scores": SCORES + 30 * NOISE}, "More seeds"),
        ({"scores": SCORES[:3]}, "lacks 2 seeds"),
        ({"scores": [None] * 5, "status": "failed"}, "5 trials failed: mine on task (5)"),
        ({"scores": [*SCORES[:4], np.nan]}, "1 trial gave no finite score"),
        ({"status": "diverged"}, "5 trials newly diverged"),
        ({"task": {"data": "xyz"}}, "data from"),
        ({"task": {"epochs": 30}}, "epochs from 20 to 30"),
        ({"task": {"settings": {"model": "other@0a1b"}}}, "is not the same"),
        ({"task": {"name": "renamed"}}, "lacks tasks of the reference: task"),
    ],
)
def test_what_cannot_be_decided_says_why(run, printed, new, phrase):
    found = check(run(**new).open(), run().open())
    assert (found.outcome, found.exit_code) == ("cannot decide", 3)
    assert phrase in " ".join(json.loads(found.to_json())["reasons"])
    assert "cannot decide" in printed(found)


def test_one_seed_or_no_trial_cannot_pass(run, draft):
    assert check(run(SCORES[:1]).open(), run(SCORES[:1]).open()).outcome == "cannot decide"
    assert check(draft().open(), draft().open()).outcome == "cannot decide"


def test_one_missing_trial_on_either_side_rules_out_a_pass(run):
    whole, holed = run(), run()
    holed.folder.discard(holed.manifest.trials()[:1])
    assert check(holed.open(), whole.open()).outcome == "cannot decide"
    assert check(whole.open(), holed.open()).outcome == "cannot decide"


def test_divergence_that_the_reference_had_too_can_pass(run):
    assert check(run(status="diverged").open(), run(status="diverged").open()).outcome == "pass"


def test_a_study_never_passes_against_itself_or_its_own_results(run, tmp_path):
    first, second = run(), run()
    assert check(first.open(), first.open()).outcome == "cannot decide"
    shutil.copytree(tmp_path / "study-0/trials", tmp_path / "study-1/trials", dirs_exist_ok=True)
    found = check(second.open(), load_study("study-0", tmp_path))
    assert found.outcome == "cannot decide"
    assert "share the results of 10 trials" in found.obstacles[0]


def test_code_may_change_and_the_check_says_what_did(run):
    old = run(mode_settings={"optimizer": "Mine@11aa", "args": {"lr": 0.1}})
    new = run(
        task={"settings": {"model": "net@ffff"}},
        mode_settings={"optimizer": "Mine@22bb", "args": {"lr": 0.2}},
        commit="def",
        versions='{"torch": "3.0"}',
    )
    found = check(new.open(), old.open())
    assert found.outcome == "pass"
    assert {change.what for change in found.changes} == {
        *("commit", "torch", "task task: model (plug-in source)"),
        *("mode mine: optimizer (plug-in source)", "mode mine: args.lr"),
    }


def marks(found, measure):
    return [row.change for row in found.points if (row.mode, row.measure) == ("mine", measure)]


def test_history_marks_a_change_once_where_it_happened(run, tmp_path, printed):
    run(study={"name": "z first"})
    run(SCORES + NOISE, pace=1.2)
    run(SCORES - 0.05 + NOISE, pace=3)
    run(SCORES - 0.05, pace=9, device="another", task={"gate_target": 0.6})
    run(study={"suite": "another suite"})
    run(task={"data": "xyz"})
    found = history(tmp_path, "suite")
    assert [entry.study for entry in found.studies] == [
        "z first",
        *(f"study-{i}" for i in (1, 2, 3, 5)),
    ]
    assert marks(found, "score") == [None, None, "worse", None, "unlike"]
    assert marks(found, "epochs") == [None, None, None, "unlike", "unlike"]
    assert marks(found, "seconds") == [None, None, "worse", "unlike", "unlike"]
    assert "worse 0.7600" in printed(found)
    assert json.loads(found.to_json())["points"][0]["mean"] == pytest.approx(0.81)
    assert "task: accuracy" in ElementTree.fromstring(found.to_svg()).itertext()


def test_history_shows_every_kind_of_bad_night(run, draft, tmp_path, printed):
    run()
    run([None] * 5, status="failed", error="RuntimeError: planted\n\nTraceback")
    draft(["base", "mine"], tasks=[TASK], name="killed")
    run(SCORES - 0.05)
    with pytest.raises(StudyError), noted_in_history(Store(tmp_path), "suite", "refused"):
        raise StudyError("no worker came")
    with noted_in_history(Store(tmp_path), "suite", "study-0"):
        pass
    found = history(tmp_path, "suite")
    assert marks(found, "score") == [None, "crashed", "unfinished", "worse"]
    assert {entry.study: entry.error for entry in found.studies if entry.error} == {
        "study-1": "5 trials failed. RuntimeError: planted",
        "killed": "10 trials did not end.",
        "refused": "no worker came",
    }
    assert "RuntimeError: planted" in printed(found)
    assert "crashed" in ElementTree.fromstring(found.to_svg()).itertext()


def test_history_catches_drift_too_slow_for_one_step(run, tmp_path):
    for step in range(4):
        run(SCORES - 0.0025 * step + NOISE * (step % 2))
    found = history(tmp_path, "suite")
    assert marks(found, "score") == [None, None, "worse", None]
    assert marks(history(tmp_path, "suite", last=2), "score") == [None, None]


def test_history_names_the_suites_there_are_and_survives_a_damaged_study(run, draft, tmp_path):
    draft(name="empty")
    run().folder.files.write("study.json", b"{")
    found = history(tmp_path, "suite")
    assert "study-1/study.json is damaged" in found.left_out[0]
    assert found.to_svg().startswith("<?xml")
    with pytest.raises(
        StudyError, match=r"no study of the suite 'nightly'\. It has studies of suite"
    ):
        history(tmp_path, "nightly")
