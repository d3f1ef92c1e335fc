"""Each task's best mode, and the modes that cannot be told from it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from analysis.output.words import finite
from analysis.report.verdicts import Contest, Verdict, family_of
from analysis.results import TaskResults
from analysis.stats import Floats
from analysis.stats.decision import decide
from analysis.stats.paired import mean_present


@dataclass(frozen=True)
class Leader:
    """The mode with the best mean on a task's primary test metric."""

    task: str
    mode: str | None
    """None if every mode is `incomplete`."""
    metric: str
    mean: float | None
    diverged: int
    """Its trials that diverged, and are scored at their best weights."""
    indistinguishable: tuple[str, ...]
    """The modes whose scores are not shown to be worse, by the verdicts' test; best first."""
    incomplete: tuple[str, ...]
    """The modes left out, for a trial that ended without a score or for having no score yet."""


def leaders(tasks: Sequence[TaskResults], verdicts: Sequence[Verdict]) -> tuple[Leader, ...]:
    """The leaders' comparisons with the other modes, over all tasks, are one Holm family.

    Where one of `verdicts` judges the same two modes, it holds, so that the two never disagree.
    """
    judged = {(row.task, frozenset([row.mode, row.baseline])): row for row in verdicts}
    orders = [_best_first(results) for results in tasks]
    contests = [
        Contest(results, (order[0], other))
        for results, order in zip(tasks, orders, strict=True)
        for other in order[1:]
    ]
    beaten = set()
    if contests:
        family = family_of(contests)
        by_score = replace(family, excess_divergence=np.zeros_like(family.ours))
        found = decide(by_score.evidence(tasks[0].sampling, np.ones(len(contests), bool))).word
        beaten = {
            (contest.results.task.name, contest.pair[1])
            for contest, word in zip(contests, found, strict=True)
            if _is_ahead(contest, word, judged)
        }
    return tuple(
        Leader(
            task=results.task.name,
            mode=results.modes[order[0]] if order else None,
            metric=results.task.metric,
            mean=finite(mean_present(results.primary()[order[0]])) if order else None,
            diverged=int(results.count("diverged")[order[0]]) if order else 0,
            indistinguishable=tuple(
                results.modes[row] for row in order[1:] if (results.task.name, row) not in beaten
            ),
            incomplete=tuple(mode for row, mode in enumerate(results.modes) if row not in order),
        )
        for results, order in zip(tasks, orders, strict=True)
    )


def _is_ahead(
    contest: Contest, by_score: str, judged: Mapping[tuple[str, frozenset[str]], Verdict]
) -> bool:
    leader, other = (contest.results.modes[row] for row in contest.pair)
    verdict = judged.get((contest.results.task.name, frozenset([leader, other])))
    # Missing trials and divergence withhold a verdict whatever the scores are.
    if verdict is None or not contest.whole or contest.having("diverged").any():
        return by_score == "better"
    return verdict.verdict == ("better" if verdict.mode == leader else "worse")


def _best_first(results: TaskResults) -> list[int]:
    merit = _merits(results)
    eligible = ~np.isnan(merit) & ~results.lost.any(axis=1)
    return [row for row in np.argsort(-merit, kind="stable").tolist() if eligible[row]]


def _merits(results: TaskResults) -> Floats:
    """Each mode's mean, less that of the mode with the most seeds over those that they share.

    Sequential modes stop after different seeds, and a lucky first few must not make a leader.
    """
    scores = results.sign * results.primary()
    fullest = scores[np.isfinite(scores).sum(axis=1).argmax()]
    return results.sampling.difference(scores, fullest).mean
