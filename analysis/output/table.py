"""A table of text, and its Markdown and LaTeX forms."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "≥": r"$\geq$",
        "≤": r"$\leq$",
        "±": r"$\pm$",
    }
)


class Column(NamedTuple):
    heading: str
    cell: Callable[[Any], object]
    """Gives a record's cell."""
    numeric: bool = True


@dataclass(frozen=True)
class Table:
    title: str
    columns: tuple[Column, ...]
    rows: tuple[tuple[str, ...], ...]
    note: str = ""

    @classmethod
    def of(
        cls, title: str, records: Iterable[Any], columns: Sequence[Column], note: str = ""
    ) -> Table:
        rows = tuple(tuple(str(column.cell(record)) for column in columns) for record in records)
        return cls(title, tuple(columns), rows, note)

    def to_markdown(self) -> str:
        heading, *body = self._escaped(markdown_text)
        rule = ["---:" if column.numeric else "---" for column in self.columns]
        lines = [f"| {' | '.join(cells)} |" for cells in (heading, rule, *body)]
        parts = [f"### {markdown_text(self.title)}", "\n".join(lines), markdown_text(self.note)]
        return "\n\n".join(filter(None, parts)) + "\n"

    def to_latex(self) -> str:
        """A `table` environment that needs the package booktabs."""
        heading, *body = (" & ".join(cells) + r" \\" for cells in self._escaped(_latex_text))
        alignment = "".join("r" if column.numeric else "l" for column in self.columns)
        caption = _latex_text(f"{self.title}. {self.note}".strip())
        lines = [
            r"\begin{table}\centering\small",
            rf"\caption{{{caption}}}",
            rf"\begin{{tabular}}{{{alignment}}}",
            *(r"\toprule", heading, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def _escaped(self, escape: Callable[[str], str]) -> list[list[str]]:
        headings = [column.heading for column in self.columns]
        return [list(map(escape, cells)) for cells in (headings, *self.rows)]


def label(heading: str, field: str | None = None) -> Column:
    """A column of text that shows the record's `field`, by default the one named `heading`."""
    return Column(heading, lambda record: getattr(record, field or heading), numeric=False)


def one_line(text: str) -> str:
    """`text` with a space for each line break, terminal escape or other control character."""
    return _CONTROLS.sub(" ", text)


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text))


def _latex_text(text: str) -> str:
    return one_line(text).translate(_LATEX)
