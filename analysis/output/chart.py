"""SVG charts in one style, which colour-blind readers can tell apart."""

import contextlib
import io
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from analysis.output.table import one_line

INK, MUTED = "#1a1a1a", "#8a8a8a"
BLUE, VERMILION = "#0072b2", "#d55e00"
# Okabe and Ito's colours, each with a dash pattern of its own.
LINES: tuple[dict[str, Any], ...] = (
    {"color": BLUE, "linestyle": "-"},
    {"color": VERMILION, "linestyle": (0, (4, 1.5))},
    {"color": "#009e73", "linestyle": (0, (1, 1))},
    {"color": "#cc79a7", "linestyle": (0, (5, 1.2, 1, 1.2))},
    {"color": "#e69f00", "linestyle": (0, (8, 1.5))},
)
# Paul Tol's muted scheme, and three greys.
FILLS = (
    *("#332288", "#ddcc77", "#117733", "#88ccee", "#882255", "#44aa99", "#cc6677", "#999933"),
    *("#aa4499", "#dddddd", "#000000", "#777777"),
)

_WIDTH, _RIGHT, _TOP, _BOTTOM, _GAP, _LEGEND = 10.0, 0.25, 0.32, 0.55, 0.7, 0.24
_CHARACTER, _KEY = 0.08, 0.62
_LONGEST_NAME = 28
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "roulette",
    "text.parse_math": False,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titlesize": 9.5,
    "axes.titley": 1.0,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#ececec",
    "xtick.bottom": False,
    "ytick.left": False,
    "lines.linewidth": 1.6,
    "legend.frameon": False,
    "legend.handlelength": 2.6,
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


class Chart:
    """A grid of panels. Sizes are fixed, in inches: a layout engine would double the cost."""

    def __init__(
        self,
        rows: int,
        columns: int,
        height: float = 2.3,
        names: Sequence[str] = (),
        legends: Sequence[Sequence[str]] = (),
    ) -> None:
        """Leaves room for `names` left of the first column, and `legends` above any row."""
        longest = max((len(short(name)) for name in names), default=0)
        self._left = max(_GAP, 0.25 + _CHARACTER * longest)
        self._width = (_WIDTH - self._left - _RIGHT + _GAP) / columns - _GAP
        self._height = height
        lines = max((math.ceil(len(one) / self._abreast(one)) for one in legends), default=0)
        self._pitch = lines * _LEGEND + _TOP + height + _BOTTOM
        self._figure = Figure((_WIDTH, rows * self._pitch))

    def panel(self, row: int, column: int, title: str, x_label: str = "") -> Axes:
        total = self._figure.get_figheight()
        left = self._left + column * (self._width + _GAP)
        bottom = total - (row + 1) * self._pitch + _BOTTOM
        box = (left / _WIDTH, bottom / total, self._width / _WIDTH, self._height / total)
        axes = self._figure.add_axes(box)
        axes.set_title(short(title, int(self._width / _CHARACTER) + 6))
        axes.set_xlabel(one_line(x_label))
        # Labels left to place themselves measure every tick first.
        axes.xaxis.set_label_coords(0.5, -0.28 / self._height)
        axes.yaxis.set_label_coords(0, 0.5)
        axes.xaxis.set_major_locator(MaxNLocator(2 + int(self._width), steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        return axes

    def legend(self, row: int, keys: Sequence[tuple[Artist, str]]) -> None:
        handles, names = [key for key, _ in keys], [short(name) for _, name in keys]
        top = 1 - row * self._pitch / self._figure.get_figheight()
        corner, columns = (self._left / _WIDTH - 0.012, top), self._abreast(names)
        self._figure.legend(handles, names, ncols=columns, loc="upper left", bbox_to_anchor=corner)

    def to_svg(self) -> str:
        text = io.StringIO()
        FigureCanvasSVG(self._figure).print_svg(text, metadata={"Date": None, "Creator": None})
        return text.getvalue()

    def _abreast(self, names: Sequence[str]) -> int:
        """How many of a legend's `names` go on one line."""
        widths = [_KEY + _CHARACTER * len(short(name)) for name in names]
        room = _WIDTH - self._left
        return len(names) if sum(widths) <= room else int(room / max(widths))


def short(name: str, most: int = _LONGEST_NAME) -> str:
    """`name` on one line, less its middle if it is too long for a chart."""
    name = one_line(name)
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """Make the y axis a list of `names`, from the top."""
    axes.set_yticks(range(len(names)), [short(name) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)


def count_along_x(axes: Axes, last: float) -> None:
    axes.set_xlim(0, last)
    axes.locator_params("x", integer=True)


def log_x(axes: Axes, base: int = 10) -> None:
    axes.set_xscale("log", base=base)
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
