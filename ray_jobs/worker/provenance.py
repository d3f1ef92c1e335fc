"""Which code trained a trial."""

import contextlib
import functools
import hashlib
import json
import os
import platform
import subprocess
from importlib import metadata
from pathlib import Path

import benchmarks
import roulette_core
from benchmarks.plugins.packages import PRODUCT_LIBRARIES


@functools.cache
def versions() -> str:
    """JSON. Ours ends in a digest of the source that trains, whose changes a version can hide."""
    digest = hashlib.sha256()
    for package in (roulette_core, benchmarks):
        for path in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    found = {"python": platform.python_version(), "roulette-bench": "uninstalled"}
    for library in ("roulette-bench", *PRODUCT_LIBRARIES.values()):
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    found["roulette-bench"] += f"+{digest.hexdigest()[:12]}"
    return json.dumps(found, sort_keys=True)


def commit(folder: Path) -> str:
    """ROULETTE_COMMIT, since a submitted job has no .git; else the folder's commit, if any."""
    if given := os.environ.get("ROULETTE_COMMIT"):
        return given
    describe = [
        "git",
        "--no-optional-locks",
        "describe",
        "--always",
        "--dirty",
        "--exclude=*",
        "--abbrev=12",
    ]
    try:
        return subprocess.run(describe, cwd=folder, capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""
