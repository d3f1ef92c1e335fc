"""Tables and sentences for the terminal. Everything is `Text`, so no name is read as markup."""

from collections.abc import Iterable

from rich import box
from rich.console import Group, RenderableType
from rich.constrain import Constrain
from rich.table import Table as RichTable
from rich.text import Text

from analysis.output.table import Table, one_line

WIDTH = 100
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
    shown = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    headings = [column.heading for column in table.columns]
    widths = [max(map(len, cells)) for cells in zip(headings, *table.rows, strict=True)]
    if sum(widths) + 2 * len(widths) > WIDTH:
        words = [max(heading.split(), key=len) for heading in headings]
        widths = [max(map(len, cells)) for cells in zip(words, *table.rows, strict=True)]
    for column, width in zip(table.columns, widths, strict=True):
        shown.add_column(
            Text(one_line(column.heading)),
            justify="right" if column.numeric else "left",
            overflow="fold",
            # Numbers keep their line; where room is short, names give way.
            width=width if column.numeric else None,
        )
    for row in table.rows:
        shown.add_row(*(Text(one_line(cell)) for cell in row))
    note = [Text(one_line(table.note), "dim")] if table.note else []
    return Group(Text(one_line(table.title), "bold"), shown, *note)


def show_statements(statements: Iterable[tuple[str, str]]) -> RenderableType:
    """Sentences, each beside a word that classes it."""
    grid = RichTable.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for word, sentence in statements:
        grid.add_row(Text(word, _STYLES.get(word, "bold")), Text(one_line(sentence)))
    return grid


def show_all(parts: Iterable[RenderableType]) -> RenderableType:
    """`parts` with an empty line between them, within WIDTH columns."""
    spaced = [piece for part in parts for piece in (Text(), part)]
    return Constrain(Group(*spaced[1:]), WIDTH)
