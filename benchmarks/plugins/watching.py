"""Seeing which files the user's code opens and which modules it imports, through audit events."""

import functools
import importlib
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any, ClassVar

from benchmarks.plugins.contents import Stamp, stamp
from benchmarks.plugins.packages import PRODUCT_LIBRARIES
from benchmarks.plugins.sources import PRODUCT_PACKAGES, is_installed

_READ_SOURCE = {"linecache", "tokenize", "importlib._bootstrap_external", "importlib.metadata"}
"""They open and list files for a traceback or an import, which has its own events."""
_WRITING = os.O_CREAT | os.O_TRUNC | os.O_WRONLY | os.O_APPEND
_FREE_TOOL_IDS = (4, 3)


class Watch:
    """What plug-ins do from now on. A process has one watch at a time, and a new one ends the last.

    An event is a plug-in's if its code is on the stack, above the product's own.
    """

    _current: ClassVar[Watch | None] = None

    def __init__(self, libraries: set[str], *, opaque_data: bool) -> None:
        """`libraries` are the installed packages that are plug-ins themselves.

        With `opaque_data` the trainer calls data sets that the user built from library classes,
        so what a library reads for the trainer counts too.
        """
        self._libraries, self._opaque_data = libraries, opaque_data
        self.started = time.time_ns()
        self.read: dict[str, Stamp | None] = {}
        """Each file as it was when first opened."""
        self.listed: set[str] = set()
        self.written: set[str] = set()
        self.executed: set[str] = set()
        self.imports: set[str] = set()
        self.imports_of_libraries: set[str] = set()
        _install_hooks()
        Watch._current = self

    @classmethod
    def seen(cls) -> Watch | None:
        """For a forked process to send to its parent."""
        return cls._current

    @classmethod
    def add(cls, other: Watch | None) -> None:
        """Count what a forked process has seen."""
        if other and (watch := cls._current):
            watch.read = other.read | watch.read
            for name in ("listed", "written", "executed", "imports", "imports_of_libraries"):
                getattr(watch, name).update(getattr(other, name))

    def _on_open(self, caller: FrameType, path: Any, mode: Any = None, flags: int = 0) -> None:
        if (file := _absolute(path)) is None:
            return
        if flags & _WRITING:
            self.written.add(file)
        elif file not in self.read and self._is_plugins(caller):
            self.read[file] = stamp(file)

    def _on_listing(self, caller: FrameType, path: Any) -> None:
        if (folder := _absolute(path)) and self._is_plugins(caller):
            self.listed.add(folder)

    def _on_rename(self, caller: FrameType, source: Any, target: Any, *folders: Any) -> None:
        self._on_open(caller, target, flags=os.O_CREAT)

    def _on_exec(self, caller: FrameType, code: Any) -> None:
        if isinstance(code, CodeType) and code.co_name == "<module>":
            self._on_code(code.co_filename, caller)

    def _on_import(self, caller: FrameType, name: str, binary: Any = None, *search: Any) -> None:
        importers = list(_callers(caller))
        if importers and _package(importers[0]) not in PRODUCT_LIBRARIES:
            if self._is_users(importers[0]):
                self.imports.add(name.partition(".")[0])
            elif any(map(self._is_users, importers)):
                self.imports_of_libraries.add(name.partition(".")[0])
        if binary:
            self._on_code(binary, caller)

    def _on_code(self, path: str, caller: FrameType) -> None:
        if path.startswith("<") or is_installed(path) or (file := _absolute(path)) is None:
            return
        if any(map(self._is_users, _callers(caller))) and (found := stamp(file)):
            self.executed.add(file)
            self.read.setdefault(file, found)

    def _is_plugins(self, caller: FrameType) -> bool:
        if caller.f_globals.get("__name__") in _READ_SOURCE:
            return False
        callers = list(_callers(caller))
        if any(map(self._is_users, callers)):
            return True
        if not (self._opaque_data and callers):
            return False
        ours = next(_callers(callers[-1].f_back, through_product=True), None)
        module = ours.f_globals.get("__name__", "") if ours else ""
        return module.startswith("benchmarks.") and not module.startswith(f"{__package__}.")

    def _is_users(self, frame: FrameType) -> bool:
        file = frame.f_code.co_filename
        return _package(frame) in self._libraries or not _is_library(file, _package(frame))


_HANDLERS: dict[str, Any] = {
    "open": Watch._on_open,
    "ctypes.dlopen": Watch._on_open,
    "os.listdir": Watch._on_listing,
    "os.scandir": Watch._on_listing,
    "os.rename": Watch._on_rename,
    "exec": Watch._on_exec,
    "import": Watch._on_import,
}


@functools.cache
def _install_hooks() -> None:
    """Once, since an audit hook cannot be removed."""

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _HANDLERS and Watch._current and (caller := sys._getframe().f_back):
            _HANDLERS[event](Watch._current, caller, *arguments)

    def on_return(code: CodeType, offset: int, module: object) -> None:
        if Watch._current and isinstance(module, ModuleType):
            Watch._current._on_import(sys._getframe(1), module.__name__)

    sys.addaudithook(on_event)
    # `import_module` raises no audit event.
    monitoring, event = sys.monitoring, sys.monitoring.events.PY_RETURN
    tool = next(tool for tool in _FREE_TOOL_IDS if monitoring.get_tool(tool) is None)
    monitoring.use_tool_id(tool, "roulette-bench")
    monitoring.register_callback(tool, event, on_return)
    monitoring.set_local_events(tool, importlib.import_module.__code__, event)


def _callers(frame: FrameType | None, *, through_product: bool = False) -> Iterator[FrameType]:
    """From the innermost frame out to the product's, without the standard library's."""
    while frame and (through_product or _package(frame) not in PRODUCT_PACKAGES):
        if _package(frame) not in sys.stdlib_module_names:
            yield frame
        frame = frame.f_back


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


@functools.cache
def _is_library(file: str, package: str) -> bool:
    if not file.startswith("<"):
        return is_installed(file)
    # Generated code, or a prompt's.
    return is_installed(getattr(sys.modules.get(package), "__file__", None) or "")


def _absolute(path: Any) -> str | None:
    """None for a file descriptor."""
    if not isinstance(path, str | bytes | Path):
        return None
    try:
        return os.path.abspath(os.fsdecode(path))  # noqa: PTH100
    except OSError:
        return None
