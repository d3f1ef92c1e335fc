"""A trial's pulse, by which its worker tells that it has hung."""

import contextlib
import itertools
import sys
from collections.abc import Iterator
from typing import Any

import torch._dynamo

from ray_jobs.worker import serving

_beats: Iterator[int] = itertools.count(1)


def beat() -> None:
    """Call at each step. It costs one write to memory."""
    if serving.pulse[0]:
        _resume()


@contextlib.contextmanager
def watched() -> Iterator[None]:
    """Only time in this block can be a stall, and not while it compiles or is being debugged."""
    compiler = torch._dynamo.callback_handler
    compiler.register_start_callback(_pause)
    compiler.register_end_callback(_resume)
    _resume()
    try:
        yield
    finally:
        _pause()
        # torch.compiler.reset() may have dropped them.
        with contextlib.suppress(ValueError):
            compiler.remove_start_callback(_pause)
            compiler.remove_end_callback(_resume)


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """For work inside a watched block that is no stall, however long it takes."""
    _pause()
    yield
    _resume()


def install() -> None:
    """From now on an import is progress, and after a `breakpoint()` nothing is a stall.

    An audit hook, unlike a wrapper around `breakpoint`, leaves pdb in the user's own frame.
    """

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        global _beats
        if event == "import":
            beat()
        elif event in ("builtins.breakpoint", "pdb.Pdb"):
            _beats = itertools.repeat(0)
            _pause()

    sys.addaudithook(on_event)


def _resume(*_: Any) -> None:
    serving.pulse[0] = next(_beats)


def _pause(*_: Any) -> None:
    serving.pulse[0] = 0
