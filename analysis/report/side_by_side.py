"""Two studies side by side on the tasks that they share, with what differs between them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from rich.console import RenderableType

from analysis.errors import StudyError
from analysis.output.console import show_all, show_statements, show_table
from analysis.output.records import to_json
from analysis.output.table import Column, Table
from analysis.output.words import (
    ABSENT,
    count,
    decimals_for,
    finite,
    interval,
    listing,
    metric_on,
    number,
)
from analysis.regression.changes import changes, task_differences
from analysis.report.files import other_report
from analysis.report.leaders import Leader, leaders
from analysis.report.markup import fill_template
from analysis.report.tables.columns import MODE
from analysis.report.verdicts import judge
from analysis.results import TaskResults, task_results
from analysis.stats import Floats
from analysis.stats.paired import Sampling, estimate
from analysis.store import StudyFolder
from analysis.study import Study


@dataclass(frozen=True)
class SideScore:
    """A mode's primary test score in one study, over the `n` seeds that have one."""

    n: int
    mean: float | None
    sd: float | None
    lacking: int
    """The planned trials that have no score."""


@dataclass(frozen=True)
class ScoreShift:
    """One mode on one task: the second study minus the first, with a 95% interval."""

    task: str
    mode: str
    first: SideScore | None
    second: SideScore | None
    paired: bool = False
    difference: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None


@dataclass(frozen=True)
class SideBySide:
    first: str
    second: str
    leaders: tuple[tuple[Leader, Leader], ...]
    """For each shared task, the first study's and the second's."""
    scores: tuple[ScoreShift, ...]
    differences: tuple[str, ...]
    """What differs in the studies' tasks, modes, seeds, code and machines."""
    folder: StudyFolder = field(repr=False)

    def to_json(self) -> str:
        return to_json({name: value for name, value in vars(self).items() if name != "folder"})

    def render(self) -> RenderableType:
        differences = self.differences or ("nothing that the studies record",)
        return show_all(
            [
                show_statements(("best", sentence) for sentence in self._sentences()),
                show_statements(("differs", text) for text in differences),
                *map(show_table, self._tables()),
            ]
        )

    def write(self) -> str:
        """Write a page and the JSON into the second study's folder; gives the page's location."""
        files = other_report(self.folder, f"beside {self.first}")
        page = fill_template("two", both=self, sentences=self._sentences(), tables=self._tables())
        files.write("report.json", self.to_json().encode())
        files.write("index.html", page.encode())
        return f"{files.location}/index.html"

    def _sentences(self) -> list[str]:
        return [
            f"On {one.task}: {_best(one)} in {self.first}, and {_best(other)} in {self.second}."
            for one, other in self.leaders
        ]

    def _tables(self) -> list[Table]:
        return [self._table(*both) for both in self.leaders]

    def _table(self, one: Leader, other: Leader) -> Table:
        rows = [row for row in self.scores if row.task == one.task]
        sides = [side for row in rows for side in (row.first, row.second) if side]
        decimals = decimals_for([side.mean for side in sides], [side.sd for side in sides])
        note = (
            f"Mean ± standard deviation (seeds). The difference is {self.second} minus "
            f"{self.first}. It describes the two studies: `roulette check` gives a verdict."
        )
        if unpaired := [row.mode for row in rows if row.difference is not None and not row.paired]:
            note += f" The seeds of {listing(unpaired)} differ, so the interval is Welch's."
        return Table.of(
            f"{one.task}: {listing(metric_on('test', side.metric) for side in (one, other))}",
            rows,
            [
                MODE,
                Column(self.first, lambda row: _cell(row.first, decimals)),
                Column(self.second, lambda row: _cell(row.second, decimals)),
                Column("difference", lambda row: number(row.difference, decimals, "+")),
                Column("95% interval", lambda row: interval(row.ci_low, row.ci_high, decimals)),
            ],
            note,
        )


