import csv
import html
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from matplotlib.colors import to_hex

from analysis.output.chart import chart_style
from analysis.output.table import Table, label
from analysis.report import build_report
from analysis.report.figures import lines, rows, searches
from analysis.report.figures.scale import window
from analysis.report.files import report_files, write_report
from analysis.report.sections import sections
from analysis.report.tables import study_tables
from analysis.report.terminal import render
from analysis.store import Candidate, ModeEntry, SearchEntry, SearchRange, TrialKey

TASK = "../<script>document.title=1</script>"
MODE = r"=_[bold]$x^$ 50%|&\input 模型"
WHEEL = "a roulette with a very long name that goes on and on"
CAUSES = ("KeyError: <beta>", "out of memory")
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
    for seed, cause in enumerate(CAUSES):
        study.trial(
            MODE, seed, None, task="not begun", status="failed", error=f"{cause}\nat line 3"
        )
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


def test_every_figure_is_a_pdf_too_with_fonts_that_publishers_take(written):
    for path in (written[1] / "figures").glob("*.svg"):
        content = path.with_suffix(".pdf").read_bytes()
        assert content.startswith(b"%PDF")
        assert b"/Type3" not in content


def panels(chart):
    return chart._figure.axes


def test_a_mode_keeps_its_colour_in_a_figure_that_lacks_other_modes(written):
    section = sections(written[0])[0]
    with chart_style():
        curves, search = lines.curves(section), searches.search(section)
        costs = rows.costs(section)
    # The search has this mode alone, and the others have it second.
    colours = {
        *(to_hex(line.get_color()) for line in panels(search)[0].lines),
        to_hex(panels(costs)[0].collections[0].get_colors()[1]),
        to_hex([line for line in panels(curves)[0].lines if line.get_zorder() < 2][1].get_color()),
    }
    assert len(colours) == 1


def test_no_marker_is_cut_by_a_figures_edge(written):
    section = sections(written[0])[0]
    with chart_style():
        charts = [searches.search(section), rows.differences(section), lines.curves(section)]
    places = []
    for axes in (axes for chart in charts for axes in panels(chart)):
        axes.autoscale_view()
        to_panel = axes.transData + axes.transAxes.inverted()
        marked = [line for line in axes.lines if line.get_marker() not in ("", "None")]
        places += [point for line in marked for point in to_panel.transform(line.get_xydata())]
    assert len(places) > 10
    assert 0.02 < np.nanmin(places) < np.nanmax(places) < 0.98


def test_the_page_gives_every_failures_cause(written):
    page = (written[1] / "index.html").read_text(encoding="utf-8")
    assert all(f"{html.escape(cause)}\nat line 3" in page for cause in CAUSES)


@pytest.mark.parametrize("request_", [{"baseline": "other"}, {"targets": {"task": [0.5]}}])
def test_another_baseline_or_target_leaves_the_studys_own_report(draft, request_):
    study = draft(seeds=1)
    own = Path(write_report(build_report(study.open()), study.folder))
    before = own.with_name("report.json").read_bytes()
    other = Path(write_report(build_report(study.open(), **request_), study.folder))
    assert own.with_name("report.json").read_bytes() == before
    assert "chosen for this report" in other.read_text(encoding="utf-8")


def test_the_papers_table_has_mean_and_deviation_and_marks_the_leaders(draft):
    study = draft(["base", "other", "close"], seeds=3).mode("base", [0.5, 0.6, 0.7])
    study.mode("other", [0.8, 0.91, 0.99]).mode("close", [0.81, 0.89, 0.97])
    report = study.open().report
    table = study_tables(report, sections(report))["scores"].to_latex().splitlines()
    assert r"base & 0.6000 $\pm$ 0.1000 \\" in table
    assert r"other & \textbf{0.9000 $\pm$ 0.0954} \\" in table
    assert r"close & \textbf{0.8900 $\pm$ 0.0800} \\" in table


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on PATH")
def test_a_paper_compiles_with_every_table_a_figure_and_the_methods(written, tmp_path):
    folder = written[1]
    parts = [folder / "methods.tex", *(folder / "tables").glob("*.tex")]
    shutil.copy(next((folder / "figures").glob("*curves.pdf")), tmp_path / "figure.pdf")
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
        + "".join(path.read_text(encoding="utf-8") + "\\clearpage\n" for path in parts)
        + r"\includegraphics[width=\linewidth]{figure}\end{document}",
        encoding="utf-8",
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=120, check=False)
    assert result.returncode == 0, result.stdout.decode(errors="replace")


def test_the_documented_example_runs_without_torch_ray_mlflow_or_duckdb(draft, tmp_path):
    page = (Path(__file__).parents[2] / "docs/report.md").read_text(encoding="utf-8")
    study = draft(["adamw", "roulette", "sgd-cosine"], 3, [{"name": "digits"}], name="quickstart")
    study.mode("adamw", [0.5, 0.6, 0.7]).mode("roulette", [0.8, 0.91, 0.99])
    study.mode("sgd-cosine", [0.4, 0.6, 0.5])
    code = "\n".join(re.findall(r"```python\n(.*?)```", page, re.S))
    code = code.replace('"results"', repr(str(tmp_path)))
    absent = "import sys; sys.modules |= dict.fromkeys(['torch', 'ray', 'mlflow', 'duckdb'])"
    end_of_run = "from ray_jobs.cli.results import show_report; show_report(study.folder)"
    command = [sys.executable, "-c", f"{absent}\n{code}\n{end_of_run}"]
    output = subprocess.check_output(command, text=True)
    assert output.count("On digits, roulette has the highest mean test accuracy: 0.9000") == 2
    assert (tmp_path / "quickstart/report/tables/scores.tex").exists()


def test_the_csv_has_every_split_and_no_formula(written):
    with (written[1] / "tables/comparisons.csv").open(newline="", encoding="utf-8") as file:
        records = list(csv.DictReader(file))
    assert {row["mode"] for row in records} == {f"'{MODE}", WHEEL}
    assert {row["split"] for row in records} == {"test", "test-c", "test-c/fog/3"}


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
@pytest.mark.parametrize("width", [1200, 360])
def test_a_browser_shows_the_answer_first_and_all_legibly_and_offline(written, tmp_path, width):
    report, folder = written
    # The page allows no script, so another page looks at it through a frame.
    shutil.copy(folder / "index.html", tmp_path)
    (tmp_path / "probe.html").write_text(
        f"""<pre></pre><iframe src="index.html" width="{width}" onload="
        const page = this.contentDocument, root = page.documentElement;
        const all = query => [...page.querySelectorAll(query)];
        all('details').forEach(one => one.open = true);
        document.querySelector('pre').textContent = JSON.stringify({{
            text: page.body.innerText,
            figures: all('figure').length,
            scales: all('.panels svg').map(one => one.clientWidth / one.viewBox.baseVal.width),
            cut: all('.scroll').filter(one => one.scrollWidth > one.clientWidth)
                .map(one => `${{one.scrollWidth}} px: ${{one.innerText}}`),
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
    order = ["has the highest mean", report.verdicts[0].sentence, "Holm p is its p-value"]
    assert sorted(order, key=seen["text"].index) == order
    assert all(caveat in seen["text"] for caveat in report.caveats)
    assert "fog" not in seen["text"]
    assert seen["figures"] == len(list((folder / "figures").glob("*.svg")))
    assert min(seen["scales"]) > 0.75
    assert (seen["scripts"], seen["fetched"], seen["overflow"], seen["cut"]) == (0, 0, 0, [])
