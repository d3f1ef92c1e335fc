"""A suite's history: its studies in order, and the forms that is given in."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from rich.console import RenderableType

from analysis.errors import StudyError
from analysis.output.console import show_all, show_statements, show_table
from analysis.output.records import to_json
from analysis.output.table import Column, Table, label
from analysis.output.words import ABSENT, amount, count, decimals_for, listing, number
from analysis.regression.changes import changes
from analysis.regression.measures import MeasuredStudy
from analysis.regression.starts import noted_starts
from analysis.regression.trend import TrendPoint, trend
from analysis.store import Store
from analysis.store.differences import Change
from analysis.study import Study


@dataclass(frozen=True)
class HistoryEntry:
    study: str
    created_at: str
    trials: int
    """Those that have a result."""
    planned: int
    changes: tuple[Change, ...] = ()
    """Since the last study before it that has results."""
    failed: int = 0
    """Trials that crashed, those of its search included."""
    error: str = ""
    """Why it lacks results, if it does."""


@dataclass(frozen=True)
class SuiteHistory:
    """Printing it on a rich console shows its tables."""

    suite: str
    studies: tuple[HistoryEntry, ...]
    points: tuple[TrendPoint, ...]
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
        notes = [
            *(
                ("crashed" if one.failed else "unfinished", f"{one.study}: {one.error}")
                for one in self.studies
                if one.error
            ),
            *(("left out", why) for why in self.left_out),
        ]
        return show_all([*map(show_table, tables), *([show_statements(notes)] if notes else [])])


def history(store: Store | str | Path, suite: str, last: int = 30) -> SuiteHistory:
    """The `last` studies of `suite`, oldest first. Raises StudyError if there is none."""
    if last < 1:
        raise StudyError(f"a history needs one study or more, not {last}")
    store = store if isinstance(store, Store) else Store(store)
    studies, left_out = _opened(store)
    own = {study.name: study for study in studies if study.manifest.suite == suite}
    starts = {start.study: start for start in noted_starts(store, suite)}
    times = {name: datetime.fromisoformat(start.created_at) for name, start in starts.items()}
    times |= {name: study.manifest.created_at for name, study in own.items()}
    if not times:
        suites = listing((study.manifest.suite for study in studies), most=10)
        hint = f"It has studies of {suites}." if suites else "Run the suite first."
        raise StudyError(f"{store.files.location} has no study of the suite {suite!r}. {hint}")
    if len(times) > last:
        left_out.append(f"All but the last {last} of the suite's {len(times)} studies.")
    entries, measured, before = [], [], None
    for name in sorted(times, key=times.__getitem__)[-last:]:
        entry = HistoryEntry(name, times[name].isoformat(timespec="seconds"), trials=0, planned=0)
        if name not in own:
            entries.append(replace(entry, error=starts[name].error))
            continue
        try:
            entry = _described(entry, study := MeasuredStudy(own[name]), before)
        except StudyError as error:
            entry = replace(entry, error=str(error))
        else:
            measured.append(study)
            before = study.study if entry.trials else before
        entries.append(entry)
    return SuiteHistory(suite, tuple(entries), tuple(trend(measured)), tuple(left_out))


def _opened(store: Store) -> tuple[list[Study], list[str]]:
    studies, unreadable = [], []
    for name in store.names():
        try:
            studies.append(Study.open(store.folder(name)))
        except StudyError as error:
            unreadable.append(str(error))
    return studies, unreadable


def _described(entry: HistoryEntry, measured: MeasuredStudy, before: Study | None) -> HistoryEntry:
    study = measured.study
    scored = sum(int(results.scored.sum()) for results in measured.tasks.values())
    planned = len(study.trials if study.manifest.imported_from else study.manifest.trials())
    causes = [
        text.partition("\n")[0]
        for stage in filter(None, (study.search, study))
        for text in stage.trials[stage.trials["status"] == "failed"]["error"].fillna("")
    ]
    error = f"{count(planned - scored, 'trial')} did not end." if scored < planned else ""
    if causes:
        error = f"{count(len(causes), 'trial')} failed. {listing(causes, most=2)}"
    changed = changes(study, before or study)
    return replace(
        entry, trials=scored, planned=planned, changes=changed, failed=len(causes), error=error
    )


def _table(points: list[TrendPoint]) -> Table:
    """One task's points, a row for each mode and study."""
    rows: dict[tuple[str, str], dict[str, TrendPoint]] = defaultdict(dict)
    modes = list(dict.fromkeys(point.mode for point in points))
    for point in sorted(points, key=lambda point: modes.index(point.mode)):
        rows[point.mode, point.study][point.measure] = point
    scores = [point for point in points if point.measure == "score"]
    spreads = [point.ci_high - point.mean for point in scores if point.ci_high and point.mean]
    decimals = decimals_for([point.mean for point in scores], spreads)

    def column(measure: str, heading: str) -> Column:
        def cell(row: tuple[tuple[str, str], dict[str, TrendPoint]]) -> str:
            if (point := row[1].get(measure)) is None:
                return ABSENT
            if point.mean is None:
                return point.change or ABSENT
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
