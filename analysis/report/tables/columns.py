"""Columns that several tables have."""

from analysis.output.table import Column, label
from analysis.output.words import ABSENT, amount
from analysis.report.budgets import BudgetSpeedup
from analysis.report.sections import Section
from analysis.report.targets import Speedup

_BOUND_MARKS = {"exact": "", "lower": "≥", "upper": "≤", "capped": "~"}

MODE = label("mode")
SEEDS = Column("seeds", lambda row: row.n)


def bounded(row: Speedup | BudgetSpeedup) -> str:
    return ABSENT if row.speedup is None else f"{_BOUND_MARKS[row.bound]}{row.speedup:.2f}x"


def quantity(heading: str, name: str) -> Column:
    return Column(heading, lambda row: amount(getattr(row, name)))


def training(section: Section, heading: str, name: str) -> Column:
    """An amount of training, in steps for a task that is counted in them."""
    return Column(heading, lambda row: training_amount(section, getattr(row, name)))


def training_amount(section: Section, epochs: float | None) -> str:
    value = section.in_units(epochs)
    return f"{value:,.0f}" if section.task.steps and value is not None else amount(value)
