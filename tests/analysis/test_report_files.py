import csv
import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt

from analysis.output.table import Table, label
from analysis.report import build_report
from analysis.report.figures.scale import window
from analysis.report.files import report_files, write_report
from analysis.report.terminal import render
from analysis.store import Candidate, ModeEntry, SearchEntry, SearchRange, TrialKey

TASK = "../<script>document.title=1</script>"
MODE = r"=_[bold]$x^$ 50%|&\input 模型"
WHEEL = "a roulette with a very long name that goes on and on"
CORRUPTED = {("test-c", "accuracy"): 0.4, ("test-c/fog/3", "accuracy"): 0.3}


def search_of(mode, winners):
    candidates = tuple(Candidate(name=f"c{i}", values={"lr": 10.0**-i}) for i in range(3))
    ranges = {"lr": SearchRange(kind="loguniform", values=(0.01, 1))}
    return SearchEntry(mode=mode, ranges=ranges, candidates=candidates, winners=winners)


@pytest.fixture(scope="module")
def written(shared_draft):
    """A study with awkward names and something for every figure, and its report's folder."""
    modes = ["base", MODE, ModeEntry(name=WHEEL, kind="roulette")]
    tasks = [{"name": TASK, "targets": [0.5], "epochs": 4}, {"name": "not begun"}]
    study = shared_draft(modes, 3, tasks, searches=(search_of(MODE, {TASK: "c1"}),))
    random = np.random.default_rng(0)
    for key in study.manifest.trials()[:9]:
        curve = np.sort(random.uniform(0.3, 0.9, 4))
        study.trial(key.mode, key.seed, curve[-1], curve=curve, metrics=CORRUPTED)
        roc = [{"split": "test", "fpr": x, "tpr": x**0.2} for x in (0, 0.01, 0.1, 1)]
        study.folder.write("roc", key, roc)
    study.trial(MODE, 0, 0.3, curve=[0.3, -1e300, np.nan, np.inf], status="diverged")
    reward = {"kind": "reward", "member": "lion", "value": 0.1}
    study.folder.write("events", TrialKey(TASK, WHEEL, 0), [reward])
    search = shared_draft(["c0", "c1", "c2"], 1, tasks, folder=study.folder.search)
    for name, status in (("c0", "diverged"), ("c1", "finished"), ("c2", "finished")):
        search.trial(name, 0, 0, metrics={("val", "accuracy"): random.random()}, status=status)
    folder = Path(study.folder.files.root, "report")
    (folder / "figures").mkdir(parents=True)
    (folder / "figures/9-dropped-task-curves.svg").write_text("from an earlier report")
    report = build_report(study.open())
    write_report(report, study.folder)
    return report, folder


def test_every_figure_is_a_valid_svg_under_a_safe_name_and_old_ones_go(written):
    paths = list((written[1] / "figures").glob("*.svg"))
    assert {re.fullmatch(r"[a-z0-9-]*?([a-z]+)\.svg", path.name)[1] for path in paths} == {
        *("differences", "curves", "targets", "roc", "schedules", "rewards", "costs", "search"),
        "profiles",
    }
    assert not [path for path in paths if "dropped" in path.name]
    texts = [text for path in paths for text in ElementTree.parse(path).getroot().itertext()]
    assert MODE in texts


@pytest.mark.parametrize(
    ("levels", "higher_is_better", "shown"),
    [
        ([0.97, 0.1], True, [True, True]),
        ([0.97, 0.98, 0.96, 0.1], True, [True, True, True, False]),
        ([0.9, 0.1, 0.1, 0.1], True, [True] * 4),
        ([0.3, 1e30], False, [True, False]),
    ],
)
def test_a_charts_scale_keeps_the_best_mode_and_drops_only_stragglers(
    levels, higher_is_better, shown
):
    low, high = window(np.repeat(levels, 5).reshape(-1, 5), higher_is_better)
    assert [low < level < high for level in levels] == shown


