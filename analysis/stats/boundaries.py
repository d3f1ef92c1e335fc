"""Group-sequential boundaries: a t-test that keeps its error rate over several looks.

A look is a number of seeds at which the test is made. By the look at n of N seeds, a test of level
alpha has spent alpha (n / N)² on false alarms (Lan and DeMets, 1983).
"""

from functools import lru_cache
from itertools import count, takewhile

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, stdtrit

from analysis.stats import Floats

Looks = tuple[int, ...]

_LEVELS = np.geomspace(1e-12, 1, 145)
"""The levels whose boundaries are computed. Others are interpolated."""
_EDGES = 2 * ndtr(-np.linspace(9, 0, 361))
"""Cells of the plain p-value, from the smallest."""
_NODES = (np.arange(256) + 0.5) / 256


def looks_for(most: int) -> Looks:
    """3, 5, 7, 10, 14, 20, 28, 40 and so on, and lastly `most`."""
    later = (start * 2**doublings for doublings in count() for start in (5, 7))
    return (*(n for n in (3, *takewhile(lambda n: n < most, later)) if n < most), most)


def threshold(level: float, n: ArrayLike, looks: Looks) -> Floats:
    """The plain p-value under which `n` seeds pass a test of `level` over all `looks`."""
    logs = [np.interp(np.log(level), np.log(_LEVELS), row) for row in _log_thresholds(looks)]
    return np.exp(logs)[_look_at(n, looks)]


def repeated_p(p_values: ArrayLike, n: ArrayLike, looks: Looks) -> Floats:
    """The lowest level at which plain `p_values` on `n` seeds pass (Jennison and Turnbull, 2000).

    It is a valid p-value at whichever look the test stops, for whatever reason.
    """
    with np.errstate(divide="ignore"):
        logs, look = np.broadcast_arrays(np.log(np.asarray(p_values)), _look_at(n, looks))
    levels = np.empty(logs.shape)
    for index, row in enumerate(_log_thresholds(looks)):
        here = logs[look == index]
        below_the_table = np.minimum(here - row[0], 0)
        levels[look == index] = np.interp(here, row, np.log(_LEVELS)) + below_the_table
    return np.exp(levels)


def _look_at(n: ArrayLike, looks: Looks) -> NDArray[np.intp]:
    """Between two looks, the earlier and stricter one."""
    return np.maximum(np.searchsorted(looks, np.asarray(n), side="right") - 1, 0)


@lru_cache
def _log_thresholds(looks: Looks) -> Floats:
    """[look, level], by numerical integration over Student's t itself, not its normal limit."""
    spent = np.diff(np.square([0, *looks])) / looks[-1] ** 2
    widths = np.diff(_EDGES)[:, None]
    # The chance that no earlier look has stopped the test, given the present p: [cell, level].
    going = np.ones((len(widths), len(_LEVELS)))
    thresholds = np.empty((len(looks), len(_LEVELS)))
    for index, n in enumerate(looks):
        for seeds in range(looks[index - 1] if index else n, n):
            going = _one_seed_back(seeds) @ going
        alarms = np.cumsum(np.vstack([np.zeros_like(_LEVELS), going * widths]), axis=0)
        thresholds[index] = [
            np.interp(level * spent[index], column, _EDGES)
            for level, column in zip(_LEVELS, alarms.T, strict=True)
        ]
        going *= ((_EDGES[1:, None] - thresholds[index]) / widths).clip(0, 1)
    return np.log(thresholds)


def _one_seed_back(n: int) -> Floats:
    """[cell at n + 1 seeds, cell at n seeds]: where the statistic was, given where it is.

    Under the null hypothesis t is a Markov chain. Taking the last seed out of a statistic t leaves
    (t sqrt(1 + r²) - r) sqrt((n - 1) / (n + 1)), where r sqrt(n - 1) is Student's t on n - 1.
    """
    centres = np.sqrt(_EDGES[1:] * _EDGES[:-1])
    cells = np.arange(len(centres))
    now, r = -stdtrit(n, centres / 2)[:, None], stdtrit(n - 1, _NODES) / np.sqrt(n - 1)
    before = np.abs(now * np.hypot(1, r) - r) * np.sqrt((n - 1) / (n + 1))
    position = np.interp(-before, stdtrit(n - 1, centres / 2), cells)
    lower = np.minimum(position.astype(int), len(cells) - 2)
    chances = np.zeros((len(cells), len(cells)))
    np.add.at(chances, (cells[:, None], lower), lower + 1 - position)
    np.add.at(chances, (cells[:, None], lower + 1), position - lower)
    return chances / len(_NODES)
