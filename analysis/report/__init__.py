"""What a study found. docs/report.md describes the records and the files."""

from analysis.report.build import Report, build_report

__all__ = ["Report", "build_report"]
