"""The user's own code: `file.py:name`, `package.module:name`, or an object given to `run()`."""

import contextlib
import inspect
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from benchmarks.errors import InputError, unknown
from benchmarks.paths import Paths
from benchmarks.plugins.importing import import_location
from benchmarks.plugins.sources import source_digest


def is_plugin(name: str) -> bool:
    return ":" in name


def load_plugin(reference: str, paths: Paths) -> Callable[..., Any]:
    """The class or function that `reference` names."""
    if paths.objects and reference in paths.objects.digests:
        with blaming(f"cannot load {reference}"):
            return paths.objects.load(paths.suite_dir)[reference]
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
    name = reference.rpartition(":")[2]
    if paths.objects and reference in paths.objects.digests:
        return f"{name}@{paths.objects.digests[reference]}"
    return f"{name}@{source_digest(*plugin_modules(reference, paths))}"


def plugin_modules(reference: str, paths: Paths) -> tuple[ModuleType, ModuleType]:
    """The module that an import path names, and the one that defines its class or function."""
    module = _import(reference.rpartition(":")[0], paths)
    return module, inspect.getmodule(load_plugin(reference, paths)) or module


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


def _import(location: str, paths: Paths) -> ModuleType:
    with blaming(f"cannot import {location}"):
        return import_location(location, paths)
