"""What a warm process imports, so that no fork of it has to."""

import contextlib
import importlib
import os
import sys
import warnings
from collections.abc import Iterable
from itertools import islice
from typing import Any

import torch

from benchmarks.plugins.sources import is_own
from benchmarks.streams import seed_global_generators
from ray_jobs.worker import provenance, watchdog

_ALWAYS = (
    "pandas",  # pyarrow asks for it at the first write
    "psutil",
    "ray_jobs.job",
    "ray_jobs.study.lease",
    "ray_jobs.worker.execution",
    "benchmarks.suite",
)
_HARMLESS = frozenset({
    "PIL", "benchmarks", "datasets", "huggingface_hub", "numpy", "pandas", "pyarrow",
    "pytorch_optimizer", "roulette_core", "safetensors", "scipy", "sklearn", "timm", "tokenizers",
    "torchmetrics", "torchvision", "transformers",
})  # fmt: skip
"""Libraries that are slow to import, and whose import changes no other code's numbers."""
_READ_AT_IMPORT = ("HF_", "HUGGINGFACE_", "TRANSFORMERS_")
_at_fork: dict[str, Any] = {}


def warm_up() -> None:
    # A fork cannot use OpenMP once its parent has.
    torch.set_num_threads(1)
    for name in _ALWAYS:
        importlib.import_module(name)
    provenance.versions()
    # The first call searches every installed package for extensions, and each fork would again.
    importlib.import_module("sklearn.metrics").roc_curve([0, 1], [0.0, 1.0])


def preload(modules: Iterable[str]) -> None:
    with warnings.catch_warnings(action="ignore"):
        for name in modules:
            # Some modules are aliases that only their library can make.
            with contextlib.suppress(Exception):
                importlib.import_module(name)


def after_fork() -> None:
    _at_fork.update(modules=len(sys.modules), switches=_switches())
    watchdog.install()
    # A plug-in may draw numbers as it is imported.
    seed_global_generators(0)


def new_imports() -> list[str]:
    """The modules worth preloading, of those that this fork has imported."""
    # A plug-in that sets HF_HOME must find the library not yet imported in its next trial too.
    if _switches() != _at_fork["switches"]:
        return []
    # They come last. Touching the thousands before them would copy their pages into this fork.
    count = max(len(sys.modules) - _at_fork["modules"], 0)
    new = dict(reversed(list(islice(reversed(sys.modules.items()), count))))
    # The user's own code may be called `datasets` too.
    return [name for name in new if name.partition(".")[0] in _HARMLESS and not is_own(new[name])]


def _switches() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(_READ_AT_IMPORT)}
