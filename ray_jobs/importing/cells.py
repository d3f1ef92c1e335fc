"""A source's columns of text, read as names, seeds, times and scores."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa

from analysis.errors import StudyError
from analysis.importing.table import CLOCKS
from benchmarks.workloads.files.spelling import lookalikes, plain

_MISSING = ["", "na", "n/a", "#n/a", "null", "none", "-"]
_NOT_FINITE = r"[+-]?(nan|inf|infinity)|#(num!|div/0!)"
_NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?"
_GROUPED = r"[+-]?[1-9][0-9]{{0,2}}([{} ][0-9]{{3}})+([{}][0-9]*)?"
_WHOLE = re.compile(r"([+-]?[0-9]+)([.,]0*)?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_LATEST = 1e15
_LONGEST_NAME = 200


@dataclass(frozen=True)
class Cells:
    """`text` has no nulls, and its index numbers the source's rows."""

    text: pd.DataFrame
    where: Callable[[int], str]
    decimal: str | None = None

    def keys(self, roles: Mapping[str, Sequence[str]], task: str | None) -> pd.DataFrame:
        """`roles` gives the columns of each role that the source has."""
        keys = {
            "task": task or self._names(roles["task"]),
            "mode": self._names(roles["mode"]),
            "seed": self._seeds(*roles["seed"]),
        }
        clocks = {role: self._times(role, *roles[role]) for role in CLOCKS if role in roles}
        return pd.DataFrame(keys | clocks)

    def numbers(self, column: str) -> pd.Series:
        """NaN for an empty cell, and infinity for a number that is not finite."""
        text = self.text[column].str.lower().str.replace("\N{MINUS SIGN}", "-")
        is_missing, is_lost = text.isin(_MISSING), text.str.fullmatch(_NOT_FINITE)
        is_given, is_percent = ~is_missing & ~is_lost, text.str.endswith("%")
        if is_percent.any():
            self._refuse(column, is_given & ~is_percent, "lacks the % that others have. Add it")
            text = text.str.removesuffix("%").str.strip()
        text = self._with_decimal_points(column, text)
        self._refuse(column, is_given & ~text.str.fullmatch(_NUMBER), "is not a number. Correct it")
        text = text.where(is_given, "nan")
        values = pd.Series(np.asarray(pa.array(text).cast(pa.float64())), text.index)
        values = values.mask(is_lost | np.isinf(values), np.inf)
        return values / 100 if is_percent.any() else values

    def _with_decimal_points(self, column: str, text: pd.Series) -> pd.Series:
        decimal, has_comma = self.decimal, text.str.contains(",", regex=False)
        if decimal is None:
            may_be_grouped = text.str.fullmatch(_GROUPED.format(",", "."))
            decimal = "," if (has_comma & ~may_be_grouped).any() else "."
            if decimal == "." and not text.str.contains(".", regex=False).any():
                self._refuse(column, has_comma, "reads in two ways. Add --decimal . or --decimal ,")
        group = "," if decimal == "." else "."
        is_grouped = text.str.fullmatch(_GROUPED.format(group, decimal))
        text = text.mask(is_grouped, text.str.replace(f"[{group} ]", "", regex=True))
        # A group mark that is left is out of place, and must not pass for a decimal point.
        self._refuse(
            column,
            text.str.contains(group, regex=False),
            f"is not a number with the decimal mark {decimal!r}. Write all of the column one way",
        )
        return text.str.replace(decimal, ".")

    def _times(self, role: str, column: str) -> pd.Series:
        times = self.numbers(column)
        self._refuse(column, (times < 0) | (times > _LATEST), f"is no {role}. Count from 0 or 1")
        if role == "step":
            self._refuse(column, times % 1 > 0, "is no whole number of steps. Correct it")
        return times

    def _names(self, columns: Sequence[str]) -> pd.Series:
        """Further columns qualify the first, as in `adam lr=0.1`, where they are not empty."""
        first, *others = columns
        parts = [self._labels(first)]
        self._refuse(first, parts[0] == "", "is empty. Give every row its own name")
        for column in others:
            labels = self._labels(column)
            parts.append((f" {column}=" + labels).where(labels != "", ""))
        return reduce(pd.Series.add, parts)

    def _labels(self, column: str) -> pd.Series:
        text = self.text[column]
        # Spellings that look the same are one name, written as it first appears.
        first: dict[str, str] = {"": ""}
        labels = text.map(
            {name: first.setdefault(plain(name), " ".join(name.split())) for name in text.unique()}
        )
        counts = labels.value_counts()
        odd = [name for name in counts.index if len(name) > _LONGEST_NAME or _CONTROL.search(name)]
        self._refuse(
            column, labels.isin(odd), f"is no name: up to {_LONGEST_NAME} visible characters"
        )
        for commonest, other, *_ in lookalikes(counts.index):
            cause = f"may be the same as {commonest!r}. Spell them alike, or further apart"
            self._refuse(column, labels == other, cause)
        return labels

    def _seeds(self, column: str) -> pd.Series:
        """Labels that are no seeds of the store's, such as run ids, are numbered in order."""
        text = self.text[column]
        self._refuse(column, text.str.lower().isin([*_MISSING, "nan"]), "is no seed. Fill it in")
        labels = sorted(text.unique())
        whole = {label: int(match[1]) for label in labels if (match := _WHOLE.fullmatch(label))}
        if len(whole) == len(labels) and all(abs(seed) < 2**63 for seed in whole.values()):
            return text.map(whole)
        if len(labels) > len(whole) >= len(labels) / 2:
            cause = "is no whole number, as the other seeds are. Correct or remove the row"
            self._refuse(column, ~text.isin(list(whole)), cause)
        return text.map({label: number for number, label in enumerate(labels)})

    def _refuse(self, column: str, bad: pd.Series, cause: str) -> None:
        if bad.any():
            row, others = bad.idxmax(), f" (the first of {bad.sum():,})" * int(bad.sum() > 1)
            value = self.text.loc[row, column][:40]
            raise StudyError(f"{self.where(row)}{others}, column {column!r}: {value!r} {cause}.")
