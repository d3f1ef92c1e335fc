"""A suite as plain values, with the line of its YAML file that each came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from numbers import Integral, Real
from pathlib import Path, PurePath
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.scalarbool import ScalarBoolean

from benchmarks.errors import InputError

MOST_BYTES = 1 << 20
MOST_DEPTH = 32
MOST_VALUES = 200_000

_OLD_BOOLEANS = ("yes", "no", "on", "off")
_FREE_BLOCKS = {"args", "model", "search", "per_task", "grid"}
"""Their values go to other people's code, which may not check them."""

Place = tuple[str | int, ...]


@dataclass
class Document:
    name: str
    content: Any = None
    origins: dict[Place, Place] = field(default_factory=dict)
    """The written entry that each of the suite's tasks and modes comes from."""
    _lines: dict[Place, int] = field(default_factory=dict)
    _values: int = 0

    @classmethod
    def read(cls, path: Path, name: str) -> Document:
        document, yaml = cls(name), YAML()
        yaml.max_depth, yaml.preserve_quotes = MOST_DEPTH, True
        try:
            with path.open("rb") as file:
                source = file.read(MOST_BYTES + 1)
        except OSError as error:
            raise InputError(f"cannot read {name}: {error.strerror}") from None
        if len(source) > MOST_BYTES:
            raise InputError(f"{name} is over 1 MiB, the limit for a suite")
        try:
            parsed = yaml.load(source)
        except (YAMLError, ValueError, KeyError, TypeError) as error:
            raise InputError(_syntax_message(name, source, error)) from None
        document.content = document._plain(parsed, ())
        return document

    @classmethod
    def of(cls, content: Mapping[str, Any], name: str) -> Document:
        """A suite that was built in Python."""
        document = cls(name)
        document.content = document._plain(content, ())
        return document

    def message(self, place: Place, cause: str) -> str:
        """`file:line: place: cause`, at the nearest line that the file really has."""
        place = self.origins.get(place[:2], place[:2]) + place[2:]
        known = (place[:end] for end in range(len(place), 0, -1) if place[:end] in self._lines)
        line = next((f":{self._lines[prefix]}" for prefix in known), "")
        path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in place)
        return ": ".join(filter(None, [f"{self.name}{line}", path.removeprefix("."), cause]))

    def _plain(self, node: Any, place: Place) -> Any:
        # Aliases let a small file stand for a huge or an endless one.
        self._values += 1
        if self._values > MOST_VALUES or len(place) > MOST_DEPTH:
            raise InputError(
                f"{self.name} expands to over {MOST_VALUES:,} values or {MOST_DEPTH} levels, "
                "the limits for a suite"
            )
        if isinstance(node, Mapping):
            return {str(key): self._child(node, key, (*place, str(key))) for key in node}
        if isinstance(node, Sequence) and not isinstance(node, str | bytes):
            return [self._child(node, index, (*place, index)) for index in range(len(node))]
        if isinstance(node, bool | ScalarBoolean):
            return bool(node)
        if isinstance(node, Real):
            return int(node) if isinstance(node, Integral) else float(node)
        is_bare_word = type(node) is str and bool(self._lines)
        if is_bare_word and node.lower() in _OLD_BOOLEANS and _FREE_BLOCKS & set(place):
            cause = f"{node} is text in YAML 1.2, and any text counts as true. Write true or false"
            raise InputError(self.message(place, f"{cause}, or quote it"))
        # A date is text to a suite: `name: 2027-01-02`.
        if isinstance(node, str | date | PurePath):
            return str(node)
        if node is not None:
            cause = f"should be a number, text, a list or a block, not a {type(node).__name__}"
            raise InputError(self.message(place, cause))
        return None

    def _child(self, parent: Any, key: Any, place: Place) -> Any:
        positions = getattr(getattr(parent, "lc", None), "data", None) or {}
        if key in positions:
            self._lines[place] = positions[key][0] + 1
        return self._plain(parent[key], place)


def _syntax_message(name: str, source: bytes, error: Exception) -> str:
    mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None)
    if mark is not None and problem:
        line = b"".join(source.splitlines()[mark.line : mark.line + 1]).decode(errors="replace")
        # The line's repr shows what an editor hides, such as a no-break space.
        cause = f"{problem.splitlines()[0]}, in {line[:100]!r}"
        tab = ". YAML is indented with spaces, not tabs" if line.startswith("\t") else ""
        return f"{name}:{mark.line + 1}: not valid YAML: {cause}{tab}"
    return f"{name}: not valid YAML in UTF-8: {' '.join(str(error).split())}"
