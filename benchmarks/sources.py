"""A digest of a plug-in's source, so that edited code never passes for the code that was run."""

import ast
import contextlib
import hashlib
import importlib.util
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

_INSTALLED = (
    sysconfig.get_path("stdlib"),
    *(str(Path(__file__).parents[1] / package) for package in ("benchmarks", "roulette_core")),
)


def source_digest(modules: Iterable[ModuleType]) -> str:
    """Covers `modules` and all they import, however indirectly, that is not an installed library.

    Libraries are recorded by version instead.
    """
    waiting = [(module.__file__, module.__package__) for module in modules if _has_file(module)]
    digests: dict[str | None, bytes] = {}
    while waiting:
        file, package = waiting.pop()
        if file is None or file in digests:
            continue
        source = Path(file).read_bytes()
        digests[file] = hashlib.sha256(source.replace(b"\r\n", b"\n")).digest()
        if file.endswith(".py") and not _is_installed(file):
            waiting += _own_imports(source, package)
    return hashlib.sha256(b"".join(sorted(digests.values()))).hexdigest()[:16]


def _has_file(module: ModuleType) -> bool:
    return getattr(module, "__file__", None) is not None


def _is_installed(file: str) -> bool:
    return file.startswith(_INSTALLED) or not {"site-packages", "dist-packages"}.isdisjoint(
        Path(file).parts
    )


def _own_imports(source: bytes, package: str | None) -> Iterator[tuple[str, str | None]]:
    for name in _imported_names(source, package):
        # A name may be a class and not a module, or a module that is optional and absent.
        with contextlib.suppress(ImportError, ValueError, AttributeError):
            top = importlib.util.find_spec(name.partition(".")[0])
            if top is None or _is_installed(top.origin or ""):
                continue
            spec = importlib.util.find_spec(name)
            if spec and spec.has_location and spec.origin and not _is_installed(spec.origin):
                yield spec.origin, spec.parent


def _imported_names(source: bytes, package: str | None) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield base
            yield from (f"{base}.{alias.name}" for alias in node.names)
