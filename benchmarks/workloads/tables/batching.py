"""One trial's view of a table."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from benchmarks.errors import InputError
from benchmarks.workloads.supervised.data import Batch, Kind
from benchmarks.workloads.tables.encoding import Encoded, Indices
from benchmarks.workloads.tables.table import TableArrays

_SCORING_CELLS = 1 << 18
_FEWEST_SCORING_ROWS = 128


class TableData:
    """LabelledData that is also Tabular. Whatever it fits, it fits on `splits["train"]`."""

    test_splits = ("test",)

    def __init__(
        self, table: TableArrays, kind: Kind, splits: dict[str, Indices], device: torch.device | str
    ) -> None:
        train = splits["train"]
        self._encoded = Encoded(table, train, device)
        self._splits = {name: torch.from_numpy(rows).to(device) for name, rows in splits.items()}
        self.blocks = self._encoded.blocks
        self.input_shape = (self._encoded.width,)
        self.train_size = len(train)
        self.target_scale = (float(table.target[train].std()) if kind == "regression" else 0) or 1.0
        self._offsets: torch.Tensor | None = None
        if kind == "classification":
            self.outputs = int(table.target.max()) + 1
            self._labels = torch.tensor(table.target, dtype=torch.int64, device=device)
        else:
            self.outputs = 1
            self._labels = torch.tensor(table.target, dtype=torch.float32, device=device)
            offsets = _intercept_only(table, kind, train)
            self._offsets = torch.tensor(offsets, dtype=torch.float32, device=device)

    def training(self, batches: Sequence[torch.Tensor], seed: int) -> Iterator[Batch]:
        train = self._splits["train"]
        # One copy to the device per epoch, not one per batch.
        rows = train.index_select(0, torch.cat(list(batches)).to(train.device))
        return map(self._batch, rows.split([len(batch) for batch in batches]))

    def scoring(self, split: str) -> Iterator[Batch]:
        size = max(_FEWEST_SCORING_ROWS, _SCORING_CELLS // self._encoded.width)
        return map(self._batch, self._splits[split].split(size))

    def _batch(self, rows: torch.Tensor) -> Batch:
        offsets = None if self._offsets is None else self._offsets.index_select(0, rows)
        return Batch(self._encoded.inputs(rows), self._labels.index_select(0, rows), offsets)


def _intercept_only(table: TableArrays, kind: Kind, train: Indices) -> NDArray[np.float64]:
    """Each row's best prediction without features. As the offset, it gives any model that start."""
    if kind == "regression":
        return np.full(len(table.target), table.target[train].mean())
    rate = table.target[train].sum() / table.exposure[train].sum()
    if not rate:
        raise InputError("every count in the training rows is 0. Check `target` and the split")
    return np.log(table.exposure) + np.log(rate)
