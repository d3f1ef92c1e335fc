"""Progress goes to stderr and results to stdout. Neither reads users' text as markup."""

import contextlib
import functools
import sys
from collections.abc import Iterator

from rich.console import Console, RenderableType

from analysis.errors import StudyError
from analysis.store import TrialKey

_WIDTH = 100


@functools.cache
def stderr() -> Console:
    return Console(stderr=True, markup=False, highlight=False, emoji=False)


def say(message: str) -> None:
    stderr().print(message, soft_wrap=True)


def show(result: RenderableType) -> None:
    """A plain string is never wrapped, so that a command in it can be copied."""
    width = None if sys.stdout.isatty() else _WIDTH
    console = Console(width=width, markup=False, highlight=False, emoji=False)
    console.print(result, soft_wrap=isinstance(result, str))


def label(key: TrialKey) -> str:
    return f"{key.task} / {key.mode} / {key.seed}"


def reached(evaluations: int, steps: int | None, eval_every: int | None) -> str:
    """How far a trial is after so many evaluations, in the unit of its task's budget."""
    if steps and eval_every:
        return f"step {min(evaluations * eval_every, steps)}"
    return f"epoch {evaluations}"


@contextlib.contextmanager
def as_warning(consequence: str) -> Iterator[None]:
    """For what follows an answer, which stands even where the store is read-only."""
    try:
        yield
    except StudyError as error:
        say(f"Warning: {consequence}: {error}")
