"""Where two sets of stored settings differ."""

import functools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

ABSENT = "none"
_PLUGIN = re.compile(r'"(.+)@[0-9a-f]+"')


@dataclass(frozen=True)
class Change:
    what: str
    before: str
    after: str

    def __str__(self) -> str:
        return f"{self.what} from {self.before} to {self.after}"

    @property
    def is_source(self) -> bool:
        """Whether the same plug-in has other source."""
        before, after = _PLUGIN.fullmatch(self.before), _PLUGIN.fullmatch(self.after)
        return bool(before and after and before[1] == after[1])


def compare(before: Any, after: Any, place: str = "") -> Iterator[Change]:
    """A missing key equals a null, so a release can add a setting that is off by default."""
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    if isinstance(before, dict) and isinstance(after, dict):
        joint = "" if not place else " " if place.endswith(":") else "."
        for key in before | after:
            yield from compare(before.get(key), after.get(key), f"{place}{joint}{key}")
    elif before != after:
        yield Change(
            place, *(ABSENT if one is None else json.dumps(one) for one in (before, after))
        )


@functools.lru_cache(maxsize=4096)
def without_nulls(settings: str) -> str:
    """One text for all JSON in which `compare` finds no change, to look settings up by."""
    plain = json.loads(
        settings,
        parse_int=float,
        object_hook=lambda block: {key: one for key, one in block.items() if one is not None},
    )
    return json.dumps(plain, sort_keys=True)
