"""The verdict on each task and mode, and the sentence that states it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, cast

import numpy as np

from analysis.output import words
from analysis.report.comparisons import Comparison, Pair, against, compare, decimals_of
from analysis.report.tuning import TaskAndMode
from analysis.results import TaskResults
from analysis.stats import ALPHA, Mask
from analysis.stats.decision import MOST_SEEDS, decide, seeds_to_decide
from analysis.stats.sequential import Family

Word = Literal["better", "worse", "equivalent", "undecided", "incomplete"]

_CLAIMS: dict[Word, str] = {
    "better": "{mode} is better than {baseline} on {task}",
    "worse": "{mode} is worse than {baseline} on {task}",
    "equivalent": "{mode} is equivalent to {baseline} on {task}, within ±{margin:.3g}",
    "undecided": "{mode} against {baseline} on {task} is undecided",
    "incomplete": "{mode} against {baseline} on {task} is incomplete",
}
_USUAL_MAXIMUM = 20
_SEQUENTIAL_EXCESS = 1.1
"""The seeds that a sequential test may need for the power of a fixed one, as a multiple."""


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
    only_tuned: str | None
    """The mode or the baseline, if its settings were searched and the other's were not."""


@dataclass(frozen=True)
class Contest:
    """Two modes on one task, as their primary test scores compare."""

    results: TaskResults
    pair: Pair

    @property
    def planned(self) -> Mask:
        """[side, seed]: the trials that take part. Of paired ones, those planned for both."""
        planned = self.results.planned[list(self.pair)]
        return planned & planned[::-1] if self.results.sampling.paired else planned

    def having(self, status: str) -> Mask:
        return self.planned & (self.results.status[list(self.pair)] == status)

    @property
    def unscored(self) -> Mask:
        return self.planned & np.isnan(self.results.primary()[list(self.pair)])

    @property
    def whole(self) -> bool:
        return bool(self.planned.any(axis=1).all() and not self.unscored.any())


def family_of(contests: Sequence[Contest]) -> Family:
    scores, diverged = [], []
    for one in contests:
        merit = one.results.sign * one.results.primary()[list(one.pair)]
        scores.append(np.where(one.planned, merit, np.nan))
        # Cross-multiplied, so that sides with unequal numbers of runs compare by their shares.
        ours, theirs = one.having("diverged") * one.planned.sum(axis=1)[::-1, None]
        diverged.append(ours - theirs)
    ours, theirs = np.swapaxes(scores, 0, 1)
    margins = np.array([one.results.task.margin for one in contests])
    relative = np.array([one.results.task.relative_margin for one in contests])
    return Family(ours, theirs, np.array(diverged), margins, relative)


@dataclass(frozen=True)
class _Case(Contest):
    comparison: Comparison
    decimals: int
    failed_searches: tuple[str, ...]


@dataclass(frozen=True)
class _Finding:
    word: Word
    p_holm: float | None
    margin: float
    ahead: bool
    tied: bool
    unstable: bool
    needed: int | None


def judge(
    tasks: Sequence[TaskResults], baseline: str, failed_searches: Collection[TaskAndMode] = ()
) -> tuple[Verdict, ...]:
    """A verdict for every task and every mode but `baseline`."""
    cases = [case for results in tasks for case in _cases(results, baseline, failed_searches)]
    if not cases:
        return ()
    family, sampling = family_of(cases), tasks[0].sampling
    evidence = family.evidence(sampling, np.array([case.whole for case in cases]))
    decision = decide(evidence)
    margins, unstable = family.absolute_margins, family.unstable
    provisional = any(results.count("missing").any() for results in tasks)

    def finding(row: int) -> _Finding:
        word = cast(Word, str(decision.word[row])) if cases[row].whole else "incomplete"
        needed = None
        if word == "undecided" and not evidence.barred[row] and not unstable[row]:
            gain = sampling.difference(family.ours[row], family.theirs[row])
            needed = seeds_to_decide(gain, margins[row], len(cases))
        flags = (bool(flag[row]) for flag in (evidence.ahead, evidence.tied, unstable))
        ahead, tied, is_unstable = flags
        p_holm = words.finite(decision.p_holm[row])
        return _Finding(word, p_holm, float(margins[row]), ahead, tied, is_unstable, needed)

    return tuple(_verdict(case, finding(row), provisional) for row, case in enumerate(cases))


def _cases(results: TaskResults, baseline: str, failed: Collection[TaskAndMode]) -> list[_Case]:
    pairs = against(results, baseline)
    comparisons = compare(results, pairs, "test", results.task.metric)
    decimals = decimals_of(comparisons)
    return [
        _Case(
            *(results, pair, row, decimals),
            tuple(name for name in (row.mode, row.baseline) if (row.task, name) in failed),
        )
        for pair, row in zip(pairs, comparisons, strict=True)
    ]


def _verdict(case: _Case, found: _Finding, provisional: bool) -> Verdict:
    row = case.comparison
    claim = _CLAIMS[found.word].format(**vars(row), margin=found.margin)
    if only_tuned := _only_tuned(case):
        claim += f", but only {only_tuned} was tuned"
    parts = [
        f"{claim}: {_evidence(case, found.p_holm)}.",
        _divergence(case),
        _lone_runs(case),
        _remark(case, found),
    ]
    if provisional and found.word != "incomplete":
        parts.append("This is provisional until the study has ended.")
    elif found.word == "undecided" and not found.unstable:
        parts.append(_way_on(case, found))
    return Verdict(
        *(row.task, row.mode, row.baseline, row.metric, found.word, " ".join(filter(None, parts))),
        provisional=provisional,
        mean_difference=row.mean_difference,
        margin=words.finite(found.margin),
        p_holm=found.p_holm,
        seeds_needed=found.needed,
        only_tuned=only_tuned,
    )


