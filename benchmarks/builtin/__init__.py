"""The built-in tasks, modes and suites, written as a suite file would write them."""

import functools
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

_HERE = Path(__file__).parent


def suites() -> dict[str, Path]:
    return {path.stem: path for path in sorted((_HERE / "suites").glob("*.yaml"))}


@functools.cache
def definitions(section: str) -> dict[str, dict[str, Any]]:
    """The built-in `tasks` or `modes`, by name. One may `use` another."""
    return YAML(typ="safe").load(_HERE / f"{section}.yaml")
