"""How much worse each measure is in a new study than in its reference."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from analysis.regression.measures import Measure, MeasuredStudy, metric_names, resolution
from analysis.regression.terms import GateTerms
from analysis.stats import Floats
from analysis.stats.arrival import log_ratios
from analysis.stats.paired import Estimate, Sampling, mean_present
from analysis.store import Manifest

_EVEN_BLEND = 30
"""A step as long as this many tiny ones is taken to be half overhead and half arithmetic."""


@dataclass(frozen=True)
class Worsening:
    """One measure of one task and mode in two studies."""

    task: str
    mode: str
    measure: Measure
    metric: str
    """The measure as people read it."""
    n: int
    """The pairs; without pairing, the runs of the study that has fewer."""
    new: float
    reference: float
    loss: Estimate
    """Positive where the new study is worse. A log ratio for seconds, else a difference."""
    margin: float = np.nan
    """On the scale of `loss`."""
    skipped: str = ""
    """Why this cannot be measured, if it cannot."""


def are_paired(new: Manifest, reference: Manifest) -> bool:
    """Imported runs come with the seeds that they have, so those may not match."""
    is_imported = bool(new.imported_from or reference.imported_from)
    lacks_seeds = not set(reference.seeds) <= set(new.seeds)
    return new.paired and reference.paired and not (is_imported and lacks_seeds)


def is_searched(manifest: Manifest, task: str, mode: str) -> bool:
    return any(
        search.mode == mode and (search.tasks is None or task in search.tasks)
        for search in manifest.searches
    )


def worsenings(new: MeasuredStudy, reference: MeasuredStudy, task: str) -> Iterator[Worsening]:
    """The three measures of each mode that both studies trained, or both searched and trained."""
    manifests = reference.study.manifest, new.study.manifest
    terms = GateTerms(manifests, (reference.tasks[task], new.tasks[task]))
    earlier = reference.by_mode(task, terms.target)
    for mode, now in new.by_mode(task, terms.target).items():
        if mode in earlier and len({is_searched(side, task, mode) for side in manifests}) == 1:
            runs = _TwoRuns(mode, now, earlier[mode], terms)
            yield from (runs.score(), runs.arrival(), runs.seconds(reference.steps_per_unit[task]))


class _TwoRuns:
    """One task and mode, as the new study and the reference ran it."""

    def __init__(
        self, mode: str, now: pd.DataFrame, before: pd.DataFrame, terms: GateTerms
    ) -> None:
        self._mode, self._terms, self._results = mode, terms, terms.results[0]
        self._sampling = Sampling(paired=are_paired(*reversed(terms.manifests)))
        join = "inner" if self._sampling.paired else "outer"
        self._now, self._before = now.align(before, join=join, axis=0)

    def score(self) -> Worsening:
        now, before = self._column("score")
        sign = self._results.sign
        found = self._worsening("score", -sign * now, -sign * before)
        return replace(found, margin=self._terms.score_margin(before))

    def arrival(self) -> Worsening:
        found, skipped = self._worsening("epochs", *self._column("epochs")), ""
        if self._terms.target is None:
            skipped = "the task has no target"
        elif found.n and not (self._now["arrived"].any() or self._before["arrived"].any()):
            skipped = "no trial of either study reached the target"
        return replace(
            found,
            loss=found.loss.rounded_to(resolution(self._results.task)),
            margin=self._terms.epochs_margin * found.reference,
            skipped=skipped,
        )

    def seconds(self, steps_per_unit: float) -> Worsening:
        margin = float(np.log1p(self._terms.seconds_margin))
        if any(side.imported_from for side in self._terms.manifests):
            found = self._worsening("seconds", *self._column("seconds"))
            return replace(found, margin=margin, skipped="imported runs have no timings")
        slowdown = log_ratios(*self._column("seconds"))
        like = (self._now["hardware"] == self._before["hardware"]).to_numpy()
        losses = np.where(like, slowdown - self._machine_slowdown(steps_per_unit), np.nan)
        timed = ~np.isnan(slowdown)
        # A lone like pair on a mixed cluster has no spread, and would block every pass.
        unlike = (timed & ~like).any() and (timed & like).sum() < 2
        found = self._worsening("seconds", losses, np.zeros_like(losses))
        return replace(found, margin=margin, skipped="the hardware differs" if unlike else "")

    def _machine_slowdown(self, steps_per_unit: float) -> Floats:
        """The log ratio of the two calibration loops, blended by how long the mode's step is."""
        products, tiny = (log_ratios(*self._column(name)) for name in ("products", "tiny_step"))
        before = self._before
        length = mean_present(before["seconds"] / steps_per_unit / before["tiny_step"])
        blended = products + (tiny - products) / (1 + length / _EVEN_BLEND)
        # Trials from before the tiny step timed the CPU's small products on a GPU too.
        has_other_loop = (before["gpu_share"] > 0) & (
            before["tiny_step"].isna() != self._now["tiny_step"].isna()
        )
        return np.where(np.isnan(blended), np.where(has_other_loop, 0, products), blended)

    def _column(self, name: str) -> tuple[Floats, Floats]:
        return self._now[name].to_numpy(float), self._before[name].to_numpy(float)

    def _worsening(self, measure: Measure, now: Floats, before: Floats) -> Worsening:
        """`now` and `before` are on a scale on which more is worse."""
        lone = np.isnan(now - before) & self._sampling.paired
        ours, theirs = (np.where(lone, np.nan, side) for side in self._column(measure))
        task = self._results.task
        return Worsening(
            *(task.name, self._mode, measure, metric_names(task, self._terms.target)[measure]),
            n=min(int((~np.isnan(side)).sum()) for side in (ours, theirs)),
            new=float(mean_present(ours)),
            reference=float(mean_present(theirs)),
            loss=self._sampling.difference(now, before),
        )