def _only_tuned(case: _Case) -> str | None:
    ours, theirs = case.results.searched[list(case.pair)]
    if ours == theirs:
        return None
    return case.comparison.mode if ours else case.comparison.baseline


def _evidence(case: _Case, p_holm: float | None) -> str:
    row, metric = case.comparison, words.metric_on("test", case.comparison.metric)
    if row.n == 0:
        return "no seed has a score for both"
    if row.ties == row.n:
        return f"{metric} is identical on {_sample(case)}"
    difference = f"{metric} {words.number(row.mean_difference, case.decimals, '+')}"
    if row.ci_low is None:
        return f"{difference} on {_sample(case)}"
    span = words.interval(row.ci_low, row.ci_high, case.decimals)
    return f"{difference} (95% interval {span}, Holm p {words.p_value(p_holm)}, {_sample(case)})"


def _sample(case: _Case) -> str:
    n, planned, sampling = case.comparison.n, case.planned[0].sum(), case.results.sampling
    if not sampling.paired:
        ours, theirs = (case.planned & ~case.unscored).sum(axis=1)
        return f"{ours} and {theirs} unpaired runs, Welch's test"
    if n < planned:
        return f"{n} of {planned} seeds"
    seeds = words.count(n, "seed")
    return f"{seeds} of at most {sampling.looks[-1]}" if sampling.looks else seeds


def _divergence(case: _Case) -> str:
    ours, theirs = case.having("diverged").sum(axis=1).tolist()
    if not ours + theirs:
        return ""
    return (
        f"It diverged on {words.count(ours, 'seed')} and {case.comparison.baseline} on {theirs}; "
        "those trials are scored at their best weights."
    )


def _lone_runs(case: _Case) -> str:
    """Of imported runs, those that have no partner, which may have crashed unrecorded."""
    results = case.results
    if not results.imported or not case.planned.any():
        return ""
    lone = results.planned[list(case.pair)] & ~case.planned
    return " ".join(
        f"{results.modes[mode]} has no run for {'seed' if len(seeds) == 1 else 'seeds'} "
        f"{words.listing(seeds)}, so the other's {'is' if len(seeds) == 1 else 'are'} left out."
        for mode, side in zip(case.pair, lone[::-1], strict=True)
        if len(seeds := np.compress(side, results.seeds))
    )


def _remark(case: _Case, found: _Finding) -> str:
    if found.word == "incomplete":
        return _gaps(case)
    if found.word == "equivalent" and found.p_holm is not None and found.p_holm < ALPHA:
        return f"It is measurably {'ahead' if found.ahead else 'behind'}, by less than that margin."
    if found.word != "undecided":
        return ""
    if found.unstable:
        return "A mode that diverges more often is never better or equivalent."
    if case.comparison.n == 1:
        return "One seed cannot tell a difference from chance."
    if found.tied:
        return "Every seed gave this same difference, which so few seeds can do by chance."
    if not found.needed:
        return f"It would take more than {MOST_SEEDS:,} seeds to decide."
    needed = f"About {found.needed} seeds in all would decide it."
    if is_lost_to_correction(case.comparison, found.margin):
        return f"Among this many comparisons, such an interval can be chance. {needed}"
    return needed


def is_lost_to_correction(row: Comparison, margin: float) -> bool:
    """Of an undecided comparison: whether its interval leaves out zero or lies in the margin."""
    if row.ci_low is None or row.ci_high is None or row.ci_low == row.ci_high:
        return False
    return row.ci_low * row.ci_high > 0 or max(-row.ci_low, row.ci_high) < margin


def _way_on(case: _Case, found: _Finding) -> str:
    if case.results.imported or case.results.sampling.looks:
        return ""
    return sequential_hint(found.needed or case.comparison.n, "it")


def sequential_hint(seeds_needed: int, subject: str) -> str:
    wanted = 10 * np.ceil(seeds_needed * _SEQUENTIAL_EXCESS / 10)
    most = int(np.clip(wanted, _USUAL_MAXIMUM, MOST_SEEDS))
    return (
        f"A new study with `seeds: {{max: {most}}}` adds seeds only while {subject} is undecided."
    )


def _gaps(case: _Case) -> str:
    row = case.comparison
    if case.failed_searches:
        return f"The search failed for {words.listing(case.failed_searches)}, so no seed was run."
    for name, planned in zip((row.mode, row.baseline), case.pair, strict=True):
        if not case.results.planned[planned].any():
            return f"{name} has no runs on this task."
    failed, missing = (int(case.having(status).sum()) for status in ("failed", "missing"))
    gaps = {
        "failed": failed,
        "not yet ended": missing,
        "without a finite score": int(case.unscored.sum()) - failed - missing,
    }
    counts = words.listing(f"{n} {state}" for state, n in gaps.items() if n)
    return f"Of the two modes' {case.planned.sum()} trials: {counts}." if counts else ""
