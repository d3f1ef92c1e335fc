"""Tables and sentences for the terminal. Everything is `Text`, so no name is read as markup."""

from collections.abc import Iterable
from dataclasses import dataclass

from rich import box
from rich.console import Console, ConsoleOptions, Group, JustifyMethod, RenderableType, RenderResult
from rich.constrain import Constrain
from rich.table import Table as RichTable
from rich.text import Text

from analysis.output.table import Table, one_line

WIDTH = 100
_SHORTEST_NAME = 6
_STYLES = {
    "better": "bold blue",
    "pass": "bold blue",
    "worse": "bold red",
    "regression": "bold red",
    "incomplete": "bold yellow",
    "cannot decide": "bold yellow",
    "no pass": "bold yellow",
    "caveat": "yellow",
}


def show_table(table: Table) -> RenderableType:
    """`table`, fitted to the terminal's width when it is printed."""
    return _Fitted(table)


@dataclass(frozen=True)
class _Fitted:
    table: Table

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        table = self.table
        shown = RichTable(
            box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
        )
        for column, width in zip(table.columns, self._widths(options.max_width), strict=True):
            side: JustifyMethod = "right" if column.numeric else "left"
            shown.add_column(
                Text(one_line(column.heading)), justify=side, overflow="fold", width=width
            )
        for index, row in enumerate(table.rows):
            styles = {at: "bold" for line, at in table.bold if line == index}
            shown.add_row(*(Text(one_line(one), styles.get(at, "")) for at, one in enumerate(row)))
        yield Text(one_line(table.title), "bold")
        yield shown
        if table.note:
            yield Text(one_line(table.note), "dim")

    def _widths(self, room: int) -> list[int | None]:
        """Numbers keep their line: headings give way first, and then long names."""
        columns = self.table.columns
        cells = [
            max((len(row[i]) for row in self.table.rows), default=0) for i in range(len(columns))
        ]
        whole = [len(column.heading) for column in columns]
        broken = [max(map(len, column.heading.split())) for column in columns]
        for headings, names in ((whole, room), (broken, _SHORTEST_NAME)):
            sizes = [
                (column.numeric, max(pair))
                for column, *pair in zip(columns, headings, cells, strict=True)
            ]
            needed = sum(size if numeric else min(size, names) for numeric, size in sizes)
            if needed + 2 * (len(columns) - 1) <= room:
                return [size if numeric else None for numeric, size in sizes]
        return [None] * len(columns)


def show_sentence(sentence: str, style: str = "") -> RenderableType:
    return Text(one_line(sentence), style)


def show_statements(statements: Iterable[tuple[str, str]]) -> RenderableType:
    """Sentences, each beside a word that classes it."""
    grid = RichTable.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for word, sentence in statements:
        grid.add_row(Text(one_line(word), _STYLES.get(word, "bold")), Text(one_line(sentence)))
    return grid


def show_all(parts: Iterable[RenderableType]) -> RenderableType:
    """`parts` with an empty line between them, within WIDTH columns."""
    spaced = [piece for part in parts for piece in (Text(), part)]
    return Constrain(Group(*spaced[1:]), WIDTH)
