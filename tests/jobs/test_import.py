import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from analysis import load_study
from analysis.errors import StudyError
from analysis.report import build_report
from analysis.results import task_results
from analysis.store import StudyFolder

pytestmark = pytest.mark.usefixtures("no_report")

JUDGED = ("--metric", "test_acc", "--direction", "max", "--baseline", "sgd")


def curves(seeds=(7, 8, 9)):
    """Test accuracy peaks at epoch 1, and validation at epoch 2."""
    luck = np.random.default_rng(0).uniform(0, 0.01, (2, 3)).round(4)
    return pd.DataFrame(
        {"task": "mine", "mode": mode, "seed": seed, "epoch": epoch}
        | {"test_acc": round(test + 0.1 * row + luck[row, place], 4), "val_acc": val}
        | {"val_loss": loss}
        for row, (mode, own) in enumerate([("sgd", (7, 8, 9)), ("adam", seeds)])
        for place, seed in enumerate(own)
        for epoch, test, val, loss in [(1, 0.8, 0.5, 1), (2, 0.6, 0.9, 3), (3, 0.7, 0.6, 2)]
    )


def at(table, epoch):
    rows = table[table["epoch"] == epoch]
    return {(row.mode, row.seed): row.test_acc for row in rows.itertuples()}


def scores(study):
    rows = study.metrics[study.metrics["metric"] == "test_acc"]
    return {(row.mode, row.seed): row.value for row in rows.itertuples()}


@pytest.fixture
def attempt(roulette):
    def call(table, *options, study="runs"):
        text = table if isinstance(table, str) else table.to_csv(index=False)
        Path("runs.csv").write_bytes(text.encode())
        return roulette("import", "runs.csv", "--study", study, *JUDGED, *options)

    return call


@pytest.fixture
def imported(attempt):
    def call(table, *options, study="runs"):
        result = attempt(table, *options, study=study)
        assert result.code == 0, result.err
        return load_study(study)

    return call


def test_the_last_evaluation_is_scored_and_shared_seeds_get_the_paired_test(imported, roulette):
    last = at(curves(), 3)
    assert scores(imported(curves().sample(frac=1, random_state=0))) == last
    report = json.loads(roulette("report", "runs", "--json").out)
    ours, theirs = ([last[mode, seed] for seed in (7, 8, 9)] for mode in ("adam", "sgd"))
    [row] = report["comparisons"]
    assert (row["test"], report["verdicts"][0]["verdict"]) == ("paired", "better")
    assert row["p_value"] == pytest.approx(stats.ttest_rel(ours, theirs).pvalue)


@pytest.mark.parametrize(("column", "epoch"), [("val_acc", 2), ("val_loss", 1)])
def test_validation_chooses_in_its_own_direction(imported, column, epoch):
    study = imported(curves(), "--validation", column)
    assert scores(study) == at(curves(), epoch)
    assert set(study.trials["best_epoch"]) == {epoch}
    assert list(study.epochs["val_score"][:3]) == [0.5, 0.9, 0.6]


def test_a_run_tested_once_after_training_keeps_that_score(imported):
    table = curves()
    table["test_acc"] = table["test_acc"].where(table["epoch"] == 3)
    assert scores(imported(table, "--validation", "val_acc")) == at(table, 3)


@pytest.mark.parametrize(
    ("seeds", "options"), [((1, 2), ()), ((9, 10, 11), ()), ((7, 8, 9), ["--unpaired"])]
)
def test_runs_that_share_few_seeds_get_welchs_test_and_say_so(imported, seeds, options):
    study, last = imported(curves(seeds), *options), at(curves(seeds), 3)
    report = build_report(study)
    ours, theirs = [last["adam", seed] for seed in seeds], [last["sgd", s] for s in (7, 8, 9)]
    expected = stats.ttest_ind(ours, theirs, equal_var=False)
    [row] = report.comparisons
    assert row.p_value == pytest.approx(expected.pvalue)
    assert (row.ci_low, row.ci_high) == pytest.approx(expected.confidence_interval())
    assert "unpaired" in report.verdicts[0].sentence
    assert not report.provisional
    assert task_results(study)[0].status.shape == (2, 3)


