"""The kinds of data that a task's `dataset` block can name. A new kind is added here."""

from collections.abc import Mapping
from typing import Any

from benchmarks.errors import unknown
from benchmarks.settings import refusal
from benchmarks.workloads.factory import WorkloadFactory
from benchmarks.workloads.images.data import BUILT_IN_IMAGES, ImageSource
from benchmarks.workloads.images.workload import ImageFactory
from benchmarks.workloads.tables.source import BUILT_IN_TABLES, TableSource
from benchmarks.workloads.tables.workload import TableFactory
from benchmarks.workloads.text.source import BUILT_IN_TEXTS, TextSource
from benchmarks.workloads.text.workload import TextFactory

Source = ImageSource | TableSource | TextSource
FACTORIES: dict[type, type[WorkloadFactory]] = {
    ImageSource: ImageFactory,
    TableSource: TableFactory,
    TextSource: TextFactory,
}
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def parse_source(block: Any) -> Source:
    """The kind is chosen first, so that an error speaks of one kind and not of all."""
    if isinstance(block, Source):
        return block
    if isinstance(block, str):
        block = {"name": block}
    if not isinstance(block, Mapping):
        raise refusal("give a built-in name, or a block such as {path: data/pets}")
    name, built_in = block.get("name"), [*BUILT_IN_IMAGES, *BUILT_IN_TABLES, *BUILT_IN_TEXTS]
    if name is not None and name not in built_in:
        raise refusal(unknown("data set", name, built_in))
    if name in list(BUILT_IN_TEXTS) or "text" in block or "tokenizer" in block:
        return TextSource.model_validate(block)
    is_table = name in list(BUILT_IN_TABLES) or "target" in block or "kind" in block
    is_table |= str(block.get("path")).lower().endswith(_TABLE_SUFFIXES)
    return (TableSource if is_table else ImageSource).model_validate(block)
