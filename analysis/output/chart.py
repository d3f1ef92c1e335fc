"""Charts in one style, which colour-blind readers can tell apart, as SVG and PDF."""

import contextlib
import io
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter
from rich.cells import cell_len

from analysis.output.table import one_line

INK, MUTED = "#1a1a1a", "#8a8a8a"
# Okabe and Ito's colours and three more, each with a dash pattern and a marker of its own.
LINES: tuple[dict[str, Any], ...] = (
    {"color": "#0072b2", "linestyle": "-"},
    {"color": "#d55e00", "linestyle": (0, (4, 1.2))},
    {"color": "#009e73", "linestyle": (0, (1, 0.8))},
    {"color": "#cc79a7", "linestyle": (0, (5, 1, 1, 1))},
    {"color": "#e69f00", "linestyle": (0, (8, 1.2))},
    {"color": "#56b4e9", "linestyle": (0, (2.2, 0.8))},
    {"color": "#7b3294", "linestyle": (0, (3, 0.8, 1, 0.8, 1, 0.8))},
    {"color": "#8c6d31", "linestyle": (0, (6, 0.8, 2.5, 0.8))},
    {"color": "#9cb52b", "linestyle": (0, (12, 1))},
)
MARKERS = "sDpPh<>d8"

# In inches. A panel with its labels fills a phone's width, and two fill a page's.
_CELL, _LEFT, _RIGHT, _TOP, _BOTTOM = 4.2, 0.66, 0.2, 0.34, 0.52
_KEY_HEIGHT, _KEY_LINE, _KEY_GAP, _CHARACTER = 0.23, 0.38, 0.1, 0.082
_LONGEST_NAME, _LONGEST_ROW_NAME, _LONGEST_TITLE = 40, 22, 52
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "roulette",
    # Publishers refuse the default, Type 3.
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.titley": 1.0,
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#ececec",
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.major.pad": 1,
    "ytick.major.pad": 0,
    "lines.linewidth": 1.6,
    "lines.markersize": 4.5,
}


@contextlib.contextmanager
def chart_style() -> Iterator[None]:
    """Charts are made and saved inside this, whatever the user's own matplotlib settings."""
    with matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        # Text stays text in the SVG, so the browser finds a font for it.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


class ChartPart(NamedTuple):
    """A panel or a legend's key, in inches from the chart's top left corner."""

    label: str
    left: float
    top: float
    width: float
    height: float


@dataclass
class ChartBlock:
    """A legend, and the panels below it."""

    keys: list[ChartPart] = field(default_factory=list)
    panels: list[ChartPart] = field(default_factory=list)


class Chart:
    """A grid of panels. Sizes are fixed, in inches: a layout engine would double the cost.

    `blocks` says where each part lies, so that a page can rearrange one drawing to fit any screen.
    """

    def __init__(
        self,
        rows: int,
        columns: int,
        height: float = 2.1,
        names: Sequence[str] = (),
        legends: Sequence[Sequence[str]] = (),
    ) -> None:
        """Leaves room for `names` left of each panel, and `legends` above any row."""
        longest = max((cell_len(short(name, _LONGEST_ROW_NAME)) for name in names), default=0)
        self._left = max(_LEFT, 0.15 + _CHARACTER * longest)
        self._height = height
        self.width = columns * _CELL
        self._legend = max((self._keys(one, 0)[-1].top + _KEY_HEIGHT for one in legends), default=0)
        self._pitch = self._legend + _TOP + height + _BOTTOM
        self.height = rows * self._pitch
        self.blocks = [] if legends else [ChartBlock()]
        self._figure = Figure((self.width, self.height))

    def panel(self, row: int, column: int, title: str, x_label: str = "") -> Axes:
        left, top = column * _CELL, row * self._pitch + self._legend
        width = _CELL - self._left - _RIGHT
        self.blocks[-1].panels.append(
            ChartPart(title, left, top, _CELL, self._pitch - self._legend)
        )
        x, y = self._place(left + self._left, top + _TOP + self._height)
        axes = self._figure.add_axes((x, y, width / self.width, self._height / self.height))
        heading = short(title, _LONGEST_TITLE)
        self._figure.text(*self._place(left + 0.06, top + _TOP - 0.12), heading, size=10)
        axes.set_xlabel(short(x_label, int(width / _CHARACTER) + 8), color="#444444")
        # Labels left to place themselves measure every tick first.
        axes.xaxis.set_label_coords(0.5, -0.27 / self._height)
        axes.yaxis.set_label_coords(0, 0.5)
        axes.xaxis.set_major_locator(MaxNLocator(1 + round(1.1 * width), steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        return axes

    def legend(self, row: int, keys: Sequence[tuple[Line2D, str]]) -> None:
        """Call it before drawing the panels that it explains."""
        parts = self._keys([name for _, name in keys], row * self._pitch)
        self.blocks.append(ChartBlock(parts))
        for (style, _), part in zip(keys, parts, strict=True):
            middle, start = part.top + _KEY_HEIGHT / 2, part.left + 0.06
            points = [self._place(start + step * _KEY_LINE / 2, middle) for step in range(3)]
            line = Line2D([x for x, _ in points], [y for _, y in points], markevery=[1])
            line.update_from(style)
            line.set_transform(self._figure.transFigure)
            self._figure.add_artist(line)
            place = self._place(start + _KEY_LINE + 0.06, middle + 0.045)
            self._figure.text(*place, short(part.label))

    def to_svg(self) -> str:
        text = io.StringIO()
        FigureCanvasSVG(self._figure).print_svg(text, metadata={"Date": None, "Creator": None})
        return text.getvalue()

    def to_pdf(self) -> bytes:
        # Importing it takes longer than drawing a figure, and a run writes no PDF.
        from matplotlib.backends.backend_pdf import FigureCanvasPdf

        content = io.BytesIO()
        # Like a paper's Times. Cutting DejaVu down to the glyphs used would double a PDF's cost.
        with matplotlib.rc_context({"font.sans-serif": ["STIXGeneral"]}):
            FigureCanvasPdf(self._figure).print_pdf(content, metadata={"CreationDate": None})
        return content.getvalue()

    def _place(self, left: float, top: float) -> tuple[float, float]:
        return left / self.width, 1 - top / self.height

    def _keys(self, names: Sequence[str], top: float) -> list[ChartPart]:
        """A legend's keys, set like words in lines."""
        parts, left = [], 0.0
        for name in names:
            width = _KEY_LINE + 2 * _KEY_GAP + _CHARACTER * (cell_len(short(name)) + 1)
            if left and left + width > self.width:
                left, top = 0.0, top + _KEY_HEIGHT
            parts.append(ChartPart(name, left, top, width, _KEY_HEIGHT))
            left += width
        return parts


def short(name: str, most: int = _LONGEST_NAME) -> str:
    """`name` on one line, without its middle if it is too long for a chart."""
    name = one_line(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Make the y axis a list of `names`, from the top."""
    axes.set_yticks(range(len(names)), [short(name, _LONGEST_ROW_NAME) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)


def count_along_x(axes: Axes, last: float) -> None:
    """Whole numbers from zero, with room for a marker at `last`."""
    axes.set_xlim(0, 1.03 * last)
    axes.locator_params("x", integer=True)


def log_x(axes: Axes, base: int = 10) -> None:
    """Call it once the data is drawn."""
    axes.set_xscale("log", base=base)
    low, high = axes.get_xlim()
    between = (1, 2, 5) if base == 10 and high < 40 * low else (1,)
    axes.xaxis.set_major_locator(LogLocator(base, between, numticks=6))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
