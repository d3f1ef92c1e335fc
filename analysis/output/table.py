"""A table of text, and its Markdown and LaTeX forms."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from analysis.output.words import ABSENT

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
_LONGEST_LATEX_CELL = 50
# All but ASCII and the accented letters that LaTeX's default font encoding has.
_BEYOND_LATEX = re.compile(r"[^ -~À-ÏÑ-Ýß-ïñ-ýÿ]")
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
        "†": r"$^\dagger$",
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
    bold: frozenset[tuple[int, int]] = frozenset()
    """The row and column of each cell that stands out."""

    @classmethod
    def of(
        cls, title: str, records: Iterable[Any], columns: Sequence[Column], note: str = ""
    ) -> Table:
        rows = tuple(tuple(str(column.cell(record)) for column in columns) for record in records)
        return cls(title, tuple(columns), rows, note)

    @property
    def least_width(self) -> int:
        """The characters that a row needs if only headings are broken."""
        return sum(
            1 + max(map(len, [*column.heading.split(), *(row[at] for row in self.rows)]), default=0)
            for at, column in enumerate(self.columns)
        )

    def without_empty_columns(self) -> Table:
        kept = [
            index
            for index in range(len(self.columns))
            if any(row[index] not in ("", ABSENT) for row in self.rows)
        ]
        return replace(
            self,
            columns=tuple(self.columns[index] for index in kept),
            rows=tuple(tuple(row[index] for index in kept) for row in self.rows),
            bold=frozenset((row, kept.index(at)) for row, at in self.bold if at in kept),
        )

    def to_markdown(self) -> str:
        heading, *body = self._escaped(markdown_text, "**%s**")
        rule = ["---:" if column.numeric else "---" for column in self.columns]
        lines = [f"| {' | '.join(cells)} |" for cells in (heading, rule, *body)]
        parts = [f"### {markdown_text(self.title)}", "\n".join(lines), markdown_text(self.note)]
        return "\n\n".join(filter(None, parts)) + "\n"

    def to_latex(self, name: str = "") -> str:
        """A `table` environment that needs booktabs and graphicx. Its label is `tab:NAME`."""
        escaped = self._escaped(latex_text, r"\textbf{%s}")
        heading, *body = (" & ".join(cells) + r" \\" for cells in escaped)
        alignment = "".join(map(self._latex_column, range(len(self.columns))))
        caption = latex_text(f"{self.title}. {self.note}".strip())
        lines = [
            r"\begin{table}[htbp]\centering\small",
            rf"\caption{{{caption}}}" + (rf"\label{{tab:{name}}}" if name else ""),
            # A table wider than the text is scaled down to it, and no other is scaled.
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{alignment}}}",
            *(r"\toprule", heading, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def _latex_column(self, index: int) -> str:
        if self.columns[index].numeric:
            return "r"
        is_prose = any(len(row[index]) > _LONGEST_LATEX_CELL for row in self.rows)
        return r"p{0.55\linewidth}" if is_prose else "l"

    def _escaped(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        cells = [list(map(escape, row)) for row in self.rows]
        for row, column in self.bold:
            cells[row][column] = bold % cells[row][column]
        return [[escape(column.heading) for column in self.columns], *cells]


def label(heading: str, field: str | None = None) -> Column:
    """A column of text that shows the record's `field`, by default the one named `heading`."""
    return Column(heading, lambda record: getattr(record, field or heading), numeric=False)


def one_line(text: str) -> str:
    """`text` with a space for each line break, terminal escape or other control character."""
    return _CONTROLS.sub(" ", text)


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text))


def latex_text(text: str) -> str:
    """`text` as pdfLaTeX can set it: a letter outside its fonts is spelled out."""
    return _BEYOND_LATEX.sub(_spelled_out, one_line(text).translate(_LATEX))


def _spelled_out(match: re.Match[str]) -> str:
    character = match[0]
    if greek := re.fullmatch(r"GREEK SMALL LETTER (\w+)", unicodedata.name(character, "")):
        name = greek[1].lower().replace("lamda", "lambda")
        return "o" if name == "omicron" else f"$\\{name}$"
    return f"(U+{ord(character):04X})"
