"""A Ray job puts its working folder first on the import path, where it can hide our packages."""

import importlib.util
from pathlib import Path

_PACKAGES = ("analysis", "benchmarks", "roulette_core")


def shadowed_packages() -> str | None:
    """What clashes and how to mend it, or None."""
    home = Path(__file__).parents[2]
    for package in _PACKAGES:
        spec = importlib.util.find_spec(package)
        if spec and spec.origin and Path(spec.origin) != home / package / "__init__.py":
            found = Path(spec.origin)
            culprit = found.parent if spec.submodule_search_locations else found
            return (
                f"{culprit} hides roulette-bench's own package `{package}`. Rename it, or leave it "
                "out of the job: ray job submit "
                f"""--runtime-env-json '{{"excludes": ["/{culprit.name}"]}}'"""
            )
    return None
