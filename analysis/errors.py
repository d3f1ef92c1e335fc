"""The error for a store or a request that the user can mend."""

from collections.abc import Iterable
from difflib import get_close_matches


class StudyError(ValueError):
    """A study is missing, damaged or asked for wrongly. The message says which, and what to do."""


class ClusterError(RuntimeError):
    """The cluster broke: a node was lost, or never came. The command exits with code 4."""


def suggestion(name: str, names: Iterable[str], otherwise: str) -> str:
    nearest = get_close_matches(name, names, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else otherwise
