"""The report's files, in the study's folder."""

from collections import defaultdict
from dataclasses import is_dataclass

from analysis.output.records import to_csv
from analysis.output.table import latex_text
from analysis.report.build import Report
from analysis.report.figures import study_figures, task_figures
from analysis.report.methods import methods_paragraph
from analysis.report.page import Exhibits, render_page
from analysis.report.sections import sections
from analysis.report.tables import study_tables, task_tables
from analysis.store import Files, StudyFolder
from analysis.store.study import safe_stem


def write_report(report: Report, folder: StudyFolder, pdf: bool = True) -> str:
    """Write index.html, report.json, tables/ and figures/, and give the page's location.

    They replace the study's own report, unless this one has another baseline or other targets.
    Without `pdf`, figures are PDFs too only where an earlier report's were, so none goes stale.
    """
    files = _place(report, folder)
    earlier = {
        f"{subfolder}/{entry.base_name}"
        for subfolder in ("tables", "figures")
        for entry in (files / subfolder).entries()
        if entry.is_file and entry.extension in ("md", "tex", "csv", "svg", "pdf")
    }
    contents = report_files(report, pdf or any(name.endswith(".pdf") for name in earlier))
    for name, content in contents.items():
        files.write(name, content)
    for name in earlier - contents.keys():
        files.remove(name)
    return f"{files.location}/index.html"


def other_report(folder: StudyFolder, *words: str) -> Files:
    """The folder of a report that is not the study's own."""
    return folder.files / "reports" / safe_stem(*words)


def report_files(report: Report, pdf: bool = False) -> dict[str, bytes]:
    """The content of each of the report's files, by its path."""
    by_task = sections(report)
    overall = Exhibits("", study_tables(report, by_task), study_figures(report, pdf))
    tasks = []
    for number, section in enumerate(by_task, 1):
        prefix = f"{number}-{safe_stem(section.task.name).partition('_')[0]}-"
        tasks.append((section, Exhibits(prefix, task_tables(section), task_figures(section, pdf))))
    texts = {
        "report.json": report.to_json(),
        "methods.tex": latex_text(methods_paragraph(report)) + "\n",
    }
    pdfs, tables = {}, defaultdict(list)
    for exhibits in (overall, *(exhibits for _, exhibits in tasks)):
        for name, figure in exhibits.figures.items():
            texts[f"figures/{exhibits.prefix}{name}.svg"] = figure.svg
            if figure.pdf:
                pdfs[f"figures/{exhibits.prefix}{name}.pdf"] = figure.pdf
        for name, table in exhibits.tables.items():
            tables[name].append(table)
    for name, parts in tables.items():
        texts[f"tables/{name}.md"] = "\n".join(table.to_markdown() for table in parts)
        texts[f"tables/{name}.tex"] = "\n".join(
            table.to_latex(f"{name}-{at}" if len(parts) > 1 else name)
            for at, table in enumerate(parts, 1)
        )
    for name, records in vars(report).items():
        if isinstance(records, tuple) and records and is_dataclass(records[0]):
            texts[f"tables/{name}.csv"] = to_csv(records)
    texts["index.html"] = render_page(report, overall, tasks)
    return pdfs | {name: text.encode() for name, text in texts.items()}


def _place(report: Report, folder: StudyFolder) -> Files:
    own, asked = folder.manifest(), report.manifest
    targets = {task.name: task.targets for task in own.tasks}
    words = [f"baseline {asked.baseline}"] if asked.baseline != own.baseline else []
    if other := [(t.name, t.targets) for t in asked.tasks if t.targets != targets.get(t.name)]:
        words.append(f"targets {other}")
    return other_report(folder, *words) if words else folder.files / "report"
