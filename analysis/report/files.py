"""The report's files, under `report/` in the study's folder."""

from collections import defaultdict
from dataclasses import is_dataclass

from analysis.output.records import to_csv
from analysis.report.build import Report
from analysis.report.figures import study_figures, task_figures
from analysis.report.page import Exhibits, render_page
from analysis.report.sections import sections
from analysis.report.tables import study_tables, task_tables
from analysis.store import StudyFolder
from analysis.store.study import safe_stem


def write_report(report: Report, folder: StudyFolder) -> None:
    """Write index.html, report.json, tables/ and figures/, in place of any earlier report."""
    files, contents = folder.files / "report", report_files(report)
    earlier = {
        f"{subfolder}/{entry.base_name}"
        for subfolder in ("tables", "figures")
        for entry in (files / subfolder).entries()
        if entry.is_file and entry.extension in ("md", "tex", "csv", "svg")
    }
    for name, text in contents.items():
        files.write(name, text.encode())
    for name in earlier - contents.keys():
        files.remove(name)


def report_files(report: Report) -> dict[str, str]:
    """The text of each of the report's files, by its path."""
    overall = Exhibits(study_tables(report), study_figures(report))
    tasks = [(one, Exhibits(task_tables(one), task_figures(one))) for one in sections(report)]
    prefixes = {"": overall} | {
        f"{number}-{safe_stem(section.task.name).partition('_')[0]}-": exhibits
        for number, (section, exhibits) in enumerate(tasks, 1)
    }
    contents = {"report.json": report.to_json()}
    tables = defaultdict(list)
    for prefix, exhibits in prefixes.items():
        contents |= {
            f"figures/{prefix}{name}.svg": one.svg for name, one in exhibits.figures.items()
        }
        for name, table in exhibits.tables.items():
            tables[name].append(table)
    for name, parts in tables.items():
        contents[f"tables/{name}.md"] = "\n".join(table.to_markdown() for table in parts)
        contents[f"tables/{name}.tex"] = "\n".join(table.to_latex() for table in parts)
    for name, records in vars(report).items():
        if isinstance(records, tuple) and records and is_dataclass(records[0]):
            contents[f"tables/{name}.csv"] = to_csv(records)
    return contents | {"index.html": render_page(report, overall, tasks)}
