"""A digest of a class or function in memory that is the same in every process.

A pickle would not do: it holds file names, line numbers, random ids and sets in hash order.
"""

import dis
import functools
import hashlib
import inspect
import pickle
import sys
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar

import cloudpickle
import torch

from benchmarks.plugins.sources import PRODUCT_FOLDERS, is_installed, is_own

CACHED_FUNCTION: Any = type(functools.cache(len))
_SIGNATURE_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_BOOKKEEPING = {
    *("__annotate_func__", "__annotations__", "__annotations_cache__", "__builtins__"),
    *("__cached__", "__dict__", "__doc__", "__file__", "__firstlineno__", "__loader__"),
    *("__module__", "__package__", "__path__", "__slotnames__", "__spec__"),
    *("__warningregistry__", "__weakref__", "_abc_impl"),
}
"""What Python keeps in a class or module for itself, and fills in as the program runs."""
_LONGEST_PATH = 1024


def is_users(value: Any) -> bool:
    """Whether a function or class is defined by the user, and not by a library."""
    if isinstance(value, FunctionType) and not value.__code__.co_filename.startswith("<"):
        file = value.__code__.co_filename
        return not (is_installed(file) or file.startswith(PRODUCT_FOLDERS))
    name = getattr(value, "__module__", None)
    return name == "__main__" or name not in sys.modules or is_own(sys.modules[name])


class ObjectDigest:
    """Covers the user's code, with its defaults, closures and the globals that it names, however
    indirectly. A library's class or function counts by its name."""

    def __init__(self, value: Any) -> None:
        self.imports: set[str] = set()
        """The top-level packages that it uses."""
        self.texts: set[str] = set()
        """The strings in it that may be a file's path."""
        self._seen: dict[int, tuple[bytes, Any]] = {}
        self._depth = 0
        self.hex = self._of(value).hex()[:16]

    def _of(self, value: Any) -> bytes:
        if value is None or type(value) in (bool, int, float, complex, str):
            if type(value) is str and "." in value[-12:] and len(value) < _LONGEST_PATH:
                self.texts.add(value)
            return hashlib.sha256(repr(value).encode()).digest()
        if isinstance(value, bytes | bytearray | pickle.PickleBuffer):
            return hashlib.sha256(
                value.raw() if isinstance(value, pickle.PickleBuffer) else value
            ).digest()
        if id(value) not in self._seen:
            # A cycle is closed by how deep it began. The value is kept, so that its id stays taken.
            self._seen[id(value)] = b"cycle %d" % self._depth, value
            self._depth += 1
            content = hashlib.sha256()
            for part in self._parts(value):
                content.update(self._of(part))
            self._depth -= 1
            self._seen[id(value)] = content.digest(), value
        return self._seen[id(value)][0]

    def _parts(self, value: Any) -> Iterator[Any]:
        yield (kind := type(value)).__name__
        if kind in (list, tuple):
            yield from value
        elif kind is dict:
            for pair in value.items():
                yield from pair
        elif kind in (set, frozenset):
            yield from sorted(map(self._of, sorted(value, key=_order)))
        elif isinstance(value, torch.Tensor):
            yield from _tensor_parts(value)
        elif isinstance(value, CodeType):
            yield from self._code_parts(value)
        elif isinstance(value, FunctionType):
            yield from self._function_parts(value)
        elif isinstance(value, type) and is_users(value):
            yield from (value.__name__, kind, value.__bases__, _attributes(value))
        elif isinstance(value, ModuleType) and is_own(value):
            yield _attributes(value)
        elif isinstance(value, ModuleType):
            self.imports.add(value.__name__.partition(".")[0])
            yield value.__name__
        elif isinstance(value, type | TypeVar):
            yield self._library_name(value)
        elif isinstance(value, CACHED_FUNCTION):
            yield value.__wrapped__
        else:
            yield from self._reduced_parts(value)

    def _function_parts(self, function: FunctionType) -> Iterator[Any]:
        code = function.__code__
        if is_users(function):
            names = sorted(set(_global_names(code)) & function.__globals__.keys() - _BOOKKEEPING)
            yield from (code, {name: function.__globals__[name] for name in names})
        else:
            yield self._library_name(function)
            # Of a library's functions only one made for the user, as by a decorator, holds state.
            if "<locals>" not in function.__qualname__ and not is_users(inspect.unwrap(function)):
                return
        yield from (function.__defaults__, function.__kwdefaults__, vars(function))
        for cell in function.__closure__ or ():
            try:
                yield cell.cell_contents
            except ValueError:
                yield "an empty cell"

    def _code_parts(self, code: CodeType) -> Iterator[Any]:
        """Its instructions, so that comments, docstrings and its place in the file do not count."""
        yield code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_varnames
        yield code.co_flags & _SIGNATURE_FLAGS, code.co_exceptiontable
        steps = list(dis.get_instructions(code))
        for step, following in pairwise([*steps, steps[-1]]):
            if step.opname == "IMPORT_NAME" and step.argval:
                self.imports.add(step.argval.partition(".")[0])
            if following.opname != "STORE_NAME" or following.argval not in _BOOKKEEPING:
                yield from (step.opname, step.argval)

    def _reduced_parts(self, value: Any) -> Iterator[Any]:
        reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        if isinstance(reduced, str):
            yield self._library_name(value, reduced)
        else:
            yield from (list(part) if isinstance(part, Iterator) else part for part in reduced)

    def _library_name(self, value: Any, name: str = "") -> str:
        package = str(getattr(value, "__module__", None) or "builtins").partition(".")[0]
        if package == "__main__" or is_own(sys.modules.get(package)):
            return name or value.__name__
        self.imports.add(package)
        return f"{value.__module__ if not name else package}:{name or _qualified(value)}"


def _qualified(value: Any) -> str:
    return getattr(value, "__qualname__", value.__name__)


def _order(member: Any) -> str:
    """The order in which a set is visited must not follow its hashes."""
    return getattr(member, "__qualname__", None) or repr(member)


def _attributes(owner: type | ModuleType) -> dict[str, Any]:
    found = {name: vars(owner)[name] for name in sorted(vars(owner).keys() - _BOOKKEEPING)}
    # The first instance of an optimizer wraps its class's `step`, even an inherited one.
    if isinstance(owner, type) and getattr(found.get("step"), "hooked", False):
        found["step"] = found["step"].__wrapped__
        inherited = getattr(super(owner, owner), "step", found["step"])
        if inspect.unwrap(found["step"]) is inspect.unwrap(inherited):
            del found["step"]
    return found


def _global_names(code: CodeType) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield step.argval
        elif isinstance(step.argval, CodeType):
            yield from _global_names(step.argval)


def _tensor_parts(tensor: torch.Tensor) -> Iterator[Any]:
    yield str(tensor.dtype), tuple(tensor.shape), tensor.requires_grad
    if tensor.layout != torch.strided:
        sparse = tensor.detach().to_sparse().coalesce()
        yield from (sparse.indices(), sparse.values())
    elif not tensor.is_meta:
        flat = tensor.detach().cpu().resolve_conj().contiguous().view(-1)
        yield pickle.PickleBuffer(flat.view(torch.uint8).numpy())
