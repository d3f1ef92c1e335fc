"""From text files to tokens, a block at a time, so that memory does not grow with the text."""

import io
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from benchmarks.errors import InputError

type Encoded = tuple[NDArray[Any], NDArray[Any]]
"""Tokens, and how many bytes of the text each stands for."""

_BLOCK_CHARACTERS = 1 << 18
_PIECE_CHARACTERS = 1 << 13
_PIECES_AT_ONCE = 32
# Tokenizers split there themselves, so pieces give the tokens that the whole text would.
_LAST_GAP = re.compile(r".*\S(?= \w)|.*\S\n(?=\S)", re.DOTALL)


def read_text(files: Iterable[Path]) -> Iterator[str]:
    """The files end to end, in blocks, with Unix line ends and no byte-order marks."""
    for file in files:
        try:
            with io.TextIOWrapper(pa.input_stream(file), "utf-8-sig") as text:
                while block := text.read(_BLOCK_CHARACTERS):
                    if "\0" in block:
                        raise UnicodeError("it has NUL characters, as UTF-16 and binary files do")
                    yield block
        except UnicodeError as error:
            cause = getattr(error, "reason", error)
            raise InputError(
                f"{file} is not UTF-8 text ({cause}). Save it as UTF-8, or move it away"
            ) from error
        except OSError as error:
            raise InputError(f"cannot read {file}: {error}") from error


class Tokenizer(ABC):
    vocabulary: int

    @abstractmethod
    def encode(self, blocks: Iterable[str]) -> Iterator[Encoded]: ...


class Bytes(Tokenizer):
    vocabulary = 256

    def encode(self, blocks: Iterable[str]) -> Iterator[Encoded]:
        for block in blocks:
            tokens = np.frombuffer(block.encode(), np.uint8)
            yield tokens, np.ones_like(tokens)


class Characters(Tokenizer):
    """Numbers the characters that a text has, in Unicode's order."""

    def __init__(self, blocks: Iterable[str]) -> None:
        seen = np.zeros(sys.maxunicode + 1, bool)
        for block in blocks:
            seen[_code_points(block)] = True
        self.vocabulary = int(seen.sum())
        self._numbers = seen.cumsum(dtype=np.int32) - 1

    def encode(self, blocks: Iterable[str]) -> Iterator[Encoded]:
        for points in map(_code_points, blocks):
            yield self._numbers[points], _utf8_sizes(points)


class Pretrained(Tokenizer):
    """A Hugging Face tokenizer, from its tokenizer.json or by its name on the hub."""

    def __init__(self, source: Path | str) -> None:
        import tokenizers

        kind = tokenizers.Tokenizer
        try:
            load = kind.from_file if isinstance(source, Path) else kind.from_pretrained
            self._library = load(str(source))
        except Exception as error:  # The library raises no narrower type.
            raise InputError(
                f"cannot load the tokenizer {source}: {str(error).partition('\n')[0]}. Give "
                "characters, bytes, a tokenizer.json file, or the name of a model that has one"
            ) from error
        self._library.no_truncation()
        self._library.no_padding()
        if isinstance(self._library.model, tokenizers.models.BPE):
            self._library.model.dropout = None
        self.vocabulary = max(self._library.get_vocab().values(), default=0) + 1

    def encode(self, blocks: Iterable[str]) -> Iterator[Encoded]:
        for pieces in batched(_pieces(blocks), _PIECES_AT_ONCE):  # noqa: B911
            encodings = self._library.encode_batch(pieces, add_special_tokens=False)
            for piece, encoding in zip(pieces, encodings, strict=True):
                if ids := encoding.ids:
                    ends = [end for _, end in encoding.offsets[:-1]] + [len(piece)]
                    before = np.concatenate([[0], _utf8_sizes(_code_points(piece)).cumsum()])
                    sizes = np.diff(before[np.maximum.accumulate(ends)], prepend=0)
                    yield np.array(ids), sizes

    def bytes_in(self, windows: NDArray[np.int64]) -> int:
        """Of the text that these tokens decode to."""
        return sum(len(text.encode()) for text in self._library.decode_batch(windows.tolist()))

    def save(self, path: Path) -> None:
        self._library.save(str(path))


def _pieces(blocks: Iterable[str]) -> Iterator[str]:
    rest = ""
    for block in blocks:
        text, start = rest + block, 0
        while (end := start + _PIECE_CHARACTERS) < len(text):
            gap = _LAST_GAP.match(text, start, end)
            yield text[start : (start := gap.end() if gap else end)]
        rest = text[start:]
    yield rest


def _code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


def _utf8_sizes(points: NDArray[np.uint32]) -> NDArray[Any]:
    return np.uint8(1) + (points > 0x7F) + (points > 0x7FF) + (points > 0xFFFF)
