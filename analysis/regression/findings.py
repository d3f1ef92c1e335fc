"""The outcome of each task, mode and measure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from analysis.output.words import amount, count, decimals_for, finite, number, p_value, percent
from analysis.regression.measures import Measure, Pairing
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
            return f"{subject} has {count(self.n, 'paired seed')}, and a check needs two or more."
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


def findings(pairs: Sequence[Pairing]) -> tuple[Finding, ...]:
    """One finding for each pairing. Those that are not skipped form one Holm family."""
    tested = [pair for pair in pairs if not pair.skipped]
    ruling = rule(
        np.array([pair.losses for pair in tested], ndmin=2),
        [pair.margin for pair in tested],
        [pair.step for pair in tested],
    )
    rulings = zip(ruling.word.tolist(), ruling.bound, ruling.p_holm, strict=True)
    return tuple(
        _finding(pair, *(("skipped", np.nan, np.nan) if pair.skipped else next(rulings)))
        for pair in pairs
    )


def _finding(pair: Pairing, outcome: str, bound: float, p_holm: float) -> Finding:
    reference = pair.mean(pair.reference)
    sizes = np.array([pair.mean(pair.losses), bound, pair.margin])
    if pair.measure != "score":
        sizes = np.expm1(sizes) if pair.measure == "seconds" else sizes / reference
    loss, upper, margin = map(finite, sizes)
    return Finding(
        *(pair.task, pair.mode, pair.measure, pair.metric, outcome),
        n=int((~np.isnan(pair.losses)).sum()),
        reference=finite(reference),
        new=finite(pair.mean(pair.new)),
        loss=loss,
        bound=upper,
        margin=margin,
        p_holm=finite(p_holm),
        skipped=pair.skipped,
    )
