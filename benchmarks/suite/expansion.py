"""Filling in the built-in task or mode that an entry names or starts from."""

from typing import Any

from benchmarks import builtin
from benchmarks.builtin.member_modes import member_modes
from benchmarks.errors import InputError, unknown

Entry = dict[str, Any]

_ESSENTIAL = {"tasks": "dataset", "modes": "optimizer"}
_MERGED = {"args", "dataset", "model", "schedule", "validation", "early_stopping", "augment"}
_NAMES_ANOTHER = ("name", "path", "loader")


def expand(section: str, entry: Any) -> Entry:
    """The whole definition of one entry of `tasks` or `modes`."""
    noun = section.removesuffix("s")
    if isinstance(entry, str):
        entry = {"use": entry}
    if not isinstance(entry, dict):
        raise InputError(f"give a built-in {noun}'s name, or a block that defines a {noun}")
    known = (member_modes() if section == "modes" else {}) | builtin.definitions(section)
    entry = dict(entry)
    base = entry.pop("use", None)
    if base is None and _ESSENTIAL[section] not in entry and str(entry.get("name")) in known:
        base = entry["name"]
    if base is None:
        return entry
    if not isinstance(base, str) or base not in known:
        raise InputError(unknown(noun, base, known))
    definition = expand(section, known[base]) | {"name": base}
    if "optimizer" in entry and str(entry["optimizer"]).lower() != definition.get("optimizer"):
        definition = {key: definition[key] for key in definition.keys() - {"args", "search"}}
    return definition | {
        key: _over(key, definition.get(key), value) for key, value in entry.items()
    }


def _over(key: str, base: Any, change: Any) -> Any:
    """A block amends the built-in's, unless it names another data set, model or schedule."""
    if key not in _MERGED or not isinstance(change, dict):
        return change
    if isinstance(base, str):
        base = {"name": base}
    if not isinstance(base, dict):
        return change
    if any(name in change and change[name] != base.get(name) for name in _NAMES_ANOTHER):
        return change
    return base | change
