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

_LIBRARIES = (
    "adan-pytorch",
    "lion-pytorch",
    "numpy",
    "pillow",
    "schedulefree",
    "scikit-learn",
    "torch",
    "torch-optimizer",
    "torchvision",
)


@functools.cache
def versions() -> str:
    """JSON. Ours is a digest of the source that trains, whose changes a version can hide."""
    digest = hashlib.sha256()
    for package in (roulette_core, benchmarks):
        for path in sorted(Path(package.__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    found = {"python": platform.python_version(), "roulette-bench": digest.hexdigest()[:12]}
    for library in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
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
