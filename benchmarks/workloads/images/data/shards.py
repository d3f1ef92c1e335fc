"""What every reader yields: labelled images, not yet decoded, and the split they belong to."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks.errors import InputError

_SPLIT_NAMES = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev", "eval"),
    "test": ("test", "testing"),
}


class Picture(NamedTuple):
    name: str
    """What to call it in an error."""
    content: Any
    """A file's path or bytes, a Pillow image, or an array."""


@dataclass(frozen=True)
class Shard:
    split: str
    origin: str
    """What to call it in an error."""
    labels: NDArray[Any]
    """Whole numbers, which stay floats if they came so, or names."""
    images: NDArray[Any] | Callable[[], Iterable[Picture]]
    """An (N, H, W, C) array, or a function that starts a pass over the images."""

    def __post_init__(self) -> None:
        if isinstance(self.images, np.ndarray) and len(self.images) != len(self.labels):
            raise InputError(
                f"{self.origin} has {len(self.images)} images but {len(self.labels)} labels"
            )


def shard_of_files(split: str, origin: object, files: Sequence[str], labels: object) -> Shard:
    return Shard(split, str(origin), np.array(labels), lambda: (Picture(f, f) for f in files))


def words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", name.lower())


def split_named(name: str) -> str | None:
    """The split that a name such as `x_train` or `valid-00000-of-00001` speaks of, if just one."""
    splits = [split for split, names in _SPLIT_NAMES.items() if set(names) & set(words(name))]
    return splits[0] if len(splits) == 1 else None


def split_of_file(file: Path, root: Path) -> str | None:
    """The split in the file's name, or else in that of the nearest folder below `root`."""
    return next(filter(None, map(split_named, reversed(file.relative_to(root).parts))), None)


def train_and_test(shards: list[Shard]) -> list[Shard]:
    """Without `val`: that is the test split if there is no other, or else more training rows."""
    labelled = [shard for shard in shards if not _is_unlabelled_test(shard)]
    role = "train" if any(shard.split == "test" for shard in labelled) else "test"
    own = [shard for shard in labelled if shard.split != "val"]
    return own + [replace(shard, split=role) for shard in labelled if shard.split == "val"]


def _is_unlabelled_test(shard: Shard) -> bool:
    # Hugging Face marks a competition's hidden labels with -1.
    return shard.split == "test" and bool(np.all(shard.labels == -1))


def as_labels(values: object, origin: str) -> NDArray[Any]:
    """One integer or name for each image, from a list, a column or one-hot rows."""
    labels = np.asarray(values)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.ndim != 1:
        raise InputError(f"{origin}: labels of shape {labels.shape}. Give each image one class")
    if labels.dtype.kind in "US":
        return labels.astype(str)
    if labels.dtype.kind not in "biuf" or not (np.isfinite(labels) & (labels % 1 == 0)).all():
        raise InputError(
            f"{origin}: each label must be a whole number or a name, and none missing. To predict "
            "a measurement from images, write a `workload: file.py:build` (docs/workloads.md)"
        )
    return labels.astype(np.float64 if labels.dtype.kind == "f" else np.int64)


@contextmanager
def reading(what: object) -> Iterator[None]:
    """Name the file when a decoder fails on it. Between them, decoders raise nearly every type."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"cannot read {what}: {error}. Replace or remove it") from error
