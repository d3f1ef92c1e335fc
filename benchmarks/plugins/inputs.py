"""What a trial's plug-ins used beside their source: files, folders and packages.

A trial's settings are known before it runs, but this is known only afterwards. So it is stored
beside them, and checked before a stored trial or a checkpoint is accepted.
"""

import ast
import contextlib
import functools
import json
import os
import re
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.paths import Paths
from benchmarks.plugins import plugin_modules
from benchmarks.plugins.contents import ABSENT, content_digest, matching, same_content, stamp
from benchmarks.plugins.packages import release, releases
from benchmarks.plugins.sources import imported_packages, is_installed, source_files
from benchmarks.plugins.watching import Watch
from benchmarks.trial import Trial

_MOST_NAMED = 32
"""More files of one suffix under a folder are recorded as that folder."""
_MOST_SHOWN = 4
_EDITED = "edited"
"""In place of the digest of a file that changed after it was read. No content matches it."""
_READ_NATIVELY = (".arrow", ".feather", ".h5", ".hdf5", ".onnx", ".parquet", ".safetensors")
"""The usual readers of these raise no audit event."""
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/etc/", "/run/", "/usr/lib/", "/usr/share/", "/lib/")
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "TORCH_HOME", "TRITON_CACHE_DIR")
_CACHE_FOLDER = re.compile(r"/(\.cache|\.git|__pycache__|torchinductor_[^/]*)/")
_HUB_REVISION = re.compile(r"/(models|datasets)--[^/]+/refs/[^/]+$")
"""The one file in Hugging Face's cache that counts: the commit that a name stands for."""

type Record = dict[str, Any]


class InputRecorder:
    """Make it before the trial's plug-ins are imported, in a process that has not run them."""

    def __init__(self, trial: Trial, paths: Paths) -> None:
        self._paths, self._references = paths, trial.plugins()
        self._earlier: Record = {}
        if self._references:
            task = trial.task.model_dump()
            self._arguments = set(_texts([task.get("args"), task["model"], trial.mode.args]))
            locations = {reference.rpartition(":")[0] for reference in self._references}
            libraries = {name.partition(".")[0] for name in locations if not name.endswith(".py")}
            self._watch = Watch(libraries, opaque_data=task.get("workload") is not None)

    def resume(self, stored: str | None) -> str:
        """What has changed since a checkpoint's record. If nothing has, that record is kept."""
        changes = InputChecker(self._paths).changes(stored)
        if stored and not changes:
            self._earlier = json.loads(stored)
        return changes

    def record(self) -> str | None:
        """JSON of all that was used so far, or None for a trial without plug-ins."""
        if not self._references:
            return None
        paths, watch = self._paths, self._watch
        hashed, imports = self._declared()
        sources = [
            file
            for file in {*hashed, *map(Path, watch.executed.copy())}
            if file.suffix == ".py" and not is_installed(str(file)) and file.is_file()
        ]
        imports |= watch.imports.union(*map(imported_packages, sources))
        read = self._read(set(map(str, hashed)))
        named = self._named(sources)
        folders = {f"{folder}/*" for folder in watch.listed.copy() if self._is_data(folder)}
        folders |= {f"{folder}/**/*" for folder in named if self._is_data(folder)}
        files = read.keys() | {file for file in named if Path(file).is_file()}
        files, folders = _condensed(files, folders, paths.suite_dir)
        edited = [file for file, before in read.items() if before != stamp(file)]
        found: Record = {
            "files": {
                self._name(file): _EDITED if file in edited else _file_digest(Path(file), paths)
                for file in files
            },
            "folders": {
                self._name(pattern): _EDITED
                if any(_covers(pattern, file) for file in edited)
                else _folder_digest(Path(pattern), paths)
                for pattern in folders
            },
            "packages": releases(imports, watch.imports_of_libraries.copy(), paths.cache_dir),
        }
        merged = {kind: found[kind] | self._earlier.get(kind, {}) for kind in found}
        return json.dumps(merged | {"suite_dir": str(paths.suite_dir)}, sort_keys=True)

    def _declared(self) -> tuple[set[Path], set[str]]:
        """The source that the settings cover already, and the packages that hold the plug-ins."""
        objects, hashed, imports = self._paths.objects, set[Path](), set[str]()
        for reference in self._references:
            if objects and reference in objects.digests:
                imports |= objects.imports[reference]
            else:
                modules = plugin_modules(reference, self._paths)
                hashed |= source_files(*modules)
                imports |= {module.__name__.partition(".")[0] for module in modules}
        return hashed, {name for name in imports if not name.startswith("plugin_")}

    def _read(self, hashed: set[str]) -> dict[str, Any]:
        """The files that were opened and are inputs, as they were then."""
        inside = f"{self._paths.suite_dir}/"
        return {
            file: before
            for file, before in self._watch.read.copy().items()
            if file not in hashed
            and self._is_input(file)
            # A file that was looked for in vain counts too, as it may appear.
            and (not self._is_new(before) if before else file.startswith(inside))
            and (os.path.isfile(file) if before else not stamp(file))  # noqa: PTH113
        }

    def _named(self, sources: list[Path]) -> set[str]:
        """What exists at the paths in the arguments, and in the source for native readers."""
        paths, objects = self._paths, self._paths.objects
        written = [(paths.suite_dir, text) for text in self._arguments]
        literals = [(file.parent, text) for file in sources for text in _literals(file)]
        texts = objects.texts if objects else {}
        for reference in self._references:
            literals += [(paths.suite_dir, text) for text in texts.get(reference, ())]
        for folder, text in literals:
            if text.endswith(_READ_NATIVELY):
                written += [(folder, text), (paths.suite_dir, text)]
        candidates = {
            os.path.normpath(folder / os.path.expanduser(text))  # noqa: PTH111
            for folder, text in written
            if "\0" not in text
        }
        return {
            path
            for path in candidates
            if (found := stamp(path)) and not self._is_new(found) and self._is_input(path)
        }

    def _is_new(self, found: tuple[int, ...]) -> bool:
        """Modified during the trial, and so its own output, by a writer that raises no event."""
        return self._watch.started < found[1] <= time.time_ns()

    def _is_input(self, path: str) -> bool:
        if _HUB_REVISION.search(path):
            return True
        if path in self._watch.written or path.startswith(self._caches) or is_installed(path):
            return False
        inside = path.removeprefix(str(self._paths.suite_dir))
        return not _CACHE_FOLDER.search(inside if inside.startswith("/") else path)

    def _is_data(self, folder: str) -> bool:
        """Whether all in a folder counts: not if it holds the suite, or the trial's output."""
        prefix = f"{folder}/"
        return (
            Path(folder).is_dir()
            and self._is_input(prefix)
            and not self._paths.suite_dir.is_relative_to(folder)
            and not any(file.startswith(prefix) for file in self._watch.written.copy())
            and not self._is_new(stamp(folder) or (0, 0))
        )

    @functools.cached_property
    def _caches(self) -> tuple[str, ...]:
        folders = [str(self._paths.cache_dir), *filter(None, map(os.environ.get, _CACHE_VARIABLES))]
        prefixes = [*_SYSTEM, f"{Path.home()}/.", *(f"{Path(folder)}/" for folder in folders)]
        return tuple(one for one in prefixes if not f"{self._paths.suite_dir}/".startswith(one))

    def _name(self, path: str) -> str:
        """From the suite's folder where that is near, so that a project can move."""
        relative = os.path.relpath(path, self._paths.suite_dir)
        return path if relative.startswith("../../../") else relative


