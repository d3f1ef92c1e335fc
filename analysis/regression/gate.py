"""The check of one study against another, and the forms it is given in."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from rich.console import RenderableType

from analysis.output.console import show_all, show_statements, show_table
from analysis.output.records import to_json
from analysis.output.table import Column, Table, label, markdown_text
from analysis.output.words import count, listing
from analysis.regression.changes import changes
from analysis.regression.findings import Finding, findings
from analysis.regression.losses import are_paired, worsenings
from analysis.regression.measures import MeasuredStudy
from analysis.regression.obstacles import obstacles, same_tasks
from analysis.store.differences import Change
from analysis.study import Study

Outcome = Literal["pass", "regression", "cannot decide"]
_EXIT_CODES: dict[Outcome, int] = {"pass": 0, "regression": 1, "cannot decide": 3}
_COLUMNS = (
    *(label("mode"), label("metric"), Column("n", lambda row: row.n)),
    Column("reference", lambda row: row.show_level(row.reference)),
    Column("new", lambda row: row.show_level(row.new)),
    Column("loss", lambda row: row.show_loss(row.loss)),
    Column("bound", lambda row: row.show_loss(row.bound)),
    Column("margin", lambda row: row.show_loss(row.margin)),
    label("outcome"),
)
_NOTE = (
    "A loss is positive where the new study is worse, and its bound is one-sided at 95%. "
    "Seconds leave out the wait for a core, and their loss is relative to the calibration loops."
)


@dataclass(frozen=True)
class RegressionCheck:
    """Printing it on a rich console shows its tables and its verdict."""

    study: str
    reference: str
    outcome: Outcome
    findings: tuple[Finding, ...]
    obstacles: tuple[str, ...]
    """What rules out a pass, whatever the findings."""
    changes: tuple[Change, ...]
    paired: bool
    """False where imported runs share no seeds, and Welch's test stands in for the paired one."""

    @property
    def exit_code(self) -> int:
        return _EXIT_CODES[self.outcome]

    @property
    def summary(self) -> str:
        """The outcome in one sentence."""
        studies = f"{self.study} against {self.reference}"
        checks = count(sum(not row.skipped for row in self.findings), "check")
        if self.outcome == "pass":
            return f"{studies}: no regression; {checks} within the margins."
        if self.outcome == "regression":
            return f"{studies}: a regression in {len(self._with('regression'))} of {checks}."
        return f"{studies}: neither a pass nor a regression has been shown."

    def to_json(self) -> str:
        derived = {"exit_code": self.exit_code, "summary": self.summary}
        reasons = [sentence for _, sentence in self._reasons()]
        return to_json(vars(self) | derived | {"reasons": reasons})

    def to_markdown(self) -> str:
        reasons = (f"- **{word}**: {markdown_text(text)}\n" for word, text in self._reasons())
        parts = [
            f"## Regression check: {self.outcome}\n\n{markdown_text(self.summary)}\n",
            "".join(reasons),
            *(table.to_markdown() for table in self._tables()),
        ]
        return "\n".join(filter(None, parts))

    def __rich__(self) -> RenderableType:
        statements = show_statements([*self._reasons(), (self.outcome, self.summary)])
        return show_all([*map(show_table, self._tables()), statements])

    def _with(self, outcome: str) -> list[Finding]:
        return [row for row in self.findings if row.outcome == outcome]

    def _reasons(self) -> list[tuple[str, str]]:
        skipped = defaultdict(list)
        for row in self._with("skipped"):
            skipped[row.metric, row.skipped].append(f"{row.mode} on {row.task}")
        unpaired = "The runs are not paired by seed, so the test is Welch's."
        return [
            *([] if self.paired else [("unpaired", unpaired)]),
            *(("regression", row.explain()) for row in self._with("regression")),
            *(("no pass", obstacle) for obstacle in self.obstacles),
            *(("undecided", row.explain()) for row in self._with("cannot decide")),
            *(
                ("skipped", f"{metric}, as {reason}: {listing(places)}.")
                for (metric, reason), places in skipped.items()
            ),
        ]

    def _tables(self) -> list[Table]:
        tasks = list(dict.fromkeys(row.task for row in self.findings))
        tables = [
            Table.of(
                f"{task}: {self.study} against {self.reference}",
                [row for row in self.findings if row.task == task and not row.skipped],
                _COLUMNS,
                _NOTE if task == tasks[-1] else "",
            )
            for task in tasks
        ]
        columns = [label("what"), label("reference", "before"), label("new", "after")]
        changed = Table.of("What changed", self.changes, columns)
        return [table for table in (*tables, changed) if table.rows]


def check(new: Study, reference: Study) -> RegressionCheck:
    """Check `new` against `reference`. Where their margins differ, the tighter one applies."""
    ours, theirs = MeasuredStudy(new), MeasuredStudy(reference)
    found = findings(
        [one for task in same_tasks(new, reference) for one in worsenings(ours, theirs, task)]
    )
    blocking = tuple(obstacles(ours, theirs))
    words = {row.outcome for row in found} - {"skipped"}
    outcome: Outcome = "cannot decide"
    if "regression" in words:
        outcome = "regression"
    elif words == {"pass"} and not blocking:
        outcome = "pass"
    changed, paired = changes(new, reference), are_paired(new.manifest, reference.manifest)
    return RegressionCheck(new.name, reference.name, outcome, found, blocking, changed, paired)
