"""One column of text, read as numbers or as levels."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from benchmarks.errors import InputError
from benchmarks.workloads.files.spelling import lookalikes, plain

Numbers = NDArray[np.float64]
Mask = NDArray[np.bool_]
Lookalikes = Literal["merge", "keep"]

MISSING_WORDS = sorted(
    {
        "".join(letters)
        for word in ("na", "n/a", "#n/a", "nan", "null")
        for letters in product(*zip(word, word.upper(), strict=True))
    }
)
_NUMBER = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"
_WITH_COMMA = re.compile(r"[-+0-9.]*,[-+0-9.,eE]+$")
_LARGEST = 1e30
_MOST_QUOTED = 40
_GLANCE = 100


@dataclass(frozen=True)
class TextColumn:
    name: str
    text: pa.Array
    quoted: Callable[[], Mask | bool] = lambda: False
    """Which of the cells that say NA or the like are marked as text, by quotes or by their type."""

    @cached_property
    def blank(self) -> Mask:
        """The cells that are empty, or hold a word for a missing value."""
        return np.asarray(pc.is_in(self.text, pa.array(["", *MISSING_WORDS])))

    @cached_property
    def missing(self) -> Mask:
        """The blank cells, but for a quoted word among other words, which is a level."""
        says_so = self.blank & ~self._empty
        if not says_so.any():
            return self.blank
        others = self.text.filter(~self.blank).unique()
        if pc.all(pc.match_substring_regex(others, r"^[-+.,0-9]+([eE][-+]?[0-9]+)?$")).as_py():
            return self.blank
        return self.blank & ~(says_so & self.quoted())

    @property
    def holds_words(self) -> bool:
        """Whether every value starts with a letter, as no spelling of a number or a date does."""
        if len(self.text) > _GLANCE and not TextColumn(self.name, self.text[:_GLANCE]).holds_words:
            return False
        distinct = TextColumn(self.name, self._coded.dictionary)
        starts = pc.match_substring_regex(distinct.text, r"^\pL")
        return bool((np.asarray(starts) | distinct.blank).all())

    def numbers(self, decimal: str | None = None, way_out: str = "Correct it") -> Numbers:
        """NaN where blank. Given the `decimal` mark, the other mark may group thousands."""
        text = self.text if decimal is None else _plain_numbers(self.text, decimal)
        # Most columns are whole and sound, and need no look at each cell's spelling.
        with suppress(pa.ArrowInvalid):
            if (np.abs(numbers := np.asarray(text.cast(pa.float64()))) <= _LARGEST).all():
                return numbers + 0.0
        is_number = pc.match_substring_regex(text, _NUMBER)
        bad = ~np.asarray(is_number)
        if bad.any():
            bad &= ~self.blank
        if decimal is None and bad.any() and _WITH_COMMA.match(self.text[first(bad)].as_py()):
            way_out = 'If it is one, give its decimal mark as `decimal: ","` or `decimal: "."`'
        self.refuse(bad, f"is not a number. {way_out}")
        numbers = np.asarray(pc.if_else(is_number, text, "nan").cast(pa.float64()))
        self.refuse(np.abs(numbers) > _LARGEST, f"is beyond {_LARGEST}. Rescale the column")
        return numbers + 0.0  # -0.0 and 0.0 must give one fingerprint.

    def levels(self, alike: Lookalikes | None, *, of_feature: bool) -> tuple[Numbers, list[str]]:
        """Each row's rank among the distinct values, and those values.

        Missing values rank first, as one level. A column of numbers is ranked by size. `alike`
        says what becomes of values that may be one, which are otherwise refused.
        """
        coded = self._coded
        if TextColumn(self.name, coded.dictionary).blank.any():
            self._refuse_a_doubtful_na(alike)
            coded = pc.if_else(self.missing, "", self.text).dictionary_encode()
        codes = np.asarray(coded.indices)
        names = [unicodedata.normalize("NFC", text) for text in coded.dictionary.to_pylist()]
        if alike != "keep":
            names = self._one_spelling_each(names, codes, merge=alike == "merge")
        levels = sorted(set(names))
        if all(re.match(_NUMBER, level) for level in levels if level):
            levels.sort(key=lambda level: float(level or "-inf"))
        # Alone, a level such as NA ranks as missing values do, so that quoting it changes nothing.
        if of_feature and len(blanks := set(levels) & {"", *MISSING_WORDS}) == 1:
            levels.sort(key=lambda level: level not in blanks)
        ranks = {level: float(rank) for rank, level in enumerate(levels)}
        return np.array([ranks[name] for name in names])[codes], levels

    def refuse(self, bad: Mask, cause: str) -> None:
        """Raise for the first of the `bad` rows, if there is one."""
        if (row := first(bad)) is not None:
            value = self.text[row].as_py()[:_MOST_QUOTED]
            count = f" (the first of {bad.sum():,})" if bad.sum() > 1 else ""
            raise InputError(f"column {self.name!r}, data row {row + 1}{count}: {value!r} {cause}")

    @cached_property
    def _coded(self) -> pa.DictionaryArray:
        return self.text.dictionary_encode()

    @cached_property
    def _empty(self) -> Mask:
        return np.asarray(pc.equal(self.text, ""))

    def _refuse_a_doubtful_na(self, alike: Lookalikes | None) -> None:
        """Beside empty cells and codes such as EU or FR, NA may be North America or Namibia."""
        codes = pc.match_substring_regex(self._coded.dictionary, "^[A-Z]{2}$")
        if alike is None and self._empty.any() and pc.sum(codes).as_py() > 1:
            self.refuse(
                np.asarray(pc.equal(self.text, "NA")) & self.missing,
                "may be a code, or missing like the empty cells. Set `na: level` if it is a "
                "code, or `lookalikes: merge` if it is missing",
            )

    def _one_spelling_each(
        self, names: list[str], codes: NDArray[Any], *, merge: bool
    ) -> list[str]:
        plainly = {name: plain(name) for name in names}
        spellings = Counter(plainly.values())
        names = [plainly[name] if spellings[plainly[name]] > 1 else name for name in names]
        rows: Counter[str] = Counter()
        for name, count in zip(names, np.bincount(codes).tolist(), strict=True):
            rows[name] += count
        usual: dict[str, str] = {}
        for group in lookalikes(rows):
            commonest, other, *_ = sorted(group, key=lambda name: (-rows[name], name))
            if not merge:
                self.refuse(
                    np.array([name == other for name in names])[codes],
                    f"may be the same as {commonest!r}. Spell them alike, or set "
                    "`lookalikes: merge` if they are one and `lookalikes: keep` if they are two",
                )
            usual |= dict.fromkeys(group, commonest)
        return [usual.get(name, name) for name in names]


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
