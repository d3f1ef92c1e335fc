"""The first commands that a reader of the docs types."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest

from analysis.store import Store
from tests.jobs.studies import rows

ROOT = Path(__file__).parents[2]


@pytest.mark.usefixtures("no_report")
def test_the_demo_runs_where_an_untuned_demo_ran_before(write, roulette):
    write("name: quickstart\nseeds: 1\ntuning: false\ntasks: [digits]\nmodes: [adamw]", "old.yaml")
    roulette("run", "old.yaml", "--no-ray")
    (old,) = rows("trials", "quickstart")
    demo = re.search(r"^demo:.*?/roulette (.*?)$", (ROOT / "Makefile").read_text(), re.M | re.S)
    only = ["--only", "adamw", "--only", old["seed"]]
    assert roulette(*shlex.split(demo[1]), "--no-ray", *only).code == 0
    searches = Store("results").study("quickstart").manifest().searches
    assert {one.mode: bool(one.winners) for one in searches} == {
        "roulette": False,
        "adamw": True,
        "sgd-cosine": False,
    }
    assert len(list(Path("results/quickstart/replaced").glob("*/trials/*"))) == 1


@pytest.mark.usefixtures("no_report")
def test_the_page_on_comparing_an_optimizer_tunes_and_judges_every_rival(roulette):
    page = (ROOT / "docs/compare.md").read_text()
    for name in ("suite.yaml", "my_optimizer.py"):
        assert Path(shutil.copy(ROOT / "docs/examples/compare" / name, name)).read_text() in page
    suite = Path("suite.yaml")
    suite.write_text(suite.read_text().replace("max: 10", "max: 3").replace("hs: 10", "hs: 3"))
    assert roulette("run", suite, "--no-ray").code == 0
    report = json.loads(roulette("report", "compare", "--json").out)
    rivals = {"adamw", "muon", "soap", "schedule-free"}
    assert {(one["mode"], one["baseline"]) for one in report["verdicts"]} == {
        (rival, "mine") for rival in rivals
    }
    assert {one["mode"] for one in report["tuning"] if one["val_score"] > 0.9} == {"mine", *rivals}
