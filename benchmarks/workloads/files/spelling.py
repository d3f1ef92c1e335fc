"""When two spellings are one name: of a column, a level or a class."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

_INVISIBLE = re.compile("[\0\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_LETTERS_OF_AN_ALPHABET = 10


def plain(name: str) -> str:
    """Without what the eye passes over: the kind and number of spaces, the width of letters."""
    return " ".join(unicodedata.normalize("NFKC", _INVISIBLE.sub("", name)).split())


def folded(name: str) -> str:
    """Also without letter case, a full stop, or the `.0` that floats give a whole number."""
    return re.sub(r"^([+-]?[0-9]+)\.0+$", r"\1", plain(name).casefold()).removesuffix(".") or name


def lookalikes(names: Iterable[str]) -> list[list[str]]:
    """The groups of distinct names that may well be one, such as Paris and paris.

    Many single letters in both cases are an alphabet, and not slips.
    """
    groups = defaultdict(list)
    for name in names:
        groups[folded(name)].append(name)
    alike = [group for group in groups.values() if len(group) > 1]
    words = [group for group in alike if max(map(len, group)) > 1]
    return words if len(alike) - len(words) >= _LETTERS_OF_AN_ALPHABET else alike
