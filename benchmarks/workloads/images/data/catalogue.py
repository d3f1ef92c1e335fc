"""The built-in data sets: their shapes, their layouts and their public addresses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmarks.workloads.files.download import Download
from benchmarks.workloads.images.data import native
from benchmarks.workloads.images.data.pixels import Shape
from benchmarks.workloads.images.data.shards import Shard


@dataclass(frozen=True)
class Published:
    classes: int
    shape: Shape
    """What the images are decoded to unless a task sets `size`."""
    find: Callable[[Sequence[str]], list[str]]
    read: Callable[[Sequence[str]], list[Shard]]
    downloads: tuple[Download, ...]
    as_parquet: bool = True


def _at(site: str, checksums: dict[str, str]) -> tuple[Download, ...]:
    return tuple(Download(file, f"{site}/{file}", md5) for file, md5 in checksums.items())


def _idx(site: str, *checksums: str) -> Published:
    files = [f"{s}-{k}-ubyte.gz" for s in ("train", "t10k") for k in ("images-idx3", "labels-idx1")]
    downloads = _at(site, dict(zip(files, checksums, strict=True)))
    return Published(10, Shape(1, 28, 28), native.find_idx, native.read_idx, downloads)


CATALOGUE = {
    "mnist": _idx(
        "https://ossci-datasets.s3.amazonaws.com/mnist",
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    ),
    "fashion-mnist": _idx(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    ),
    "cifar100": Published(
        100,
        Shape(3, 32, 32),
        native.find_cifar,
        native.read_cifar,
        _at(
            "https://www.cs.toronto.edu/~kriz",
            {"cifar-100-python.tar.gz": "eb9058c3a382ffc7106e4002c42a8d85"},
        ),
    ),
    "cifar100-c": Published(
        100,
        Shape(3, 32, 32),
        native.find_corruptions,
        native.read_corruptions,
        _at(
            "https://zenodo.org/records/3555552/files",
            {"CIFAR-100-C.tar": "11f0ed0f1191edbf9fa23466ae6021d3"},
        ),
        as_parquet=False,
    ),
    "svhn": Published(
        10,
        Shape(3, 32, 32),
        native.find_svhn,
        native.read_svhn,
        _at(
            "http://ufldl.stanford.edu/housenumbers",
            {
                "train_32x32.mat": "e26dedcc434d2e4c54c9b2d4a06d8373",
                "test_32x32.mat": "eb5a983be6a315427106f1b164d9cef3",
            },
        ),
    ),
    "tiny-imagenet": Published(
        200,
        Shape(3, 64, 64),
        native.find_tiny_imagenet,
        native.read_tiny_imagenet,
        _at(
            "http://cs231n.stanford.edu",
            {"tiny-imagenet-200.zip": "90528d7ca1a48142e341f4ef8d21d0de"},
        ),
    ),
    "caltech256": Published(
        257,
        Shape(3, 64, 64),
        native.find_caltech,
        native.read_caltech,
        _at(
            "https://data.caltech.edu/records/nyy15-4j048/files",
            {"256_ObjectCategories.tar": "67b4f42ca05d46448c6bb8ecd2220f6d"},
        ),
        as_parquet=False,
    ),
}

BUILT_IN_IMAGES = ("digits", *CATALOGUE)
