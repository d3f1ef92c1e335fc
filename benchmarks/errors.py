"""The error for input that the user can correct, and its wording."""

import difflib
from collections.abc import Iterable

_MOST_LISTED = 16


class InputError(ValueError):
    """A suite, plug-in or data set is at fault. The message names it, the cause and the way out."""


def unknown(noun: str, name: object, known: Iterable[str]) -> str:
    """Word the refusal of a name, with the nearest known one or else the choices."""
    choices = sorted(known)
    refusal = f"unknown {noun} {name!r}."
    if nearest := difflib.get_close_matches(str(name), choices, n=1):
        return f"{refusal} Did you mean {nearest[0]!r}?"
    more = ", ..." if len(choices) > _MOST_LISTED else ""
    return f"{refusal} Choose from: {', '.join(choices[:_MOST_LISTED])}{more}"
