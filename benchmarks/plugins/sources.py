"""A digest of a plug-in's source, so that edited code never passes for the code that was run."""

import ast
import contextlib
import functools
import hashlib
import importlib.util
import os
import re
import sys
import sysconfig
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from types import ModuleType

from benchmarks.errors import InputError

PRODUCT_PACKAGES = ("benchmarks", "roulette_core", "analysis", "ray_jobs")
PRODUCT_FOLDERS = tuple(f"{Path(__file__).parents[2] / name}{os.sep}" for name in PRODUCT_PACKAGES)
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), *PRODUCT_FOLDERS[:2])
_PACKAGE_FOLDER = re.compile(r"[/\\](site|dist)-packages([/\\]|$)")


@functools.cache
def source_digest(*modules: ModuleType) -> str:
    """A digest of `source_files`.

    It is taken once, as a module is loaded once: a later edit changes neither.
    """
    sources = (file.read_bytes().replace(b"\r\n", b"\n") for file in source_files(*modules))
    digests = sorted(hashlib.sha256(source).digest() for source in sources)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


@functools.cache
def source_files(*modules: ModuleType) -> frozenset[Path]:
    """An installed module's whole package, and any other module with all that its import
    statements reach, however indirectly, that is not installed."""
    files: set[Path] = set()
    for module in modules:
        if file := getattr(module, "__file__", None):
            files |= _package_of(module) if is_installed(file) else _reach(file, module.__package__)
    return frozenset(files)


def is_installed(file: str) -> bool:
    """Whether the file is a library's, and not the user's own."""
    return _PACKAGE_FOLDER.search(file) is not None or file.startswith(_LIBRARY_FOLDERS)


def is_own(module: ModuleType | None) -> bool:
    """Whether the module was read from a Python file that the user may edit."""
    file = getattr(module, "__dict__", {}).get("__file__")
    return (
        isinstance(file, str)
        and Path(file).is_absolute()
        and file.endswith(".py")
        and not (is_installed(file) or file.startswith(PRODUCT_FOLDERS))
    )


def imported_packages(file: Path) -> set[str]:
    """The top-level names in the file's absolute import statements, wherever they stand."""
    return {name for name in _imported_names(file, None) if "." not in name}


def _package_of(module: ModuleType) -> set[Path]:
    folders = getattr(sys.modules[module.__name__.partition(".")[0]], "__path__", [])
    return {Path(module.__file__ or ""), *(f for top in folders for f in Path(top).rglob("*.py"))}


def _reach(start: str, package: str | None) -> set[Path]:
    waiting, found = [(start, package)], set()
    while waiting:
        file, package = waiting.pop()
        if Path(file) not in found:
            found.add(Path(file))
            waiting += _own_imports(Path(file), package)
    return found


def _own_imports(file: Path, package: str | None) -> Iterator[tuple[str, str | None]]:
    for name in _imported_names(file, package):
        spec = None
        # A name may be a class and not a module, or a module that is optional and absent.
        with contextlib.suppress(ImportError, ValueError, AttributeError):
            top = importlib.util.find_spec(name.partition(".")[0])
            is_users = top is not None and not is_installed(top.origin or "")
            spec = importlib.util.find_spec(name) if is_users else top
        if spec and spec.has_location and spec.origin:
            if not package and "." not in name:
                _refuse_hidden_neighbour(file, name, Path(spec.origin))
            if not is_installed(spec.origin):
                yield spec.origin, spec.parent


def _refuse_hidden_neighbour(file: Path, name: str, imported: Path) -> None:
    """A process has one module of each name, so two plug-ins cannot each have their own."""
    for neighbour in (file.with_name(f"{name}.py"), file.parent / name / "__init__.py"):
        if neighbour.is_file() and neighbour != file and not neighbour.samefile(imported):
            raise InputError(
                f"{file} imports `{name}`, which is {imported} and not its neighbour {neighbour}. "
                "Rename one of the two."
            )


def _imported_names(file: Path, package: str | None) -> Iterator[str]:
    """Each module that `file` may import, and the packages above it."""
    names = [package] if package else []
    # What cannot be parsed cannot run either, and so imports nothing.
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and (package or not node.level):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{base}.{alias.name}" for alias in node.names]
    for name in names:
        yield from accumulate(name.split("."), "{}.{}".format)
