"""From a file, a built-in name or a dict to a checked suite."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from benchmarks import builtin
from benchmarks.errors import InputError, unknown
from benchmarks.suite.document import Document, Place
from benchmarks.suite.expansion import Entry, expand
from benchmarks.suite.grid import MOST_CELLS, Cell, cells_of, with_cell_names
from benchmarks.suite.schema import Suite

_MOST_ERRORS = 10


@dataclass(frozen=True)
class SuiteFile:
    suite: Suite
    folder: Path
    """Where its relative paths start."""
    document: Document
    path: Path | None
    """None for a suite that was given as a dict."""
    cells: Mapping[Place, Cell]
    """The tasks and modes that come from a grid, by section and name."""

    def written(self, section: str, index: int) -> Entry:
        """The entry, as the user wrote it, that the suite's task or mode comes from."""
        entry = self.document.content[section][self.document.origins[section, index][1]]
        return {"use": entry} if isinstance(entry, str) else entry

    def with_tasks(self, names: Collection[str]) -> SuiteFile:
        """With only these of its tasks."""
        kept = [index for index, task in enumerate(self.suite.tasks) if task.name in names]
        origins = self.document.origins
        moved: dict[Place, Place] = {
            ("tasks", new): origins["tasks", old] for new, old in enumerate(kept)
        }
        return replace(
            self,
            suite=self.suite.model_copy(update={"tasks": tuple(self.suite.tasks[i] for i in kept)}),
            document=replace(self.document, origins=origins | moved),
        )


def load_suite(source: str | os.PathLike[str] | Mapping[str, Any]) -> SuiteFile:
    """`source` is a file's path, a built-in suite's name, or what such a file would hold.

    A dict's relative paths start from the working folder, and its default name is "suite".
    """
    if isinstance(source, Mapping):
        return _checked(Document.of(source, "suite"), None, Path.cwd())
    reference = os.fspath(source)
    path, built_in = Path(os.path.expanduser(reference)), builtin.suites()  # noqa: PTH111
    folder = path.absolute().parent
    if not path.is_file():
        if reference not in built_in:
            nearby = [str(file) for file in path.parent.glob("*.y*ml")]
            raise InputError(unknown("suite or file", reference, [*built_in, *nearby]))
        path = built_in[reference]
    return _checked(Document.read(path, reference), path.resolve(), folder, path.stem)


def _checked(
    document: Document, path: Path | None, folder: Path, default_name: str = "suite"
) -> SuiteFile:
    if not isinstance(document.content, dict):
        raise InputError(
            document.message((), "a suite is a block of keys, with `tasks` and `modes` at least")
        )
    content = {"name": default_name, **document.content}
    cells: dict[Place, Cell] = {}
    for section in ("tasks", "modes"):
        if isinstance(content.get(section), list):
            content[section] = _expanded(document, section, cells)
    content = with_cell_names(content, cells)
    try:
        return SuiteFile(Suite.model_validate(content), folder, document, path, cells)
    except ValidationError as error:
        raise InputError(_explained(document, content, error)) from None


def _expanded(document: Document, section: str, cells: dict[Place, Cell]) -> list[Entry]:
    """The section's whole definitions. Adds to `cells` and to the document's origins."""
    entries: list[Entry] = []
    origins: dict[Place, Place] = {}
    for index, written in enumerate(document.content[section]):
        try:
            entry = expand(section, written)
            own = cells_of(section, entry, MOST_CELLS - len(cells)) if "grid" in entry else []
        except InputError as error:
            raise InputError(document.message((section, index), str(error))) from None
        cells |= {(section, cell.entry["name"]): cell for cell in own}
        for definition in [cell.entry for cell in own] or [entry]:
            origins[section, len(entries)] = section, index
            entries.append(definition)
    document.origins |= origins
    return entries


def _explained(document: Document, content: Any, error: ValidationError) -> str:
    causes: dict[Place, list[str]] = {}
    for detail in error.errors():
        place = _written(content, detail["loc"] + detail.get("ctx", {}).get("place", ()))
        causes.setdefault(place, []).append(_cause(detail))
    # A list whose only entry is refused is also reported as empty.
    own = {
        place: found
        for place, found in causes.items()
        if not any(
            other != place and other[: len(place)] == place and "at least" in found[0]
            for other in causes
        )
    }
    lines = [
        document.message(place, "; or ".join(dict.fromkeys(found))) for place, found in own.items()
    ]
    return "\n".join(list(dict.fromkeys(lines))[:_MOST_ERRORS])


def _written(content: Any, location: Place) -> Place:
    """`location` without the names that pydantic adds for the branches of a union."""
    place: list[str | int] = []
    for part in location:
        in_list = isinstance(content, list) and isinstance(part, int) and part < len(content)
        if in_list or (isinstance(content, dict) and part in content):
            content = content[part]
            place.append(part)
    return tuple(place)


def _cause(detail: ErrorDetails) -> str:
    message, value = detail["msg"].removeprefix("Value error, "), detail["input"]
    match detail["type"]:
        case "refused" | "value_error":
            return message
        case "missing":
            return f"`{detail['loc'][-1]}` is missing"
        case "literal_error" if isinstance(value, str):
            return unknown(
                "value",
                value,
                [
                    word.strip("'")
                    for word in detail["ctx"]["expected"].replace(" or ", ", ").split(", ")
                ],
            )
        case "tuple_type":
            message = "Input should be a list"
        case "model_type" | "dict_type":
            message = "Input should be a block of keys"
    shown = (
        ""
        if isinstance(value, dict | list)
        else f", not {'nothing' if value is None else repr(value)}"
    )
    return message.replace("Input should", "should").replace("Tuple should", "should") + shown
