"""The installed packages that plug-ins import, and which release of each is here."""

import contextlib
import importlib.util
import re
import sys
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from benchmarks.plugins.contents import content_digest, matching, remembered, stamp
from benchmarks.plugins.sources import PRODUCT_PACKAGES, is_installed

PRODUCT_LIBRARIES = {
    "adan_pytorch": "adan-pytorch",
    "lion_pytorch": "lion-pytorch",
    "numpy": "numpy",
    "PIL": "pillow",
    "pytorch_optimizer": "pytorch-optimizer",
    "schedulefree": "schedulefree",
    "sklearn": "scikit-learn",
    "tokenizers": "tokenizers",
    "torch": "torch",
    "torch_optimizer": "torch-optimizer",
    "torchvision": "torchvision",
}
"""Distributions by import name. Every trial stores their versions, and a mix of them is flagged."""
NOT_INSTALLED = "not installed"
_NOT_RECORDED = {*sys.stdlib_module_names, *PRODUCT_PACKAGES, *PRODUCT_LIBRARIES, "__main__"}


def releases(direct: set[str], indirect: set[str], cache_dir: Path) -> dict[str, str]:
    """The release of each package that the user's code imports, and of those that these need.

    Of the latter, what roulette-bench needs as well is left out: no study should be refused
    because `certifi` was upgraded.
    """
    found = {name: release(name, cache_dir) for name in direct - _NOT_RECORDED}
    installed = [name for name in found if found[name] not in (None, NOT_INSTALLED)]
    named = {_distribution(name, cache_dir) for name in installed}
    further = {_distribution(name, cache_dir): name for name in indirect - _NOT_RECORDED}
    further = {name: name for name in _required_by(named)} | further
    if further.keys() - named:
        ours = _required_by(["roulette-bench", *PRODUCT_LIBRARIES.values()])
        for name in map(further.__getitem__, further.keys() - named - ours):
            if (version := release(name, cache_dir)) != NOT_INSTALLED:
                found[name] = version
    return {name: version for name, version in found.items() if version}


def release(name: str, cache_dir: Path) -> str | None:
    """The version and a digest of the source, as installs from git share a version.

    None for the user's own module.
    """
    places = _places(name)
    if places and not any(map(is_installed, places)):
        return None
    files: dict[str, str] = {}
    for place in map(Path, places):
        files |= matching(place / "**" / "*.py") if place.is_dir() else {"": str(place)}
    sources = {key: file for key, file in files.items() if file.endswith(".py")}
    parts = [f"(source {content_digest(sources, cache_dir)[:8]})"] if sources else []
    with contextlib.suppress(metadata.PackageNotFoundError):
        parts.insert(0, metadata.version(_distribution(name, cache_dir)))
    return " ".join(parts) or NOT_INSTALLED


def _places(name: str) -> list[str]:
    try:
        spec = importlib.util.find_spec(name)
    except ImportError, ValueError:
        return []
    if spec is None:
        return []
    # transformers gives its folder as a Path.
    return list(map(str, spec.submodule_search_locations or filter(None, [spec.origin])))


def _distribution(name: str, cache_dir: Path) -> str:
    """`pyyaml` for `yaml`. The search reads every package's list of files, so it is remembered."""
    places = [place for place in _places(name) if is_installed(place)]
    if not places or next(iter(metadata.distributions(name=name)), None):
        return _normalised(name)
    return remembered(
        cache_dir,
        [name, places, list(map(stamp, places))],
        lambda: _normalised(min(metadata.packages_distributions().get(name, [name]))),
    )


def _required_by(distributions: Iterable[str]) -> set[str]:
    """These distributions and all that they require, however indirectly, extras aside."""
    waiting, found = list(distributions), set()
    while waiting:
        if (name := _normalised(waiting.pop())) not in found:
            found.add(name)
            with contextlib.suppress(metadata.PackageNotFoundError):
                lines = [line for line in metadata.requires(name) or () if "extra ==" not in line]
                waiting += [re.split(r"[^\w.-]", line)[0] for line in lines]
    return found


def _normalised(name: str) -> str:
    return re.sub(r"[-.]", "_", name).lower()
