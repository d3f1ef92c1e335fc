"""Default folders, and the temporary copy of the working folder that a Ray job runs in."""

import os
import re
import sys
from dataclasses import replace
from pathlib import Path

from benchmarks.paths import Paths

_JOB_FOLDER = re.compile(r".*[/\\]working_dir_files[/\\]([^/\\]+)")


def cache_dir() -> Path:
    if chosen := os.environ.get("ROULETTE_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "roulette-bench"


def paths_for(suite_dir: Path, data_dir: str | None) -> Paths:
    data_dir = data_dir or str(cache_dir() / "data")
    if "://" not in data_dir:
        data_dir = str(Path(data_dir).expanduser().absolute())
    return Paths(suite_dir, data_dir, cache_dir())


def in_job_folder(path: str) -> bool:
    return _JOB_FOLDER.match(path) is not None


def on_this_node(paths: Paths) -> Paths:
    """The driver's paths as a worker has them: each node unpacks a job's folder for itself."""
    suite_dir = Path(_in_own_job_folder(str(paths.suite_dir)))
    return replace(paths, suite_dir=suite_dir, data_dir=_in_own_job_folder(paths.data_dir))


def _in_own_job_folder(path: str) -> str:
    if drivers := _JOB_FOLDER.match(path):
        for own in filter(None, map(_JOB_FOLDER.fullmatch, sys.path)):
            if own[1] == drivers[1]:
                return own[0] + path[drivers.end() :]
    return path
