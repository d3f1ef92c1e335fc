"""What the training loop needs from any data set."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field, StrictInt

from benchmarks.errors import InputError
from benchmarks.settings import Settings

Kind = Literal["classification", "counts", "regression"]


class Batch(NamedTuple):
    inputs: torch.Tensor
    labels: torch.Tensor
    offset: torch.Tensor | None = None
    """Added to the model's output: the log of exposure, for counts."""


class LabelledData(Protocol):
    """One trial's view of a data set. Batches arrive on the trial's device, ready for the model."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one example."""

    @property
    def outputs(self) -> int: ...

    @property
    def train_size(self) -> int: ...

    @property
    def test_splits(self) -> Sequence[str]:
        """`test`, then any others, such as `test-c/fog/3`."""

    def training(self, batches: Sequence[torch.Tensor], seed: int) -> Iterator[Batch]:
        """One epoch. Each CPU tensor lists a batch's rows, in range(train_size).

        All augmentation follows from `seed`; no global generator is touched.
        """

    def scoring(self, split: str) -> Iterator[Batch]:
        """All of `val` or of a test split, always in the same order and batches."""


class Holdout(Settings):
    """How rows are set aside, for validation or for a test split that the data lacks."""

    size: Annotated[StrictInt, Field(ge=1)] | Annotated[float, Field(gt=0, lt=1)] = 0.1
    """A count, or a fraction of the rows."""
    seed: Annotated[StrictInt, Field(ge=0)] | Literal["trial"] = 42

    def split(self, rows: int, trial_seed: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The sorted indices of the rows that are kept, and of those held out."""
        held = self.size if isinstance(self.size, int) else max(1, round(rows * self.size))
        if held >= rows:
            raise InputError(f"cannot hold out {held} of {rows} rows: none is left to train on")
        seed = trial_seed if self.seed == "trial" else self.seed
        # Unlike Generator's, RandomState's stream is frozen across NumPy releases.
        order = np.random.RandomState(seed).permutation(rows)
        return np.sort(order[held:]), np.sort(order[:held])