def test_a_missing_run_is_named_and_its_partner_left_out(imported):
    table = curves().query("not (mode == 'adam' and seed == 8)")
    report, last = build_report(imported(table)), at(table, 3)
    gain = np.mean([last["adam", seed] - last["sgd", seed] for seed in (7, 9)])
    assert report.verdicts[0].mean_difference == pytest.approx(gain)
    assert "adam has no run for seed 8" in report.verdicts[0].sentence
    assert not report.provisional


def test_tasks_may_have_their_own_seeds_and_modes(imported):
    other = curves().assign(task="other", seed=lambda table: table["seed"] + 100)
    study = imported(
        pd.concat([curves(), other, other.query("mode == 'adam'").assign(mode="lion")])
    )
    found = {(row.task, row.mode): row.verdict for row in build_report(study).verdicts}
    assert found.pop(("mine", "lion")) == "incomplete"
    assert set(found.values()) == {"better"}
    assert [results.seeds for results in task_results(study)] == [(7, 8, 9), (107, 108, 109)]


SPELLINGS = {
    "repeated rows": lambda table: pd.concat([table, table]),
    "one metric to a row": lambda table: pd.concat([table.drop(columns="val_acc"), table.drop(columns="test_acc")]),
    "joined files": lambda table: table[:9].to_csv(index=False) + table[9:].to_csv(index=False),
    "German Excel": lambda table: "\ufeffMy runs\r\n" + table.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n"),
    "pandas index and floats": lambda table: table.astype({"seed": float, "epoch": float}).to_csv(),
    "capitals": lambda table: table.rename(columns=str.upper),
    "percentages": lambda table: table.assign(test_acc=table["test_acc"].map("{:.2%}".format)),
    "steps within epochs": lambda table: table.assign(step=1000 * table["epoch"], epoch=0),
    "no curves": lambda table: table.query("epoch == 3").drop(columns="epoch"),
}  # fmt: skip


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_table_saved_another_way_gives_the_same_scores(imported, spelling):
    assert scores(imported(SPELLINGS[spelling](curves()))) == pytest.approx(at(curves(), 3))


def test_parquet_with_other_column_names_and_a_mode_in_two_columns(roulette):
    table = curves().rename(columns={"mode": "optimizer", "seed": "rng"}).drop(columns="task")
    table.assign(lr=np.where(table["optimizer"] == "adam", 0.01, np.nan)).to_parquet("runs.parquet")
    columns = [
        part for one in ("mode=optimizer", "mode=lr", "seed=rng") for part in ("--column", one)
    ]
    roulette(
        "import",
        "runs.parquet",
        "--study",
        "runs",
        "--task",
        "t",
        "--margin",
        "0.5",
        *JUDGED,
        *columns,
    )
    [verdict] = build_report(load_study("runs")).verdicts
    assert (verdict.task, verdict.mode, verdict.verdict) == ("t", "adam lr=0.01", "equivalent")


def test_names_are_kept_as_written_and_invisible_differences_ignored(imported):
    table = curves().replace({"adam": "\N{MICRO SIGN}P x\N{SUPERSCRIPT TWO}"})
    table.loc[17, "mode"] = table.loc[17, "mode"].replace(" ", "\N{NO-BREAK SPACE}")
    assert [mode.name for mode in imported(table).manifest.modes] == ["sgd", table.loc[9, "mode"]]


def changed(row, **cells):
    table = curves().astype(object)
    table.loc[row, list(cells)] = list(cells.values())
    return table


REFUSED = {
    "data row 2 and data row 3 both give test_acc": (changed(1, epoch=3), ()),
    "--column epoch=COLUMN": (curves().drop(columns="epoch"), ()),
    "ends at epoch 2 (data row 5)": (curves().drop(5), ()),
    "data row 4, column 'test_acc': 'oops'": (changed(3, test_acc="oops"), ()),
    "data row 4, column 'mode': 'SGD' may be": (changed(3, mode="SGD"), ()),
    "data row 4, column 'mode': '' is empty": (changed(3, mode=""), ()),
    "data row 4, column 'seed': 'mean'": (changed(3, seed="mean"), ()),
    "data row 4 has a score but no epoch": (changed(3, epoch=""), ()),
    "--decimal": (changed(3, epoch="1,000"), ()),
    "--column task=COLUMN": (curves().rename(columns={"task": "problem"}), ()),
    "Did you mean 'sgd'": (curves(), ("--baseline", "sgdd")),
    "flatter": (curves(), ("--validation", "test_acc")),
    "--validation-direction": (curves().assign(fit=1), ("--validation", "fit")),
    "--margin nan": (curves(), ("--margin", "nan")),
    "it has 0 rows": (curves()[:0], ()),
    "201 tasks": (pd.concat(curves()[:1].assign(task=task) for task in range(201)), ()),
}


