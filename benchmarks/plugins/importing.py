"""Importing the user's files and modules as they are on disk now."""

import contextlib
import hashlib
import importlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Iterator
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from benchmarks.errors import InputError
from benchmarks.paths import Paths
from benchmarks.plugins.sources import is_own, source_digest, source_files


def import_location(location: str, paths: Paths) -> ModuleType:
    """`location` is a file's path or a module's name."""
    if not location.endswith(".py"):
        make_importable(paths.suite_dir)
        return importlib.import_module(location)
    path = paths.resolve(location)
    if not path.is_file():
        raise InputError(f"there is no file {path}. Paths start from the suite's folder.")
    name = f"plugin_{hashlib.sha256(bytes(path)).hexdigest()[:12]}"
    if name not in sys.modules:
        execute(name, str(path))
        _leave_alias(name, path, paths.cache_dir / "plugins")
    return sys.modules[name]


def execute(name: str, file: str) -> None:
    """Run a file as the module `name`."""
    make_importable(Path(file).parent)
    loader = _FreshLoader(name, file)
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise


def make_importable(folder: Path) -> None:
    # Last, so that a neighbour named like a library cannot replace it.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def own_modules() -> dict[str, ModuleType]:
    """The user's modules in this process, but for the running script."""
    return {
        name: module
        for name, module in sys.modules.copy().items()
        if is_own(module) and module is not sys.modules.get("__main__")
    }


@contextlib.contextmanager
def fresh_imports(suite_dir: Path) -> Iterator[None]:
    """Inside, the user's modules are read from disk again, as a worker will read them.

    Afterwards the caller has its own modules and import path back.
    """
    import psutil

    started, before, path = psutil.Process().create_time(), own_modules(), list(sys.path)
    outdated = {
        name.partition(".")[0]
        for name, module in before.items()
        if (file := Path(str(module.__file__))).is_relative_to(suite_dir)
        or (file.exists() and file.stat().st_mtime > started)
    }
    hidden = {name: before[name] for name in before if name.partition(".")[0] in outdated}
    _forget(hidden)
    try:
        yield
    finally:
        _forget({name: new for name, new in own_modules().items() if new is not before.get(name)})
        sys.modules.update(hidden)
        sys.path[:] = path


def _forget(modules: dict[str, ModuleType]) -> None:
    for name, module in modules.items():
        del sys.modules[name]
        # Its bytecode would pass for that of an edit of equal length within the same second.
        with contextlib.suppress(OSError):
            Path(importlib.util.cache_from_source(str(module.__file__))).unlink()
    importlib.invalidate_caches()
    source_digest.cache_clear()
    source_files.cache_clear()


class _FreshLoader(SourceFileLoader):
    """Skips the bytecode cache, which misses an edit of equal length within one second."""

    def get_code(self, fullname: str) -> Any:
        return self.source_to_code(self.get_data(self.path), self.path)


def _leave_alias(name: str, path: Path, folder: Path) -> None:
    """Let a new process, such as a DataLoader's worker, import the file and unpickle its classes.

    multiprocessing hands such a process the import path, and nothing else that could lead there.
    """
    alias = folder / f"{name}.py"
    # A cache that cannot be written stops only such a process, and it says which module it lacks.
    with contextlib.suppress(OSError):
        if not alias.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as draft:
                draft.write(f"from {__name__} import execute\n")
                draft.write(f"execute(__name__, {os.fspath(path)!a})\n")
            Path(draft.name).replace(alias)
        make_importable(folder)
