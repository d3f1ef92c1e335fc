"""Classes and functions in place of import paths, carried by value to wherever a trial runs."""

import contextlib
import functools
import io
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, Self

import cloudpickle

from benchmarks.errors import InputError
from benchmarks.plugins.importing import make_importable, own_modules
from benchmarks.plugins.object_digest import CACHED_FUNCTION, ObjectDigest, is_users

MOST_BYTES = 1 << 30


@dataclass(frozen=True)
class Objects:
    """Copies, as the objects were when `run()` was called. Each mapping is by reference."""

    payload: bytes = field(compare=False, repr=False)
    digests: dict[str, str] = field(compare=False)
    imports: dict[str, set[str]] = field(compare=False, repr=False)
    """The packages that each one uses."""
    texts: dict[str, set[str]] = field(compare=False, repr=False)
    """The text in each one that may be a file's path."""
    module: str = field(default_factory=lambda: f"plugin_{uuid.uuid4().hex[:12]}")
    """Where the copies live, once they are loaded."""

    @classmethod
    def of(cls, objects: Mapping[str, Callable[..., Any]]) -> Self:
        """All are pickled together, so that a class that two of them use stays one class."""
        try:
            payload = _pickled(dict(objects))
        except Exception as error:
            raise InputError(_unpicklable(objects, error)) from error
        if len(payload) > MOST_BYTES:
            raise InputError(
                f"the classes and functions hold {len(payload) / 2**30:.1f} GiB in their globals "
                "and closures, and at most 1 GiB is sent to workers. Load the data inside the "
                "function that builds the workload."
            )
        found = {reference: ObjectDigest(one) for reference, one in objects.items()}
        return cls(
            payload,
            {reference: one.hex for reference, one in found.items()},
            {reference: one.imports for reference, one in found.items()},
            {reference: one.texts for reference, one in found.items()},
        )

    def load(self, suite_dir: Path) -> dict[str, Callable[..., Any]]:
        """This process's copies. Training never touches the caller's own objects."""
        if self.module not in sys.modules:
            make_importable(suite_dir)
            objects, classes = _unpickled(self.payload)
            module = ModuleType(self.module)
            vars(module)["<objects>"] = objects
            # A batch comes back from a DataLoader's worker by plain pickle, which needs its class
            # under an importable name.
            for copy in classes:
                name = copy.__name__
                while name in vars(module):
                    name += "_"
                copy.__module__, copy.__qualname__, vars(module)[name] = self.module, name, copy
            sys.modules[self.module] = module
        return vars(sys.modules[self.module])["<objects>"]

    def unload(self) -> None:
        sys.modules.pop(self.module, None)


class _CopyingPickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.classes: list[type] = []

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CACHED_FUNCTION) and is_users(value.__wrapped__):
            return _cached, (value.__wrapped__, value.cache_parameters())
        reduced = super().reducer_override(value)
        if isinstance(value, type) and isinstance(reduced, tuple) and len(reduced) > 2:
            # With the id that cloudpickle gives a class, loading it in this process would return
            # the caller's class, and replace its methods with ones that see frozen globals.
            self.classes.append(value)
            make, (*arguments, _, extra), *state = reduced
            return (make, (*arguments, None, extra), *state)
        return reduced


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Callable[..., Any]:
    return functools.lru_cache(**parameters)(function)


def _pickled(value: Any) -> bytes:
    file = io.BytesIO()
    pickler = _CopyingPickler(file)
    with _own_modules_by_value():
        pickler.dump(value)
        pickler.dump(pickler.classes.copy())
    return file.getvalue()


def _unpickled(payload: bytes) -> tuple[Any, list[type]]:
    unpickler = pickle.Unpickler(io.BytesIO(payload))
    return unpickler.load(), unpickler.load()


@contextlib.contextmanager
def _own_modules_by_value() -> Iterator[None]:
    """Another node may lack them, and their files may no longer be what was imported."""
    registered = cloudpickle.list_registry_pickle_by_value()
    modules = [
        module
        for name, module in own_modules().items()
        if name not in registered and name == module.__name__
    ]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _unpicklable(objects: Mapping[str, Any], error: Exception) -> str:
    culprit = "a class or function"
    for reference, one in objects.items():
        try:
            _pickled(one)
        except Exception:
            culprit = reference.rpartition(":")[2]
            break
    return (
        f"{culprit} cannot be sent to a worker: {error}. Its globals and closure travel with it, "
        "so make such an object inside the function, or give an import path such as file.py:name."
    )
