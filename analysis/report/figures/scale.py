"""Limits for a y axis that neither the first epochs nor a runaway line can squash."""

from statistics import median_high, median_low

import numpy as np
from matplotlib.axes import Axes

from analysis.stats import Floats

_RIM = 0.06
"""The share of a scale that is added at each end, so that a marker there is whole."""


def window(lines: Floats, higher_is_better: bool) -> tuple[float, float]:
    """Holds the best of `lines` and any not far behind the rest, but for their first twentieth."""
    if higher_is_better:
        low, high = window(-lines, higher_is_better=False)
        return -high, -low
    known = [line[np.isfinite(line)] for line in lines]
    settled = [line[len(line) // 20 :] for line in known if line.size] or [np.zeros(1)]
    low, tops = min(line.min() for line in settled), [line.max() for line in settled]
    far_behind = median_high(tops) + 10 * (median_high(tops) - low)
    exploded = median_low(tops) + 100 * max(abs(median_low(tops)), abs(low))
    high = max(top for top in tops if top <= min(far_behind, exploded))
    pad = (high - low) or 0.25 * abs(high) or 1
    return low - 0.02 * pad, high + 0.15 * pad


def with_rim(low: float, high: float) -> tuple[float, float]:
    rim = _RIM * (high - low)
    return low - rim, high + rim


def mark_beyond(axes: Axes, x: Floats, y: Floats, limits: tuple[float, float], color: str) -> None:
    """An arrowhead at the rim for each point whose `y` is off the scale."""
    for beyond, limit, marker in ((y < limits[0], limits[0], "v"), (y > limits[1], limits[1], "^")):
        if beyond.any():
            at = np.full(beyond.sum(), limit)
            axes.plot(x[beyond], at, marker, color=color, markerfacecolor="white", markersize=6)
