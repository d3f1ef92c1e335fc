"""The cached form of a data set: all its splits, end to end, in one uint8 array."""

import hashlib
import json
import math
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress, islice
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from benchmarks.errors import InputError
from benchmarks.workloads.files.progress import progress_bar
from benchmarks.workloads.files.spelling import lookalikes
from benchmarks.workloads.images.data.depth import Depth
from benchmarks.workloads.images.data.pixels import Shape, decode_all
from benchmarks.workloads.images.data.shards import Picture, Shard

FORMAT = 2
"""Raise it with any change to what is written, or to how pictures are decoded."""
_BLOCK_BYTES = 1 << 21


@dataclass(frozen=True, eq=False)
class Decoded:
    folder: Path
    fingerprint: str
    classes: int
    splits: dict[str, range]
    images: NDArray[np.uint8]
    """(N, C, H, W), memory-mapped, so the workers on a node share one copy."""
    labels: NDArray[np.int64]
    moments: NDArray[np.int64]
    """(N, 2, C): the sums of each image's values, and of their squares."""

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            about = json.loads((folder / "about.json").read_text())
            images, labels, moments = (
                np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))
                for name in ("images", "labels", "moments")
            )
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"the cache in {folder} is damaged: {error}. Delete it") from error
        splits = {name: range(*ends) for name, ends in about["splits"].items()}
        return cls(folder, about["fingerprint"], about["classes"], splits, images, labels, moments)

    def rows(self, split: str) -> NDArray[np.int64]:
        return np.arange(self.splits[split].start, self.splits[split].stop)

    def mean_and_deviation(self, rows: NDArray[np.int64]) -> NDArray[np.float64]:
        """Of each channel over these rows. A constant channel has deviation 1."""
        pixels = len(rows) * math.prod(self.images.shape[2:])
        mean, square = self.moments[rows].sum(axis=0) / pixels
        variance = square - mean**2
        return np.array([mean, np.sqrt(np.where(variance > 0, variance, 1))])


def number_classes(shards: list[Shard]) -> tuple[list[Shard], int]:
    """Labels as places in the sorted list of the training classes, and the length of that list."""
    known = np.unique(np.concatenate([s.labels for s in shards if s.split == "train"]))
    _refuse_doubtful(known, shards[0].origin)
    for shard in shards:
        if len(strangers := shard.labels[~np.isin(shard.labels, known)]):
            raise InputError(
                f"{shard.origin}: class {strangers[0].item()!r} has no training images. "
                "Add some, or remove the class"
            )
    return [replace(s, labels=np.searchsorted(known, s.labels)) for s in shards], len(known)


def _refuse_doubtful(classes: NDArray[Any], origin: str) -> None:
    if classes.dtype.kind == "U" and (alike := lookalikes(classes.tolist())):
        names = " and ".join(map(ascii, alike[0]))
        raise InputError(f"{origin}: the classes {names} may be one. Spell them alike, or apart")
    if classes.dtype.kind == "f" and not _just_numbered(classes):
        some = ", ".join(map(str, classes[:4].tolist())) + ", ..." * (len(classes) > 4)
        raise InputError(
            f"{origin}: the labels {some} look like measurements, and each would become a class. "
            "If they are classes, store them as integers or names. To predict a number from "
            "images, write a `workload: file.py:build` (docs/workloads.md)"
        )


def _just_numbered(classes: NDArray[Any]) -> bool:
    """Whether they count from 0 or 1, with one in ten absent at most, or are signs."""
    counts_up = classes[0] in (0, 1) and len(classes) >= 0.9 * (classes[-1] - classes[0] + 1)
    return counts_up or set(classes.tolist()) <= {-1, 0, 1}


def write_decoded(
    folder: Path, title: str, shards: list[Shard], shape: Shape, depth: Depth, classes: int
) -> None:
    """Decode the images whose label is in range(classes)."""
    order = dict.fromkeys(["train", *(shard.split for shard in shards)])
    shards = [shard for split in order for shard in shards if shard.split == split]
    labels = np.concatenate([shard.labels[shard.labels < classes] for shard in shards])
    about: dict[str, Any] = {"classes": classes, "splits": _ends(shards, classes)}
    content = hashlib.sha256(json.dumps([shape, about]).encode() + labels.astype("<i8").tobytes())
    _refuse_without_room(folder, title, len(labels) * math.prod(shape))
    moments = []
    task = f"Decoding {title}: {len(labels):,} images at {shape.height}x{shape.width}"
    # Written, not mapped: a full disk is then an error and not a bus fault.
    with (folder / "images.npy").open("wb") as file, progress_bar(task, len(labels)) as advance:
        header = {"descr": "|u1", "fortran_order": False, "shape": (len(labels), *shape)}
        np.lib.format.write_array_header_1_0(file, header)
        for block in (b for shard in shards for b in _blocks(shard, shape, depth, classes)):
            planes = np.ascontiguousarray(block.transpose(0, 3, 1, 2))
            file.write(planes.data)
            content.update(planes.data)
            moments.append(_moments(planes))
            advance(len(planes))
    np.save(folder / "labels.npy", labels.astype(np.int64))
    np.save(folder / "moments.npy", np.concatenate(moments))
    about["fingerprint"] = content.hexdigest()[:16]
    (folder / "about.json").write_text(json.dumps(about))


def _refuse_without_room(folder: Path, title: str, size: int) -> None:
    if size > (free := shutil.disk_usage(folder).free):
        raise InputError(
            f"{title} takes {size / 1e9:,.1f} GB decoded, and {folder.parent} has "
            f"{free / 1e9:,.1f} GB free. Make room, or set a smaller `size`"
        )


def _ends(shards: list[Shard], classes: int) -> dict[str, list[int]]:
    ends: dict[str, list[int]] = {}
    row = 0
    for shard in shards:
        bounds = ends.setdefault(shard.split, [row, row])
        bounds[1] = row = row + int((shard.labels < classes).sum())
    for shard in shards:
        if len(set(ends[shard.split])) == 1:
            raise InputError(f"{shard.origin} has no images of the first {classes} classes")
    return ends


def _blocks(shard: Shard, shape: Shape, depth: Depth, classes: int) -> Iterator[NDArray[np.uint8]]:
    """The kept images as (N, H, W, C) arrays of bounded size."""
    kept = shard.labels < classes
    count = max(1, _BLOCK_BYTES // math.prod(shape))
    images = shard.images
    if not isinstance(images, np.ndarray):
        pictures = compress(images(), kept)
    elif images.shape[1:] != (shape.height, shape.width, shape.channels):
        pictures = compress((Picture(shard.origin, image) for image in images), kept)
    else:
        rows = np.flatnonzero(kept)
        for start in range(0, len(rows), count):
            yield depth.to_bytes(images[rows[start : start + count]])
        return
    while block := decode_all(islice(pictures, count), shape, depth):
        yield np.stack(block)


def _moments(planes: NDArray[np.uint8]) -> NDArray[np.int64]:
    powers = planes, np.square(planes, dtype=np.uint16)
    return np.stack([power.sum(axis=(2, 3), dtype=np.int64) for power in powers], axis=1)