def side_by_side(first: Study, second: Study) -> SideBySide:
    """Raises StudyError if the studies share no task."""
    ours, theirs = ({one.task.name: one for one in task_results(s)} for s in (first, second))
    shared = [name for name in ours if name in theirs]
    if not shared:
        raise StudyError(
            f"{first.name} and {second.name} share no task. The first has {listing(ours)}, "
            f"and the second {listing(theirs)}."
        )
    best = [_leaders([*ours.values()], first), _leaders([*theirs.values()], second)]
    return SideBySide(
        first.name,
        second.name,
        leaders=tuple((best[0][name], best[1][name]) for name in shared),
        scores=tuple(row for name in shared for row in _shifts(ours[name], theirs[name])),
        differences=tuple(_differences(first, second)),
        folder=second.folder,
    )


def _leaders(tasks: list[TaskResults], study: Study) -> dict[str, Leader]:
    return {row.task: row for row in leaders(tasks, judge(tasks, study.manifest.baseline))}


def _shifts(first: TaskResults, second: TaskResults) -> Iterator[ScoreShift]:
    for mode in dict.fromkeys([*first.modes, *second.modes]):
        names = (first.task.name, mode, _side(first, mode), _side(second, mode))
        before, after = _by_seed(first, mode), _by_seed(second, mode)
        if not before or not after or first.task.metric != second.task.metric:
            yield ScoreShift(*names)
            continue
        paired = before.keys() == after.keys() and first.sampling.paired and second.sampling.paired
        width = max(len(before), len(after))
        shift = Sampling(paired, ()).difference(_padded(after, width), _padded(before, width))
        yield ScoreShift(*names, paired, *map(finite, (shift.mean, *shift.interval())))


def _by_seed(results: TaskResults, mode: str) -> dict[int, float]:
    if mode not in results.modes:
        return {}
    scores = zip(results.seeds, results.primary()[results.modes.index(mode)], strict=True)
    return {seed: score for seed, score in sorted(scores) if np.isfinite(score)}


def _padded(scores: dict[int, float], width: int) -> Floats:
    return np.array([*scores.values(), *[np.nan] * (width - len(scores))])


def _side(results: TaskResults, mode: str) -> SideScore | None:
    if mode not in results.modes:
        return None
    row = results.modes.index(mode)
    score = estimate(results.primary()[row])
    lacking = int(results.planned[row].sum() - score.n)
    return SideScore(int(score.n), finite(score.mean), finite(score.sd), lacking)


def _differences(first: Study, second: Study) -> Iterator[str]:
    before, after = first.manifest, second.manifest
    earlier = {task.name: task for task in before.tasks}
    for task in after.tasks:
        if task.name in earlier:
            found = task_differences(task, earlier[task.name])
            yield from (f"task {task.name}: {change}" for change in found)
    yield from map(str, changes(second, first))
    for study, own, other in ((first, before, after), (second, after, before)):
        for noun in ("task", "mode"):
            mine, others = ([one.name for one in getattr(m, f"{noun}s")] for m in (own, other))
            if alone := [name for name in mine if name not in others]:
                yield f"only {study.name} has the {noun}{'s' * (len(alone) > 1)} {listing(alone)}"
        tuned = {entry.mode for entry in other.searches}
        if alone := [entry.mode for entry in own.searches if entry.mode not in tuned]:
            yield f"only {study.name} searched the settings of {listing(alone)}"
        if own.imported_from:
            yield f"{study.name} was imported, so its settings and versions are not known"
    if before.baseline != after.baseline:
        yield f"baseline from {before.baseline} to {after.baseline}"
    if set(before.seeds) != set(after.seeds):
        both = len(set(before.seeds) & set(after.seeds))
        yield f"from {count(len(before.seeds), 'seed')} to {len(after.seeds)}, {both} in common"


def _best(leader: Leader) -> str:
    if leader.mode is None:
        return "no mode has a score"
    rivals = listing(leader.indistinguishable)
    return f"{leader.mode} leads" + (f" (not told from {rivals})" if rivals else "")


def _cell(side: SideScore | None, decimals: int) -> str:
    if side is None:
        return ABSENT
    spread = "" if side.sd is None else f" ± {number(side.sd, decimals)}"
    seeds = f"{side.n} of {side.n + side.lacking}" if side.lacking else side.n
    return f"{number(side.mean, decimals)}{spread} ({seeds})"
