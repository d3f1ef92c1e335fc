"""A task's or a mode's `grid`, expanded to one named cell for each combination of its values."""

import hashlib
import itertools
import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from benchmarks.errors import InputError
from benchmarks.suite.document import Place
from benchmarks.suite.expansion import Entry, with_setting

MOST_CELLS = 1000
_LONGEST_NAME = 80
"""Leaves room in a name for the label of a search's candidate."""


@dataclass(frozen=True)
class Cell:
    of: str
    """The name of the entry that has the grid."""
    values: dict[str, Any]
    entry: Entry
    """The cell's whole definition."""


def cells_of(section: str, entry: Entry, most: int) -> list[Cell]:
    base = dict(entry)
    grid = base.pop("grid")
    _check(section, base, grid, most)
    if section == "modes" and isinstance(base.get("search"), dict):
        stated = {_path(section, key) for key in grid}
        search = base["search"].items()
        base["search"] = {key: span for key, span in search if _path(section, key) not in stated}
    cells = []
    for combination in itertools.product(*grid.values()):
        values, cell = dict(zip(grid, combination, strict=True)), base
        for key, value in values.items():
            cell = with_setting(cell, _path(section, key), value)
        cells.append(Cell(base["name"], values, cell | {"name": _name(base["name"], values)}))
    return cells


def with_cell_names(content: Entry, cells: Mapping[Place, Cell]) -> Entry:
    """Where the suite names an entry that has a grid, `per_task` means each of its cells and
    `baseline` the first."""
    names: dict[Place, list[Any]] = {}
    for (section, name), cell in cells.items():
        names.setdefault((section, cell.of), []).append(name)
    if not isinstance(content.get("modes"), list):
        return content
    modes = [_with_task_cells(mode, names) for mode in content["modes"]]
    baseline = str(content.get("baseline") or "adamw")
    known = [mode.get("name") for mode in modes]
    # A built-in may be written in any letter case, and so may the baseline that names it.
    for spelling in (baseline, baseline.lower()):
        if spelling in known or ("modes", spelling) in names:
            first = spelling if spelling in known else names["modes", spelling][0]
            return content | {"modes": modes, "baseline": first}
    return content | {"modes": modes}


def _with_task_cells(mode: Entry, names: Mapping[Place, list[Any]]) -> Entry:
    per_task = mode.get("per_task")
    if not isinstance(per_task, dict) or not all(isinstance(v, dict) for v in per_task.values()):
        return mode
    shared = {
        cell: own for task, own in per_task.items() for cell in names.get(("tasks", task), ())
    }
    single = {
        task: shared.get(task, {}) | own
        for task, own in per_task.items()
        if ("tasks", task) not in names
    }
    return mode | {"per_task": shared | single}


def _check(section: str, entry: Entry, grid: Any, most: int) -> None:
    if not isinstance(entry.get("name"), str):
        raise InputError("an entry with a `grid` needs a `name`, which its cells' names start with")
    if not isinstance(grid, dict) or not grid:
        raise InputError("`grid` gives each setting a list of values, such as {lr: [0.01, 0.1]}")
    for key, values in grid.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"grid.{key} should be a list of one value or more")
        if len(set(map(_text, values))) < len(values):
            raise InputError(f"grid.{key} lists a value twice")
        if section == "tasks" and key.partition(".")[0] in ("name", "use", "grid"):
            raise InputError(f"a grid cannot vary `{key}`. List those tasks one by one")
        if section == "modes":
            _check_mode_key(entry, key)
    if (size := math.prod(map(len, grid.values()))) > most:
        raise InputError(
            f"this grid has {size:,} cells, and a suite's grids may have {MOST_CELLS:,} in all"
        )


def _check_mode_key(mode: Entry, key: str) -> None:
    if key.rpartition(".")[0] not in ("", "args", "schedule"):
        raise InputError(f"grid: {key!r} is neither an argument nor `schedule.SETTING`")
    per_task = mode.get("per_task")
    for task, own in per_task.items() if isinstance(per_task, dict) else ():
        if isinstance(own, dict) and _path("modes", key) in (_path("modes", one) for one in own):
            raise InputError(f"`{key}` is in `grid`, and `per_task` would override it on {task}")


def _path(section: str, key: str) -> str:
    return f"args.{key}" if section == "modes" and "." not in key else key


def _name(of: str, values: Mapping[str, Any]) -> str:
    name = " ".join([of, *(f"{key}={_text(value)}" for key, value in values.items())])
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 9]}~{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
