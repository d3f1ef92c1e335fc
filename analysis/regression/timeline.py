"""A suite's history: its studies in order, and the forms that is given in."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from rich.console import RenderableType

from analysis.errors import StudyError
from analysis.output.console import show_all, show_statements, show_table
from analysis.output.records import to_json
from analysis.output.table import Column, Table, label
from analysis.output.words import ABSENT, amount, decimals_for, listing, number
from analysis.regression.changes import changes
from analysis.regression.measures import Measured
from analysis.regression.trend import Point, trend
from analysis.store import Store
from analysis.store.differences import Change
from analysis.study import SCORED, Study


@dataclass(frozen=True)
class Entry:
    study: str
    created_at: str
    trials: int
    """Those that have a result."""
    planned: int
    changes: tuple[Change, ...]
    """Since the study before."""


@dataclass(frozen=True)
class History:
    """Printing it on a rich console shows its tables."""

    suite: str
    studies: tuple[Entry, ...]
    points: tuple[Point, ...]
    left_out: tuple[str, ...]
    """Why other studies are not shown."""

    def to_json(self) -> str:
        return to_json(self)

    def to_svg(self) -> str:
        from analysis.regression.history_chart import draw  # matplotlib

        return draw([entry.study for entry in self.studies], self.points)

    def __rich__(self) -> RenderableType:
        columns = [
            Column("#", lambda row: self.studies.index(row) + 1),
            label("study"),
            Column("begun (UTC)", lambda row: row.created_at[:16].replace("T", " ")),
            Column("trials", lambda row: f"{row.trials}/{row.planned}"),
            Column("what changed", lambda row: listing(row.changes, most=3), numeric=False),
        ]
        tasks = dict.fromkeys(point.task for point in self.points)
        tables = [Table.of(f"Studies of {self.suite}", self.studies, columns)]
        tables += [_table([point for point in self.points if point.task == one]) for one in tasks]
        notes = [show_statements(("left out", why) for why in self.left_out)]
        return show_all([*map(show_table, tables), *(notes if self.left_out else [])])


def history(store: Store | str | Path, suite: str, last: int = 30) -> History:
    """The `last` studies of `suite`, oldest first. Raises StudyError if there is none."""
    if last < 1:
        raise StudyError(f"a history needs one study or more, not {last}")
    found, left_out = _studies(store if isinstance(store, Store) else Store(store), suite)
    if len(found) > last:
        left_out.append(f"All but the last {last} of the suite's {len(found)} studies.")
    studies = found[-last:]
    entries = tuple(
        Entry(
            study.name,
            study.manifest.created_at.isoformat(timespec="seconds"),
            int(study.trials["status"].isin(SCORED).sum()),
            len(study.manifest.trials()),
            changes(study, before),
        )
        for before, study in pairwise([studies[0], *studies])
    )
    return History(suite, entries, tuple(trend(list(map(Measured, studies)))), tuple(left_out))


def _studies(store: Store, suite: str) -> tuple[list[Study], list[str]]:
    studies, unreadable = [], []
    for name in store.names():
        try:
            studies.append(Study.open(store.folder(name)))
        except StudyError as error:
            unreadable.append(str(error))
    own = [study for study in studies if study.manifest.suite == suite]
    if not own:
        suites = listing((study.manifest.suite for study in studies), most=10)
        hint = f"It has studies of {suites}." if suites else "Run the suite first."
        raise StudyError(f"{store.files.location} has no study of the suite {suite!r}. {hint}")
    return sorted(own, key=lambda study: study.manifest.created_at), unreadable


def _table(points: list[Point]) -> Table:
    """One task's points, a row for each mode and study."""
    rows: dict[tuple[str, str], dict[str, Point]] = defaultdict(dict)
    modes = list(dict.fromkeys(point.mode for point in points))
    for point in sorted(points, key=lambda point: modes.index(point.mode)):
        rows[point.mode, point.study][point.measure] = point
    scores = [point for point in points if point.measure == "score"]
    spreads = [point.ci_high - point.mean for point in scores if point.ci_high and point.mean]
    decimals = decimals_for([point.mean for point in scores], spreads)

    def column(measure: str, heading: str) -> Column:
        def cell(row: tuple[tuple[str, str], dict[str, Point]]) -> str:
            if (point := row[1].get(measure)) is None:
                return ABSENT
            level = number(point.mean, decimals) if measure == "score" else amount(point.mean)
            return f"{point.change or ''} {level}".strip()

        return Column(heading, cell)

    headings = {point.measure: point.metric for point in points}
    mode = Column("mode", lambda row: row[0][0], numeric=False)
    study = Column("study", lambda row: row[0][1], numeric=False)
    return Table.of(
        points[0].task,
        rows.items(),
        [mode, study, *(column(*pair) for pair in headings.items())],
        "A mark says how a mean differs from the last marked one above it, or else from the first.",
    )
