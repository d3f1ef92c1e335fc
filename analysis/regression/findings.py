"""The outcome of each task, mode and measure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analysis.output.words import amount, count, decimals_for, finite, number, p_value, percent
from analysis.regression.losses import Worsening
from analysis.regression.measures import Measure
from analysis.stats.gate import rule


@dataclass(frozen=True)
class Finding:
    """One check. `loss`, `bound` and `margin` are positive where the new study is worse.

    They are in the metric's units for the score, and fractions of the reference for the others.
    """

    task: str
    mode: str
    measure: Measure
    metric: str
    outcome: str
    """pass, regression, cannot decide or skipped."""
    n: int
    reference: float | None
    new: float | None
    loss: float | None
    bound: float | None
    """The one-sided 95% upper bound on the loss."""
    margin: float | None
    p_holm: float | None
    skipped: str
    """The reason, if it was."""

    def show_level(self, value: float | None) -> str:
        if self.measure == "score":
            return number(value, decimals_for([self.reference], [(self.margin or 0) / 10]))
        return amount(value)

    def show_loss(self, value: float | None) -> str:
        return self.show_level(value) if self.measure == "score" else percent(value)

    def explain(self) -> str:
        """Why this is a regression, or is undecided."""
        subject = f"{self.metric} of {self.mode} on {self.task}"
        if self.n < 2:
            return (
                f"{subject} has {count(self.n, 'seed')} to compare, and a check needs two or more."
            )
        loss, margin = self.show_loss(self.loss), self.show_loss(self.margin)
        if self.outcome == "regression":
            return (
                f"{subject} is worse by {loss}, beyond the margin of {margin} "
                f"(Holm p {p_value(self.p_holm)}, {self.n} seeds)."
            )
        return (
            f"{subject} may be worse by up to {self.show_loss(self.bound)}, against a margin of "
            f"{margin} ({self.n} seeds). More seeds would narrow that."
        )


def findings(measured: Sequence[Worsening]) -> tuple[Finding, ...]:
    """One finding for each of `measured`. Those that are not skipped form one Holm family."""
    tested = [one for one in measured if not one.skipped]
    ruling = rule([one.loss for one in tested], [one.margin for one in tested])
    rulings = zip(ruling.word.tolist(), ruling.bound, ruling.p_holm, strict=True)
    return tuple(
        _finding(one, *(("skipped", np.nan, np.nan) if one.skipped else next(rulings)))
        for one in measured
    )


def _finding(one: Worsening, outcome: str, bound: float, p_holm: float) -> Finding:
    sizes = np.array([one.loss.mean, bound, one.margin])
    if one.measure != "score":
        sizes = np.expm1(sizes) if one.measure == "seconds" else sizes / one.reference
    loss, upper, margin = map(finite, sizes)
    return Finding(
        *(one.task, one.mode, one.measure, one.metric, outcome),
        n=one.n,
        reference=finite(one.reference),
        new=finite(one.new),
        loss=loss,
        bound=upper,
        margin=margin,
        p_holm=finite(p_holm),
        skipped=one.skipped,
    )
