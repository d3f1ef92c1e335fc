"""Tokens on disk, of which memory only ever holds the windows in use."""

import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.errors import InputError

_BLOCK = 1 << 20


class TokenFile(NamedTuple):
    path: str
    dtype: str
    length: int
    header: int = 0
    """The bytes before the first token."""

    def read(self, descriptor: int, start: int, count: int) -> NDArray[Any]:
        width = np.dtype(self.dtype).itemsize
        content = os.pread(descriptor, count * width, self.header + start * width)
        if len(content) < count * width:
            raise InputError(f"{self.path} has been cut short. Restore it, or delete it if cached")
        return np.frombuffer(content, self.dtype)


class Tokens:
    """Files of tokens, end to end.

    They are read and not mapped: every page that a process touches in a map counts as its memory,
    so a trial would grow to the size of the text.
    """

    def __init__(self, files: Sequence[TokenFile]) -> None:
        self._files = files
        self._starts = list(accumulate((file.length for file in files), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def windows(self, starts: Iterable[int], length: int) -> NDArray[np.int64]:
        """One row of `length` tokens from each start."""
        starts = list(starts)
        rows = np.empty((len(starts), length), np.int64)
        with ExitStack() as stack:
            opened = cache(lambda path: stack.enter_context(Path(path).open("rb", 0)).fileno())
            for row, start in zip(rows, starts, strict=True):
                done = 0
                while done < length:
                    index = bisect_right(self._starts, start + done) - 1
                    file, within = self._files[index], start + done - self._starts[index]
                    count = min(length - done, file.length - within)
                    row[done : done + count] = file.read(opened(file.path), within, count)
                    done += count
        return rows

    def blocks(self) -> Iterator[NDArray[np.int64]]:
        """All the tokens, in order."""
        for start in range(0, len(self), _BLOCK):
            yield self.windows([start], min(_BLOCK, len(self) - start))[0]
