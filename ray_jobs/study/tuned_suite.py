"""The searches' winners, written out as a plain suite."""

import io
import itertools
from typing import Any

from ruamel.yaml import YAML

from analysis.store import Manifest
from benchmarks.suite import SuiteFile

TUNED_SUITE = "tuned.yaml"


def tuned_suite(file: SuiteFile, manifest: Manifest) -> bytes:
    """The suite as written, with each task's winning settings in place of the search."""
    searches = {search.mode: search for search in manifest.searches}
    modes: list[Any] = []
    indexed = enumerate(file.suite.modes)
    for _, group in itertools.groupby(indexed, lambda one: file.document.origins["modes", one[0]]):
        indices, cells = zip(*group, strict=True)
        written = file.written("modes", indices[0])
        if not any(mode.name in searches for mode in cells):
            modes.append(written)
            continue
        for mode in cells:
            search, cell = searches[mode.name], file.cells.get(("modes", mode.name))
            values = {candidate.name: candidate.values for candidate in search.candidates}
            chosen = {
                task: mode.per_task.get(task, {}) | values[winner]
                for task, winner in search.winners.items()
            }
            # Each cell of a grid has its own winners, and so is written out by itself.
            block = {k: v for k, v in (cell.entry if cell else written).items() if k != "search"}
            modes.append(block | {"per_task": mode.per_task | chosen})
    content = {"name": file.suite.name, **file.document.content, "tuning": False}
    if file.cells:
        content["baseline"] = manifest.baseline
    text, yaml = io.BytesIO(), YAML()
    yaml.representer.ignore_aliases = lambda _: True
    yaml.dump(content | {"modes": modes}, text)
    return text.getvalue()
