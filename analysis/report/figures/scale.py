"""Limits for a y axis that neither the first epochs nor a runaway line can squash."""

from statistics import median_high, median_low

import numpy as np

from analysis.stats import Floats


def window(lines: Floats, higher_is_better: bool) -> tuple[float, float]:
    """Holds the last four fifths of the best of `lines`, and of any not far behind the rest."""
    if higher_is_better:
        low, high = window(-lines, higher_is_better=False)
        return -high, -low
    known = [line[np.isfinite(line)] for line in lines]
    settled = [line[len(line) // 5 :] for line in known if line.size] or [np.zeros(1)]
    low, tops = min(line.min() for line in settled), [line.max() for line in settled]
    far_behind = median_high(tops) + 8 * (median_high(tops) - low)
    exploded = median_low(tops) + 100 * max(abs(median_low(tops)), abs(low))
    high = min(max(tops), far_behind, exploded)
    pad = 0.2 * (high - low) or 0.05 * abs(high) or 1
    return low - pad, high + pad
