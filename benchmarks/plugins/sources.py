"""A digest of a plug-in's source, so that edited code never passes for the code that was run."""

import ast
import contextlib
import functools
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from types import ModuleType

from benchmarks.errors import InputError

_OURS = [str(Path(__file__).parents[2] / package) for package in ("benchmarks", "roulette_core")]
_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), *_OURS)


@functools.cache
def source_digest(*modules: ModuleType) -> str:
    """Covers an installed module's whole package, and any other module with all that it imports,
    however indirectly, that is not installed.

    It is taken once, as a module is loaded once: a later edit changes neither.
    """
    files: set[Path] = set()
    for module in modules:
        if file := getattr(module, "__file__", None):
            files |= (
                _package_of(module) if _is_installed(file) else _reach(file, module.__package__)
            )
    sources = (file.read_bytes().replace(b"\r\n", b"\n") for file in files)
    digests = sorted(hashlib.sha256(source).digest() for source in sources)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:16]


def _is_installed(file: str) -> bool:
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return in_packages or file.startswith(_LIBRARY_FOLDERS)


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
            is_own = top is not None and not _is_installed(top.origin or "")
            spec = importlib.util.find_spec(name) if is_own else top
        if spec and spec.has_location and spec.origin:
            if not package and "." not in name:
                _refuse_hidden_neighbour(file, name, Path(spec.origin))
            if not _is_installed(spec.origin):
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
