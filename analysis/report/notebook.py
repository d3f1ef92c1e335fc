"""A study as a notebook or a Python prompt shows it: the answer, the verdicts and the caveats."""

from analysis.output.table import one_line
from analysis.report.answers import answer
from analysis.report.build import Report
from analysis.report.markup import fill_template
from analysis.report.sections import sections


def as_text(report: Report) -> str:
    lines = [f"Study {report.study}"]
    for found in map(answer, sections(report)):
        lines += [found.headline, *(f"  {label}: {text}" for label, text in found.facts)]
    for heading, sentences in _lists(report).items():
        lines += [heading, *(f"  {sentence}" for sentence in sentences)] if sentences else []
    return "\n".join(map(one_line, lines))


def as_html(report: Report) -> str:
    return fill_template("cell", answers=map(answer, sections(report)), lists=_lists(report))


def _lists(report: Report) -> dict[str, list[str]]:
    return {"Verdicts": [row.sentence for row in report.verdicts], "Caveats": [*report.caveats]}
