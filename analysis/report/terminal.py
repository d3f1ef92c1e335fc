"""The report in a terminal."""

from rich.console import RenderableType

from analysis.output.console import show_all, show_statements, show_table
from analysis.report.build import Report
from analysis.report.sections import sections
from analysis.report.tables import clock_table, study_tables, task_tables


def render(report: Report) -> RenderableType:
    """The main tables, then the verdicts and caveats, within 100 columns."""
    tables = []
    for section in sections(report):
        found = task_tables(section)
        names = ("tuning", "differences", "corrupted", clock_table(section), "hindsight", "scouts")
        tables += [found[name] for name in names if name in found]
    if len(report.manifest.tasks) > 1 and (ranks := study_tables(report).get("ranks")):
        tables.append(ranks)
    statements = [(verdict.verdict, verdict.sentence) for verdict in report.verdicts]
    caveats = [("caveat", caveat) for caveat in report.caveats]
    return show_all([*map(show_table, tables), show_statements([*statements, *caveats])])
