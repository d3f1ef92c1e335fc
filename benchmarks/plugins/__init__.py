"""The user's own code, named as `file.py:name` or `package.module:name`."""

import contextlib
import hashlib
import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from benchmarks.errors import InputError, unknown
from benchmarks.paths import Paths
from benchmarks.plugins.sources import source_digest


def is_plugin(name: str) -> bool:
    return ":" in name


def load_plugin(reference: str, paths: Paths) -> Callable[..., Any]:
    """The class or function that `reference` names."""
    location, _, name = reference.rpartition(":")
    module = _import(location, paths)
    if not hasattr(module, name):
        public = [known for known in dir(module) if not known.startswith("_")]
        raise InputError(f"{location}: {unknown('name', name, public)}")
    plugin = getattr(module, name)
    if not callable(plugin):
        raise InputError(f"{reference} is a {type(plugin).__name__}, not a class or function")
    return plugin


def plugin_identity(reference: str, paths: Paths) -> str:
    """The plug-in's name and a digest of its source, without its path."""
    location, _, name = reference.rpartition(":")
    module = _import(location, paths)
    definer = inspect.getmodule(load_plugin(reference, paths)) or module
    return f"{name}@{source_digest(module, definer)}"


@contextlib.contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """Turn whatever the user's code raises into an InputError that names it and the line."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{culprit}: {error}") from error
    except (Exception, SystemExit) as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        ours = frame.filename.startswith(("<", str(Path(__file__).parents[1])))
        where = "" if ours else f" ({Path(frame.filename).name}, line {frame.lineno})"
        raise InputError(f"{culprit}: {type(error).__name__}: {error}{where}") from error


class _FreshLoader(SourceFileLoader):
    """Skips the bytecode cache, which misses an edit of equal length within one second."""

    def get_code(self, fullname: str) -> Any:
        return self.source_to_code(self.get_data(self.path), self.path)


def _import(location: str, paths: Paths) -> ModuleType:
    with blaming(f"cannot import {location}"):
        if not location.endswith(".py"):
            _make_importable(paths.suite_dir)
            return importlib.import_module(location)
        path = paths.resolve(location)
        if not path.is_file():
            raise InputError(f"there is no file {path}. Paths start from the suite's folder.")
        name = f"plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
        return sys.modules.get(name) or _execute(name, path)


def _execute(name: str, path: Path) -> ModuleType:
    _make_importable(path.parent)
    loader = _FreshLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _make_importable(folder: Path) -> None:
    # Last, so that a neighbour named like a library cannot replace it.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