@pytest.mark.parametrize("message", REFUSED)
def test_bad_input_is_refused_with_its_place_and_writes_nothing(attempt, message):
    table, options = REFUSED[message]
    result = attempt(table, *options)
    assert (result.code, Path("results").exists()) == (2, False)
    assert message in result.err


def test_a_short_run_is_scored_or_failed_as_the_user_says(imported):
    table = curves().drop(5)
    stopped = imported(table, "--short-runs", "stopped", study="stopped")
    assert scores(stopped) == at(table, 2) | at(table, 3)
    failed = build_report(imported(table, "--short-runs", "failed", study="failed"))
    assert failed.verdicts[0].verdict == "incomplete"


@pytest.mark.parametrize("lost", ["nan", "inf", ""])
def test_a_run_that_ends_without_a_number_is_not_scored_at_an_earlier_one(imported, lost):
    table = changed(17, test_acc=lost, val_acc=lost, val_loss=lost)
    assert build_report(imported(table)).verdicts[0].verdict == "incomplete"
    study = imported(table, "--validation", "val_acc", study="validated")
    assert scores(study) == at(curves(), 2)
    assert study.trials.set_index(["mode", "seed"])["status"]["adam", 9] == "diverged"


@pytest.mark.parametrize(
    ("clock", "options", "expected"),
    [("epoch", (), 20), ("step", (), 20), ("epoch", ["--zero-based"], 21)],
)
def test_time_to_target_is_in_the_tables_own_time(imported, clock, options, expected):
    table = (
        curves().assign(epoch=lambda table: 10 * table["epoch"]).rename(columns={"epoch": clock})
    )
    study = imported(table, "--validation", "val_acc", *options)
    rows = build_report(study, targets={"mine": [0.85]}).time_to_target
    assert [getattr(row, f"mean_{clock}s") for row in rows] == [expected] * 2


def test_other_test_columns_are_compared_in_their_own_direction(imported):
    table = curves().assign(test_error=lambda table: 1 - table["test_acc"], lr=0.1)
    rows = build_report(imported(table)).comparisons
    assert {row.metric: row.wins for row in rows} == {"test_acc": 3, "test_error": 3}


def test_too_many_rows_are_refused(roulette):
    pd.DataFrame({"test_acc": np.zeros(2_000_001, bool)}).to_parquet("runs.parquet")
    assert "2,000,001 rows" in roulette("import", "runs.parquet", "--study", "runs", *JUDGED).err


def test_import_never_overwrites(imported, attempt):
    before = scores(imported(curves()))
    result = attempt(curves().assign(test_acc=0))
    assert (result.code, "never overwrites" in result.err) == (2, True)
    assert scores(load_study("runs")) == before


def test_an_import_that_is_cut_short_can_be_made_again(attempt, imported, monkeypatch):
    def full(*_):
        raise StudyError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(StudyFolder, "write_manifest", full)
        assert attempt(curves()).code == 2
    assert scores(imported(curves())) == at(curves(), 3)


@pytest.mark.parametrize("seeds", [(7, 9), (1, 2, 3)])
def test_check_passes_the_same_scores_and_catches_lower_ones(imported, roulette, seeds):
    table = curves().query("mode == 'sgd' or seed != 8") if len(seeds) == 2 else curves(seeds)
    for study, loss in {"old": 0, "same": 0, "lower": 0.2}.items():
        imported(table.assign(test_acc=table["test_acc"] - loss), "--margin", "0.05", study=study)
    assert [roulette("check", new, "--against", "old").code for new in ("same", "lower")] == [0, 1]
