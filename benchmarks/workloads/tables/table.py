"""A checked table in numbers, as it is cached. Nothing in it depends on a trial."""

import hashlib
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


class TableArrays(NamedTuple):
    features: NDArray[np.float64]
    """One row per feature: a number (NaN if missing), or the rank of a level."""
    categorical: NDArray[np.bool_]
    target: NDArray[np.float64]
    """For classification, the rank of the class."""
    exposure: NDArray[np.float64]
    is_test: NDArray[np.bool_]
    """All false if the table has no split of its own."""

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for array in self:
            digest.update(repr(array.shape).encode())
            digest.update(array.data)
        return digest.hexdigest()[:16]

    def save(self, folder: Path) -> None:
        for name, array in zip(self._fields, self, strict=True):
            np.save(folder / f"{name}.npy", array)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(*(np.load(folder / f"{name}.npy", mmap_mode="r") for name in cls._fields))
