"""The report as one HTML file that needs nothing else."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2

from analysis.output import words
from analysis.output.table import Table
from analysis.report.build import Report
from analysis.report.figures import Figure
from analysis.report.sections import Section
from analysis.report.tables import clock_table


@dataclass(frozen=True)
class Exhibits:
    """Tables and figures, by name."""

    tables: Mapping[str, Table]
    figures: Mapping[str, Figure]


def render_page(
    report: Report, overall: Exhibits, tasks: Sequence[tuple[Section, Exhibits]]
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("analysis.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["data_uri"] = _data_uri
    return environment.get_template("page.html.jinja").render(
        report=report, overall=overall, tasks=tasks, words=words, clock_table=clock_table
    )


def _data_uri(svg: str) -> str:
    # As an image, a figure can neither run a script nor clash with another's ids.
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
