"""CIFAR's pickles, read without running anything that they name."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ARRAY_PARTS = ("_reconstruct", "_frombuffer", "ndarray", "dtype")


class _Inert:
    """Stands in for each part of a NumPy array, and only keeps what it is given."""

    def __init__(self, *arguments: object) -> None:
        self.given = arguments

    def __setstate__(self, state: tuple[object, ...]) -> None:
        self.given = state


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _ARRAY_PARTS:
            return _Inert
        if (module, name) == ("_codecs", "encode"):  # Python 3's bytes, in protocol 2.
            return lambda text, _: text.encode("latin1")
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, which CIFAR's files never do")


def read_cifar_pickle(file: Path) -> tuple[NDArray[np.uint8], list[int]]:
    """The pixels as one flat array, and the fine labels."""
    with file.open("rb") as stream:
        content = _DataOnly(stream, encoding="bytes").load()
    batch = {key.decode() if isinstance(key, bytes) else key: content[key] for key in content}
    (pixels,) = (part for part in batch["data"].given if isinstance(part, bytes | bytearray))
    if any(part is True or part == "F" for part in batch["data"].given):
        raise ValueError("its pixels are in column order, unlike CIFAR's")
    return np.frombuffer(pixels, np.uint8), batch["fine_labels"]
