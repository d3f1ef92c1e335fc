"""Parquet files in the Hugging Face image layout: a column of encoded images, and one of labels."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.errors import InputError, unknown
from benchmarks.workloads.images.data.shards import Picture, Shard, as_labels, reading

_LABEL_COLUMNS = ("label", "fine_label", "labels", "class", "target")


def read_parquets(splits: dict[Path, str], label: str | None = None) -> list[Shard]:
    """`splits` gives each file's split, and `label` the column of labels if it is unusual."""
    _refuse_gaps(list(splits))
    return [_read(file, split, label) for file, split in splits.items()]


def _refuse_gaps(files: list[Path]) -> None:
    series: dict[tuple[Path, str, int], list[Path]] = {}
    for file in files:
        if match := re.match(r"(.*)-\d+-of-(\d+)", file.name):
            series.setdefault((file.parent, match[1], int(match[2])), []).append(file)
    for (folder, name, expected), present in series.items():
        if len(present) != expected:
            raise InputError(
                f"{folder} has {len(present)} of the {expected} {name!r} files. "
                "Supply each once, or rename these to use only them"
            )


def _read(file: Path, split: str, label: str | None) -> Shard:
    with reading(file), pq.ParquetFile(file) as table:
        images = _image_column(file, table.schema_arrow)
        label = _label_column(file, [n for n in table.schema_arrow.names if n != images], label)
        values = table.read([label])[label].to_pylist()
    if split == "test" and all(value is None for value in values):
        values = [-1] * len(values)
    with reading(f"column {label!r} of {file}"):
        labels = as_labels(values, f"{file}, column {label!r}")
    if split != "test" and -1 in values:
        raise InputError(
            f"row {values.index(-1)} of {file} has label -1, for none. Remove such rows"
        )
    return Shard(split, str(file), labels, partial(_pictures, file, images))


def _image_column(file: Path, schema: pa.Schema) -> str:
    names = [field.name for field in schema if _holds_images(field.type)]
    usual = [name for name in names if name in ("image", "img")]
    if len(usual or names) != 1:
        raise InputError(
            f"{file} needs one column of encoded images, or one named 'image' among several. "
            f"Its columns are: {', '.join(schema.names)}"
        )
    return (usual or names)[0]


def _holds_images(kind: pa.DataType) -> bool:
    if pa.types.is_struct(kind):
        return "bytes" in kind.names
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _label_column(file: Path, names: list[str], wanted: str | None) -> str:
    if wanted is not None and wanted not in names:
        raise InputError(f"{file}: {unknown('label column', wanted, names)}")
    found = wanted or next((name for name in _LABEL_COLUMNS if name in names), None)
    if found is None:
        raise InputError(
            f"{file} has no column named 'label'. Set `label` to one of: {', '.join(names)}"
        )
    return found


def _pictures(file: Path, column: str) -> Iterator[Picture]:
    with reading(file), pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as table:
        batches = table.iter_batches(64, columns=[column])
        for row, cell in enumerate(cell for batch in batches for cell in batch[0].to_pylist()):
            content = cell["bytes"] if isinstance(cell, dict) else cell
            if content is None:
                raise InputError(f"row {row} of {file} holds no image bytes. Embed the images")
            yield Picture(f"row {row} of {file}", content)