def test_the_csv_has_every_split_and_no_formula(written):
    with (written[1] / "tables/comparisons.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {row["mode"] for row in rows} == {f"'{MODE}", WHEEL}
    assert {row["split"] for row in rows} == {"test", "test-c", "test-c/fog/3"}


def test_markdown_shows_names_as_text(written):
    text = (written[1] / "tables/differences.md").read_text(encoding="utf-8")
    page = MarkdownIt("js-default", {"html": True}).render(text)
    assert f">{html.escape(MODE)}</td>" in page
    assert html.escape(TASK) in page


def test_latex_shows_names_as_text():
    table = Table("", (label("name"),), (("[a]_b & 5% \\x{$^~#}",),))
    expected = r"{[}a{]}\_b \& 5\% \textbackslash{}x\{\$\textasciicircum{}\textasciitilde{}\#\} \\"
    assert expected in table.to_latex().splitlines()


def test_the_terminal_fits_100_columns_with_whole_numbers_and_no_markup(written, printed):
    report, _ = written
    text = printed(render(report))
    assert max(map(len, text.splitlines())) <= 100
    assert "[bold]" in text
    assert f"{report.comparisons[0].ci_high:+.4f}" in text
    assert "corrupted test accuracy" in text
    assert "fog" not in text


@pytest.mark.parametrize("width", [60, 80, 100])
def test_a_narrow_terminal_keeps_the_modes_names_in_every_table(written, printed, width):
    text = printed(render(written[0]), width)
    assert re.search(r"^ *0\.5 +base ", text, re.MULTILINE)
    assert re.search(r"^base +3 ", text, re.MULTILINE)


@pytest.mark.parametrize("modes", [["alone"], ["base", "other"]])
@pytest.mark.parametrize("status", [None, "failed", "diverged"])
def test_a_study_with_next_to_nothing_gets_a_report_without_nan(draft, printed, modes, status):
    study = draft(modes, 1, [{"targets": [0.5]}], searches=(search_of(modes[0], {}),))
    for mode in modes if status else ():
        score = None if status == "failed" else float("nan")
        study.trial(mode, 0, score, status=status, epoch_equivalents=0, train_seconds=0)
    report = build_report(study.open())
    files = report_files(report)
    assert {row["verdict"] for row in json.loads(files["report.json"])["verdicts"]} <= {
        "incomplete"
    }
    for text in (printed(render(report)), *map(bytes.decode, files.values())):
        assert not re.search(r"\b(nan|NaN|None|inf)\b", re.sub(r"base64,\S*", "", text))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
@pytest.mark.parametrize("width", [1200, 600])
def test_a_browser_shows_the_verdict_first_and_every_figure_offline(written, tmp_path, width):
    report, folder = written
    # The page allows no script, so another page looks at it through a frame.
    shutil.copy(folder / "index.html", tmp_path)
    (tmp_path / "probe.html").write_text(
        f"""<pre></pre><iframe src="index.html" width="{width}" onload="
        const page = this.contentDocument, root = page.documentElement;
        document.querySelector('pre').textContent = JSON.stringify({{
            text: page.body.innerText,
            images: [...page.images].map(image => image.naturalWidth),
            scripts: page.scripts.length,
            fetched: this.contentWindow.performance.getEntriesByType('resource').length,
            overflow: root.scrollWidth - root.clientWidth}})"></iframe>"""
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync allow-file-access-from-files dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    command = ["chromium", *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom, re.S)[1]))
    assert seen["text"].index(report.verdicts[0].sentence) < seen["text"].index("95% interval\t")
    assert all(caveat in seen["text"] for caveat in report.caveats)
    assert "fog" not in seen["text"]
    assert len(seen["images"]) == len(list((folder / "figures").iterdir()))
    assert all(seen["images"])
    assert (seen["scripts"], seen["fetched"], seen["overflow"]) == (0, 0, 0)