class InputChecker:
    """Compares records with what is here now. It reads each file once, so make one for a pass."""

    def __init__(self, paths: Paths) -> None:
        self._paths = paths
        self.changes = functools.cache(self._changes)
        """What differs from a record, in words, or "" if nothing does."""
        self._file = functools.cache(functools.partial(_file_digest, paths=paths))
        self._folder = functools.cache(functools.partial(_folder_digest, paths=paths))
        self._release = functools.cache(functools.partial(release, cache_dir=paths.cache_dir))

    def _changes(self, stored: str | None) -> str:
        if not stored:
            return ""
        record = json.loads(stored)
        found = [*self._changed_packages(record), *self._changed_files(record)]
        more = f"; and {len(found) - _MOST_SHOWN} more" if len(found) > _MOST_SHOWN else ""
        return "; ".join(found[:_MOST_SHOWN]) + more

    def _changed_packages(self, record: Record) -> Iterator[str]:
        for name, before in record["packages"].items():
            if (now := self._release(name) or "a module of your own") != before:
                yield f"the package {name} was {before}, and is now {now}"

    def _changed_files(self, record: Record) -> Iterator[str]:
        for kind, noun, digest_of in (
            ("files", "the file", self._file),
            ("folders", "the content of", self._folder),
        ):
            for name, before in record[kind].items():
                now = digest_of(Path(os.path.normpath(self._paths.suite_dir / name)))
                if now == ABSENT and name.startswith(".."):
                    # The suite may have moved without it.
                    now = digest_of(Path(os.path.normpath(Path(record["suite_dir"], name))))
                if same_content(before, now) or (now == ABSENT and _HUB_REVISION.search(name)):
                    continue
                what = "is gone" if now == ABSENT else "has changed"
                yield f"{noun} {name}, which a plug-in reads, {what}"


def _file_digest(file: Path, paths: Paths) -> str:
    return content_digest({"": str(file)}, paths.cache_dir)


def _folder_digest(pattern: Path, paths: Paths) -> str:
    return content_digest(matching(pattern), paths.cache_dir)


def _condensed(files: set[str], folders: set[str], suite_dir: Path) -> tuple[set[str], set[str]]:
    """Replace the many files of a data set by patterns such as `photos/**/*.jpg`."""
    levels: dict[int, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    for entry in files | folders:
        folder, _, name = entry.rpartition("/")
        folder, suffix = folder.removesuffix("/**"), name[name.rfind(".") :] if "." in name else ""
        if suffix != ".py":
            levels[folder.count("/")][folder, suffix].append(entry)
    files, folders = set(files), set(folders)
    for depth in range(max(levels, default=0), 0, -1):
        for (folder, suffix), entries in levels[depth].items():
            deep = any(entry.rpartition("/")[0] != folder for entry in entries)
            too_wide = suite_dir.is_relative_to(folder) and (deep or not suffix)
            if len(entries) > _MOST_NAMED and not too_wide and (depth > 1 or not deep):
                files.difference_update(entries)
                folders.difference_update(entries)
                entries = [f"{folder}/**/*{suffix}" if deep else f"{folder}/*{suffix}"]
                folders.update(entries)
            levels[depth - 1][folder.rpartition("/")[0], suffix] += entries
    return files, folders


def _covers(pattern: str, file: str) -> bool:
    folder, _, suffix = pattern.rpartition("/*")
    return file.startswith(f"{folder.removesuffix('/**')}/") and file.endswith(suffix)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _texts(list(value.values()))
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)


def _literals(file: Path) -> Iterator[str]:
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value
