"""One column of text, read as numbers or as levels."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from benchmarks.errors import InputError

Numbers = NDArray[np.float64]

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null")
_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_WITH_COMMA = re.compile(r"[-+0-9.]*,[-+0-9.,eE]+$")
_LARGEST = 1e30
_MOST_QUOTED = 40
_GLANCE = 100


@dataclass(frozen=True)
class Column:
    name: str
    text: pa.Array

    @cached_property
    def missing(self) -> NDArray[np.bool_]:
        return np.asarray(pc.is_in(pc.utf8_lower(self.text), pa.array(_MISSING)))

    @property
    def holds_words(self) -> bool:
        """Whether every value starts with a letter, as no spelling of a number or a date does."""
        if len(self.text) > _GLANCE and not Column(self.name, self.text[:_GLANCE]).holds_words:
            return False
        distinct = Column(self.name, self.text.unique())
        starts = pc.match_substring_regex(distinct.text, r"^\pL")
        return bool((np.asarray(starts) | distinct.missing).all())

    def numbers(self, decimal: str | None = None, way_out: str = "Mend it") -> Numbers:
        """NaN where missing. Given the `decimal` mark, the other mark may group thousands."""
        text = self.text if decimal is None else _plain_numbers(self.text, decimal)
        is_number = pc.match_substring_regex(text, _NUMBER)
        bad = ~np.asarray(is_number)
        if bad.any():
            bad &= ~self.missing
        if decimal is None and bad.any() and _WITH_COMMA.match(self.text[first(bad)].as_py()):
            way_out = 'If it is one, give its decimal mark as `decimal: ","` or `decimal: "."`'
        self.refuse(bad, f"is not a number. {way_out}")
        numbers = np.asarray(pc.if_else(is_number, text, "nan").cast(pa.float64()))
        self.refuse(np.abs(numbers) > _LARGEST, f"is beyond {_LARGEST}. Rescale the column")
        return numbers + 0.0  # -0.0 and 0.0 must give one fingerprint.

    def levels(self) -> tuple[Numbers, list[str]]:
        """Each row's rank among the distinct values, and those values.

        Missing values rank first, as one level. A column of numbers is ranked by size.
        """
        coded = pc.if_else(self.missing, "", self.text).dictionary_encode()
        spellings = [unicodedata.normalize("NFC", text) for text in coded.dictionary.to_pylist()]
        levels = sorted(set(spellings))
        if all(re.match(_NUMBER, level) for level in levels if level):
            levels.sort(key=lambda level: float(level or "-inf"))
        ranks = {level: float(rank) for rank, level in enumerate(levels)}
        return np.array([ranks[text] for text in spellings])[np.asarray(coded.indices)], levels

    def refuse(self, bad: NDArray[np.bool_], cause: str) -> None:
        """Raise for the first of the `bad` rows, if there is one."""
        if (row := first(bad)) is not None:
            value = self.text[row].as_py()[:_MOST_QUOTED]
            count = f" (the first of {bad.sum():,})" if bad.sum() > 1 else ""
            raise InputError(f"column {self.name!r}, data row {row + 1}{count}: {value!r} {cause}")


def first(mask: Any) -> int | None:
    """The index of the first true value of a NumPy or Arrow array."""
    index = pc.index(pa.array(mask), True).as_py()
    return None if index < 0 else index


def _plain_numbers(text: pa.Array, decimal: str) -> pa.Array:
    group = "," if decimal == "." else "."
    grouped = rf"^[+-]?[1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+([{decimal}][0-9]*)?$"
    text = pc.if_else(
        pc.match_substring_regex(text, grouped), pc.replace_substring(text, group, ""), text
    )
    # A group mark that is left is out of place, and must not pass for a decimal point.
    return pc.replace_substring(pc.replace_substring(text, group, "?"), decimal, ".")
