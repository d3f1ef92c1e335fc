"""The verdict on each task and mode, and the sentence that states it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np

from analysis.output import words
from analysis.report.comparisons import Comparison, Pair, against, compare, decimals_of
from analysis.results import TaskResults
from analysis.stats import ALPHA, Floats
from analysis.stats.decision import MOST_SEEDS, decide, seeds_to_decide

Word = Literal["better", "worse", "equivalent", "undecided", "incomplete"]

_CLAIMS: dict[Word, str] = {
    "better": "{mode} is better than {baseline} on {task}",
    "worse": "{mode} is worse than {baseline} on {task}",
    "equivalent": "{mode} is equivalent to {baseline} on {task}, within ±{margin:.3g}",
    "undecided": "{mode} against {baseline} on {task} is undecided",
    "incomplete": "{mode} against {baseline} on {task} is incomplete",
}


@dataclass(frozen=True)
class Verdict:
    """The finding on a task's primary metric, on the test set at the best-validation weights."""

    task: str
    mode: str
    baseline: str
    metric: str
    verdict: Word
    sentence: str
    provisional: bool
    """Whether the study still lacks trials."""
    mean_difference: float | None
    margin: float | None
    p_holm: float | None
    """Corrected over all the study's verdicts, whatever their metrics."""
    seeds_needed: int | None
    """About how many seeds in all would decide an undecided verdict."""


@dataclass(frozen=True)
class _Case:
    """One verdict's evidence."""

    results: TaskResults
    pair: Pair
    comparison: Comparison
    decimals: int

    @property
    def gains(self) -> Floats:
        ours, theirs = self.results.primary()[list(self.pair)]
        return self.results.sign * (ours - theirs)

    @property
    def margin(self) -> float:
        return self.results.margin(self.results.primary()[self.pair[1]])

    def tally(self, status: str) -> tuple[int, int]:
        """The mode's and the baseline's number of trials with `status`."""
        ours, theirs = self.results.count(status)[list(self.pair)]
        return int(ours), int(theirs)


def judge(tasks: Sequence[TaskResults], baseline: str) -> tuple[Verdict, ...]:
    """A verdict for every task and every mode but `baseline`."""
    cases = [case for results in tasks for case in _cases(results, baseline)]
    if not cases:
        return ()
    decision = decide([case.gains for case in cases], [case.margin for case in cases])
    provisional = any(results.count("missing").any() for results in tasks)
    return tuple(
        _verdict(case, cast(Word, str(word)), words.finite(p), bool(tied), len(cases), provisional)
        for case, word, p, tied in zip(
            cases, decision.word, decision.p_holm, decision.tied, strict=True
        )
    )


def _cases(results: TaskResults, baseline: str) -> list[_Case]:
    pairs = against(results, baseline)
    comparisons = compare(results, pairs, "test", results.task.metric)
    decimals = decimals_of(comparisons)
    return [_Case(results, *both, decimals) for both in zip(pairs, comparisons, strict=True)]


def _verdict(
    case: _Case, word: Word, p_holm: float | None, tied: bool, family: int, provisional: bool
) -> Verdict:
    row, needed, remark = case.comparison, None, ""
    diverged, baseline_diverged = case.tally("diverged")
    if row.n < len(case.results.seeds):
        word, remark = "incomplete", _gaps(case)
    elif diverged > baseline_diverged and word != "worse":
        word, remark = "undecided", "A mode that diverges more often is never better or equivalent."
    elif row.n == 1:
        remark = "One seed cannot tell a difference from chance."
    elif tied:
        remark = "Every seed gave this same difference, which so few seeds can do by chance."
    elif word == "undecided":
        needed = seeds_to_decide(case.gains, case.margin, family)
        remark = (
            f"About {needed} seeds in all would decide it."
            if needed
            else f"It would take more than {MOST_SEEDS:,} seeds to decide."
        )
    elif word == "equivalent" and p_holm is not None and p_holm < ALPHA:
        side = "ahead" if case.gains.mean() > 0 else "behind"
        remark = f"It is measurably {side}, by less than that margin."

    claim = _CLAIMS[word].format(**vars(row), margin=case.margin)
    parts = [f"{claim}: {_evidence(case, p_holm)}.", _divergence(case), remark]
    if provisional and word != "incomplete":
        parts.append("This is provisional until the study has ended.")
    return Verdict(
        *(row.task, row.mode, row.baseline, row.metric, word, " ".join(filter(None, parts))),
        provisional=provisional,
        mean_difference=row.mean_difference,
        margin=words.finite(case.margin),
        p_holm=p_holm,
        seeds_needed=needed,
    )


def _evidence(case: _Case, p_holm: float | None) -> str:
    row, planned = case.comparison, len(case.results.seeds)
    if row.n == 0:
        return "no seed has a score for both"
    seeds = words.count(row.n, "seed") if row.n == planned else f"{row.n} of {planned} seeds"
    if row.ties == row.n:
        return f"test {row.metric} is identical on {seeds}"
    difference = f"test {row.metric} {words.number(row.mean_difference, case.decimals, '+')}"
    if row.ci_low is None:
        return f"{difference} on {seeds}"
    span = words.interval(row.ci_low, row.ci_high, case.decimals)
    return f"{difference} (95% interval {span}, Holm p {words.p_value(p_holm)}, {seeds})"


def _divergence(case: _Case) -> str:
    ours, theirs = case.tally("diverged")
    if not ours + theirs:
        return ""
    return (
        f"It diverged on {words.count(ours, 'seed')} and {case.comparison.baseline} on {theirs}; "
        "those trials are scored at their best weights."
    )


def _gaps(case: _Case) -> str:
    pair = list(case.pair)
    unscored = case.results.scored[pair] & np.isnan(case.results.primary()[pair])
    gaps = {
        "failed": sum(case.tally("failed")),
        "not yet ended": sum(case.tally("missing")),
        "without a finite score": int(unscored.sum()),
    }
    counts = words.listing(f"{n} {state}" for state, n in gaps.items() if n)
    return f"Of the two modes' {2 * len(case.results.seeds)} trials: {counts}."
