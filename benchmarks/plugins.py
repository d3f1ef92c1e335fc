"""The user's own code, named as `file.py:name` or `package.module:name`."""

import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from benchmarks.errors import InputError, unknown
from benchmarks.places import Places


def is_plugin(name: str) -> bool:
    return ":" in name


def load_plugin(reference: str, places: Places) -> Callable[..., Any]:
    """The class or function that `reference` names."""
    location, _, name = reference.rpartition(":")
    module = _import(location, places)
    if not hasattr(module, name):
        raise InputError(f"{location}: {unknown('name', name, dir(module))}")
    plugin = getattr(module, name)
    if not callable(plugin):
        raise InputError(f"{reference} is a {type(plugin).__name__}, not a class or function")
    return plugin


def plugin_identity(reference: str, places: Places) -> str:
    """The plug-in's name and a digest of its source, without its path."""
    location, _, name = reference.rpartition(":")
    source = Path(_import(location, places).__file__ or "").read_bytes()
    return f"{name}@{hashlib.sha256(source).hexdigest()[:16]}"


def _import(location: str, places: Places) -> ModuleType:
    if not location.endswith(".py"):
        return importlib.import_module(location)
    path = places.resolve(location)
    name = f"plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
