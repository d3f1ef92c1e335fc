"""A store that release 0.1.0 wrote; released/make.py made it."""

import json
import re
import sys
import tarfile
from pathlib import Path

import pandas as pd
import pytest

from analysis import load_study
from analysis.store import SCHEMAS, Store

ARCHIVE = Path(__file__).with_name("released") / "studies.tar.xz"


@pytest.fixture(autouse=True)
def _unpacked(_in_an_empty_folder):
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall()
    yield
    sys.modules.pop("sizes", None)


@pytest.fixture
def run(roulette, no_report, unforked):
    def run(study, *options, edit=("", "")):
        suite = Path(f"{study}.yaml")
        text = suite.read_text().replace(*edit)
        suite.write_text(text if "tuning" in text else f"{text}tuning: false\n")
        return roulette("run", suite, "--no-ray", *options)

    return run


def executions(study):
    folder = Store("results").study(study)
    return {
        row["execution"]
        for part in (folder, folder.search)
        for row in part.read("trials").to_pylist()
    }


@pytest.mark.parametrize("study", ["plain", "plugin", "tuned", "choices", "plateau"])
def test_a_study_opens_whole_and_reports_the_stored_scores(study):
    opened = load_study(study)
    for folder in SCHEMAS:
        stored = Path("results", study, folder)
        assert len(getattr(opened, folder)) == (
            len(pd.read_parquet(stored)) if stored.exists() else 0
        )
    metrics = pd.read_parquet(f"results/{study}/metrics")
    accuracy = metrics.query("split == 'test' and metric == 'accuracy' and task == 'digits'")
    reported = json.loads(opened.report.to_json())["scores"]
    wanted = {"task": "digits", "split": "test", "metric": "accuracy"}
    own = [row for row in reported if wanted.items() <= row.items()]
    means = {row["mode"]: row["mean"] for row in own}
    assert means == pytest.approx(accuracy.groupby("mode")["value"].mean().to_dict())


def test_the_reports_files_are_written(roulette):
    assert roulette("report", "tuned").code == 0
    assert "mine" in Path("results/tuned/report/index.html").read_text()


@pytest.mark.parametrize("study", ["plain", "plugin", "tuned", "choices"])
def test_a_finished_study_resumes_without_retraining(run, study):
    before = executions(study)
    result = run(study)
    assert result.code == 0, result.err
    assert executions(study) == before


@pytest.mark.parametrize("study", ["plugin", "tuned"])
def test_an_unfinished_study_trains_only_what_it_lacks_and_names_the_versions(run, study):
    folder = Store("results").study(study)
    folder.discard(folder.manifest().trials()[-1:])
    before = executions(study)
    assert run(study).code == 0
    assert before < executions(study)
    assert len(executions(study) - before) == 1
    caveats = json.dumps(json.loads(load_study(study).report.to_json())["caveats"])
    assert "torch" in caveats
    assert "2.14.1" in caveats
    assert pd.read_parquet(f"results/{study}/trials")["revision"].count() == 1


def test_an_untuned_study_is_not_searched_unasked(roulette):
    before = executions("plugin")
    result = roulette("run", "plugin.yaml", "--no-ray")
    assert (result.code, executions("plugin")) == (2, before)
    assert "tuning: false" in result.err
    assert "--replace" in result.err


def test_an_edited_module_of_a_plugin_is_still_noticed(run):
    Path("sizes.py").write_text("WIDTH = 16\n")
    result = run("plugin")
    assert (result.code, "the source of" in result.err) == (2, True), result.err


def test_a_trial_that_a_fix_outdates_is_refused_and_only_it_is_replaced(run):
    before = executions("plateau")
    refusal = run("plateau")
    assert (refusal.code, executions("plateau")) == (2, before)
    assert "a plateau warm-up now ends by half the budget" in refusal.err
    assert "in proportion" in refusal.err
    assert "--replace" in refusal.err
    assert run("plateau", "--replace").code == 0
    trials = load_study("plateau").trials
    assert set(trials[trials["execution"].isin(before)]["mode"]) == {"adamw"}
    assert (len(trials), len(list(Path("results/plateau/replaced").glob("*/trials/*")))) == (8, 4)


def test_todays_training_is_checked_against_the_pinned_study(run, roulette):
    run("plain", "--study", "tonight", "--against", "pinned")
    check = json.loads(Path("results/tonight/report/check.json").read_text())
    assert (check["reference"], check["obstacles"]) == ("plain", [])
    scores = [row for row in check["findings"] if row["measure"] == "score"]
    assert [row["outcome"] for row in scores] == ["pass"] * 16
    assert {"torch", "roulette-bench"} <= {change["what"] for change in check["changes"]}
    history = json.loads(roulette("history", "plain", "--json").out)
    assert [(one["study"], one["trials"]) for one in history["studies"]] == [
        ("plain", 32),
        ("tonight", 32),
    ]


@pytest.mark.quick
def test_the_archive_names_no_folder_of_the_machine_that_made_it():
    texts = [file.read_text() for file in Path().rglob("*.json")]
    texts += [pd.read_parquet(file).to_json(date_format="iso") for file in Path().rglob("trials")]
    assert len(texts) > 10
    for text in texts:
        assert not re.search(r'"(\\?/\w+){2}', text.replace('\\"', '"'))
