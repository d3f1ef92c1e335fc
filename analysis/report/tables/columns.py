"""Columns that several tables have."""

from analysis.output.table import Column, label
from analysis.output.words import amount

MODE = label("mode")
SEEDS = Column("n", lambda row: row.n)


def quantity(heading: str, name: str) -> Column:
    return Column(heading, lambda row: amount(getattr(row, name)))
