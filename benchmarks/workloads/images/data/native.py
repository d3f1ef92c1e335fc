"""The built-in data sets as their makers publish them.

A `find` function picks the data set's files from a listing, or none if it is not there. The
matching `read` function takes what it picked.
"""

import gzip
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.errors import InputError
from benchmarks.workloads.images.data.cifar_pickle import read_cifar_pickle
from benchmarks.workloads.images.data.pixels import as_images
from benchmarks.workloads.images.data.shards import Shard, as_labels, reading, shard_of_files

STANDARD_CORRUPTIONS = (
    *("gaussian_noise", "shot_noise", "impulse_noise"),
    *("defocus_blur", "glass_blur", "motion_blur", "zoom_blur"),
    *("snow", "frost", "fog", "brightness"),
    *("contrast", "elastic_transform", "pixelate", "jpeg_compression"),
)
EXTRA_CORRUPTIONS = ("speckle_noise", "gaussian_blur", "spatter", "saturate")
_SEVERITIES = 5
_SPLITS = ("train", "test")


def _named(files: Sequence[str], *patterns: str) -> list[str]:
    """The first file whose name fits each pattern, or none unless every pattern has one."""
    found = [next(filter(re.compile(f"/{p}$").search, files), "") for p in patterns]
    return found if all(found) else []


def read_digits() -> list[Shard]:
    from sklearn.datasets import load_digits

    digits = load_digits()
    return [Shard("train", "digits", digits.target, as_images(digits.images / 16, "digits"))]


def find_idx(files: Sequence[str]) -> list[str]:
    parts = [f"{s}-{kind}" for s in ("train", "t10k") for kind in ("images.idx3", "labels.idx1")]
    return _named(files, *(rf"{part}-ubyte(\.gz)?" for part in parts))


def read_idx(files: Sequence[str]) -> list[Shard]:
    return [
        Shard(split, images, as_labels(_idx(labels), labels), as_images(_idx(images), images))
        for split, images, labels in zip(_SPLITS, files[::2], files[1::2], strict=True)
    ]


def _idx(file: str) -> NDArray[np.uint8]:
    with reading(file):
        content = Path(file).read_bytes()
        if file.endswith(".gz"):
            content = gzip.decompress(content)
        if content[:3] != b"\0\0\x08":
            raise ValueError("it is not an IDX file of bytes")
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape.tolist())


def find_cifar(files: Sequence[str]) -> list[str]:
    return _named(files, *_SPLITS) or _named(files, r"train\.bin", r"test\.bin")


def read_cifar(files: Sequence[str]) -> list[Shard]:
    shards = []
    for split, file in zip(_SPLITS, files, strict=True):
        with reading(file):
            if file.endswith(".bin"):
                records = np.fromfile(file, np.uint8).reshape(-1, 2 + 3 * 32 * 32)
                pixels, labels = records[:, 2:], records[:, 1].tolist()
            else:
                pixels, labels = read_cifar_pickle(Path(file))
            images = as_images(pixels.reshape(-1, 3, 32, 32), file)
        shards.append(Shard(split, file, as_labels(labels, file), images))
    return shards


def find_corruptions(files: Sequence[str]) -> list[str]:
    names = ("labels", *STANDARD_CORRUPTIONS, *EXTRA_CORRUPTIONS)
    return [file for name in names for file in _named(files, rf"{name}\.npy")]


def read_corruptions(files: Sequence[str]) -> list[Shard]:
    if absent := {"labels", *STANDARD_CORRUPTIONS} - {Path(file).stem for file in files}:
        names = ", ".join(f"{name}.npy" for name in sorted(absent))
        raise InputError(f"{Path(files[0]).parent} lacks {names}. Unpack CIFAR-100-C.tar again")
    with reading(files[0]):
        labels = np.split(as_labels(np.load(files[0]), files[0]), _SEVERITIES)
    shards = []
    for file in files[1:]:
        with reading(file):
            blocks = np.split(as_images(np.load(file, mmap_mode="r"), file), _SEVERITIES)
        for level, images in enumerate(blocks):
            shards.append(
                Shard(f"test-c/{Path(file).stem}/{level + 1}", file, labels[level], images)
            )
    return shards


def find_svhn(files: Sequence[str]) -> list[str]:
    return _named(files, *(rf"{split}_32x32\.mat" for split in _SPLITS))


def read_svhn(files: Sequence[str]) -> list[Shard]:
    from scipy.io import loadmat

    shards = []
    for split, file in zip(_SPLITS, files, strict=True):
        with reading(file):
            content = loadmat(file)
            labels = as_labels(content["y"], file)
            images = as_images(content["X"].transpose(3, 0, 1, 2), file)
        shards.append(Shard(split, file, np.where(labels == 10, 0, labels), images))
    return shards


def _first_copy(files: Sequence[str], pattern: str) -> list[re.Match[str]]:
    """One match for each picture, in the order of their names: mirrors often nest a second copy."""
    matches = filter(None, map(re.compile(pattern, re.IGNORECASE).search, reversed(files)))
    by_name = {match["name"]: match for match in matches}
    return [by_name[name] for name in sorted(by_name)]


_TINY_TRAIN = r"/train/(?P<label>n\d+)/(images/)?(?P<name>[^/]+)\.jpe?g$"
# People often sort val/ into a folder for each class, for torchvision's ImageFolder.
_TINY_VAL = r"/val/(images/)?((?P<label>n\d+)/(images/)?)?(?P<name>[^/]+)\.jpe?g$"


def find_tiny_imagenet(files: Sequence[str]) -> list[str]:
    train, val = ([m.string for m in _first_copy(files, p)] for p in (_TINY_TRAIN, _TINY_VAL))
    return train + val + _named(files, r"val_annotations\.txt") if train and val else []


def read_tiny_imagenet(files: Sequence[str]) -> list[Shard]:
    annotated = {}
    for file in _named(files, r"val_annotations\.txt"):
        with reading(file):
            lines = filter(None, map(str.split, Path(file).read_text().splitlines()))
            annotated = {Path(line[0]).stem: line[1] for line in lines}
    train, val = _first_copy(files, _TINY_TRAIN), _first_copy(files, _TINY_VAL)
    numbers = {wnid: i for i, wnid in enumerate(sorted({match["label"] for match in train}))}

    def number(match: re.Match[str]) -> int:
        wnid = match["label"] or annotated.get(match["name"])
        if wnid not in numbers:
            cause = f"train/ has no class {wnid}" if wnid else "val_annotations.txt lacks it"
            raise InputError(f"cannot label {match.string}: {cause}. Unpack the data set again")
        return numbers[wnid]

    return [
        shard_of_files(split, "tiny-imagenet", [m.string for m in found], list(map(number, found)))
        for split, found in zip(_SPLITS, (train, val), strict=True)
    ]


_CALTECH = r"/(?P<label>\d{3})\.[^/]+/(?P<name>\d{3}_\d+)\.jpg$"


def find_caltech(files: Sequence[str]) -> list[str]:
    return [match.string for match in _first_copy(files, _CALTECH)]


def read_caltech(files: Sequence[str]) -> list[Shard]:
    found = _first_copy(files, _CALTECH)
    labels = [int(match["label"]) - 1 for match in found]
    return [shard_of_files("train", "caltech256", [match.string for match in found], labels)]
