"""Fitting each feature's inputs on the training rows, and expanding rows into those inputs.

A value is kept as its position in its feature's block. Position 2.25 stands for weights of
0.75 on the block's input 2 and 0.25 on input 3; a level's position is a whole number.
"""

from itertools import accumulate

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.workloads.tables.layout import Block
from benchmarks.workloads.tables.table import TableArrays

KNOTS = 16

Indices = NDArray[np.int64]
_Values = NDArray[np.float64]


class Encoded:
    """Every row of a table, on the device, at four bytes a cell."""

    def __init__(self, table: TableArrays, train: Indices, device: torch.device | str) -> None:
        positions = np.empty(table.features.shape[::-1], dtype=np.float32)
        self.blocks: list[Block] = []
        for index, categorical in enumerate(table.categorical.tolist()):
            place = _among_levels if categorical else _among_knots
            positions[:, index], size = place(np.asarray(table.features[index]), train)
            self.blocks.append(Block(size, categorical))
        *starts, self.width = accumulate((block.size for block in self.blocks), initial=0)
        self._starts = torch.tensor(starts, device=device)[:, None]
        self._positions = torch.from_numpy(positions).to(device)

    def inputs(self, rows: torch.Tensor) -> torch.Tensor:
        """Shaped (rows, width), and laid out so that each feature's block is contiguous."""
        positions = self._positions.index_select(0, rows).T.contiguous()
        upper_weights = positions.frac()
        inputs = positions.new_zeros(self.width, len(rows))
        # At a whole position both name one input, and the second write gives it its 1.
        inputs.scatter_(0, positions.ceil().long() + self._starts, upper_weights)
        return inputs.scatter_(0, positions.long() + self._starts, 1 - upper_weights).T


def _among_levels(values: _Values, train: Indices) -> tuple[_Values, int]:
    """Input 0 stands for every level that the training rows lack."""
    ranks = values.astype(np.int64)
    seen = np.bincount(ranks[train], minlength=ranks.max() + 1) > 0
    return np.where(seen, seen.cumsum(), 0.0)[ranks], int(seen.sum()) + 1


def _among_knots(values: _Values, train: Indices) -> tuple[_Values, int]:
    """A gap gets an input of its own if training has gaps, or else the training median."""
    missing = np.isnan(values)
    known = np.sort(values[train[~missing[train]]])
    if not len(known):
        return np.zeros(len(values)), 1
    knots = np.unique(np.quantile(known, np.linspace(0, 1, KNOTS), method="inverted_cdf"))
    filled = np.where(missing, np.median(known), values)
    positions = np.interp(filled, knots, np.arange(len(knots)))
    if len(known) == len(train):
        return positions, len(knots)
    return np.where(missing, len(knots), positions), len(knots) + 1
