"""Filling in the built-in task or mode that an entry names or starts from."""

import functools
from typing import Any

from benchmarks import builtin
from benchmarks.builtin.member_modes import library_modes, member_modes
from benchmarks.errors import InputError, unknown
from benchmarks.plugins import is_plugin

Entry = dict[str, Any]

_ESSENTIAL = {"tasks": {"dataset", "workload"}, "modes": {"optimizer"}}
_DISPLACED = {
    "steps": {"epochs"},
    "epochs": {"steps", "eval_every"},
    "workload": {"dataset", "model", "augment", "validation", "targets", "args"},
}
"""A key that a built-in lacks, and those of its keys that cannot stand beside it."""
_MERGED = {"args", "dataset", "model", "schedule", "validation", "early_stopping", "augment"}
_NAMES_ANOTHER = ("name", "path", "loader", "text")


def expand(section: str, entry: Any) -> Entry:
    """The whole definition of one entry of `tasks` or `modes`."""
    noun = section.removesuffix("s")
    if isinstance(entry, str):
        entry = {"use": entry}
    if not isinstance(entry, dict):
        raise InputError(f"give a built-in {noun}'s name, or a block that defines a {noun}")
    known = _built_in(section)
    entry = dict(entry)
    base = entry.pop("use", None)
    is_partial = _ESSENTIAL[section].isdisjoint(entry)
    if base is None and is_partial and str(entry.get("name")).lower() in known:
        base = entry["name"]
    if base is None:
        return entry
    if isinstance(base, str) and is_plugin(base):
        key = "workload" if section == "tasks" else "optimizer"
        raise InputError(f"your own code needs a block: {{name: mine, {key}: {base!r}}}")
    if not isinstance(base, str) or base.lower() not in known:
        raise InputError(unknown(noun, base, known))
    definition = expand(section, known[base.lower()]) | {"name": base.lower()}
    if "optimizer" in entry and str(entry["optimizer"]).lower() != definition.get("optimizer"):
        definition = {key: definition[key] for key in definition.keys() - {"args", "search"}}
    return _making_room(definition, entry) | {
        key: _over(key, definition.get(key), value) for key, value in entry.items()
    }


@functools.cache
def _built_in(section: str) -> dict[str, Entry]:
    optimizers = library_modes() | member_modes() if section == "modes" else {}
    return optimizers | builtin.definitions(section)


def with_setting(entry: Entry, path: str, value: Any) -> Entry:
    """`entry` with the setting at a dotted path, such as `model.width`, changed."""
    key, _, rest = path.partition(".")
    if not rest:
        return _making_room(entry, {key: value}) | {key: value}
    block = entry.get(key) or {}
    if isinstance(block, str):
        block = {"name": block}
    if not isinstance(block, dict):
        raise InputError(f"`{key}` is not a block of keys here, so it has no `{rest}`")
    return entry | {key: with_setting(block, rest, value)}


def _making_room(definition: Entry, changes: Entry) -> Entry:
    is_task = not _ESSENTIAL["tasks"].isdisjoint(definition)
    new = [key for key in changes.keys() - definition.keys() if is_task and changes[key]]
    displaced = set().union(*(_DISPLACED.get(key, ()) for key in new))
    return {key: value for key, value in definition.items() if key not in displaced}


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
