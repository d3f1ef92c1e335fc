"""Ending a process without Python's teardown, which takes two seconds once torch is imported."""

import contextlib
import gc
import io
import sys
from typing import Any


def flush(*files: Any) -> None:
    """These files, and the standard streams."""
    for file in (sys.stdout, sys.stderr, *files):
        with contextlib.suppress(Exception):
            file.flush()


def flush_all() -> None:
    """What the teardown would have written, such as a log that a plug-in never closed."""
    flush(*(one for one in gc.get_objects() if issubclass(type(one), io.IOBase)))
