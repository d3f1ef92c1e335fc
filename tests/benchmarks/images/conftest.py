"""Tiny data sets in each published layout, and ways to open them."""

import gzip
import io
import pickle
import shutil
import struct
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from PIL import Image
from scipy.io import savemat

from benchmarks.paths import Paths
from benchmarks.workloads.files.download import Download
from benchmarks.workloads.images.augment import Augmentation
from benchmarks.workloads.images.data import ImageSource
from benchmarks.workloads.supervised.data import Holdout

CORRUPTIONS = """brightness contrast defocus_blur elastic_transform fog frost gaussian_blur
    gaussian_noise glass_blur impulse_noise jpeg_compression motion_blur pixelate saturate
    shot_noise snow spatter speckle_noise zoom_blur""".split()  # noqa: SIM905


class Split(NamedTuple):
    images: np.ndarray
    """(N, H, W, C)"""
    labels: np.ndarray


def noise(count, side, channels, classes):
    """Labels rise, so that the rows are in the order of a folder for each class."""
    images = np.random.default_rng(count).integers(0, 256, (count, side, side, channels), np.uint8)
    return Split(images, np.arange(count) * min(classes, count) // count)


def encoded(image, kind="PNG"):
    stream = io.BytesIO()
    Image.fromarray(image[..., 0] if image.shape[2] == 1 else image).save(stream, kind)
    return stream.getvalue()


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def put_jpeg(path, image, grey):
    """Leaves in `image` what the file decodes to."""
    put(path, encoded(image[..., :1] if grey else image, "JPEG"))
    with Image.open(path) as saved:
        image[:] = saved.convert("RGB")


def idx(folder, splits, packed):
    for prefix, (images, labels) in zip(("train", "t10k"), splits.values(), strict=True):
        for kind, array in (("images-idx3", images[..., 0]), ("labels-idx1", labels)):
            header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
            content = header + array.astype(np.uint8).tobytes()
            name = f"{prefix}-{kind}-ubyte" + ".gz" * packed
            put(folder / name, gzip.compress(content) if packed else content)


def cifar(folder, splits, packed):
    for name, (images, labels) in splits.items():
        rows = images.transpose(0, 3, 1, 2).reshape(len(images), -1)
        batch = {b"data": rows, b"fine_labels": labels.tolist(), b"coarse_labels": [0] * len(rows)}
        put(folder / "cifar-100-python" / name, pickle.dumps(batch, protocol=2))


def corrupted(folder, splits, packed):
    images, labels = splits["test"]
    (folder / "CIFAR-100-C").mkdir()
    np.save(folder / "CIFAR-100-C/labels.npy", np.tile(labels, 5).astype(np.uint8))
    for number, name in enumerate(CORRUPTIONS):
        levels = [images ^ (5 * number + level) for level in range(1, 6)]
        np.save(folder / f"CIFAR-100-C/{name}.npy", np.concatenate(levels))
        splits |= {f"test-c/{name}/{i}": Split(x, labels) for i, x in enumerate(levels, 1)}


def svhn(folder, splits, packed):
    for name, (images, labels) in splits.items():
        digits = np.where(labels == 0, 10, labels).astype(np.uint8)[:, None]
        savemat(folder / f"{name}_32x32.mat", {"X": images.transpose(1, 2, 3, 0), "y": digits})


def tiny_imagenet(folder, splits, packed):
    root = folder / "tiny-imagenet-200"
    wnids = [f"n{1000 + label:08}" for label in range(splits["train"].labels.max() + 1)]
    put(root / "wnids.txt", "\n".join(reversed(wnids)).encode())
    for row, (image, label) in enumerate(zip(*splits["train"], strict=True)):
        wnid = wnids[label]
        put_jpeg(root / f"train/{wnid}/images/{wnid}_{row:04}.JPEG", image, grey=row == 1)
        put(root / f"train/{wnid}/{wnid}_boxes.txt", b"")
    lines = []
    for row, (image, label) in enumerate(zip(*splits["test"], strict=True)):
        put_jpeg(root / f"val/images/val_{row:04}.JPEG", image, grey=row == 1)
        lines.append(f"val_{row:04}.JPEG\t{wnids[label]}\t0\t0\t63\t63\n")
    put(root / "val/val_annotations.txt", "".join(reversed(lines)).encode())
    put(root / "test/images/test_0.JPEG", encoded(splits["test"].images[0], "JPEG"))


def caltech(folder, splits, packed):
    root = folder / "256_ObjectCategories"
    del splits["test"]
    for row, (image, label) in enumerate(zip(*splits["train"], strict=True)):
        number = f"{label + 1:03}"
        put_jpeg(root / f"{number}.thing/{number}_{row:04}.jpg", image, grey=row == 1)
    put(root / "001.thing/RENAME2", b"#!/usr/bin/perl")
    put(root / "002.thing/greg/vision309/002_9999.jpg", encoded(image, "JPEG"))


# The writer, the side, the channels, the classes, and the ending of the published archive.
LAYOUTS = {
    "mnist": (idx, 28, 1, 10, None),
    "fashion-mnist": (idx, 28, 1, 10, None),
    "cifar100": (cifar, 32, 3, 100, "gztar"),
    "cifar100-c": (corrupted, 32, 3, 100, "tar"),
    "svhn": (svhn, 32, 3, 10, None),
    "tiny-imagenet": (tiny_imagenet, 64, 3, 200, "zip"),
    "caltech256": (caltech, 64, 3, 257, "tar"),
}


@pytest.fixture
def write_native():
    """`write_native(name, data_dir)` fills DIR/NAME, and returns each split's images and labels."""

    def write(name, data_dir, *, packed=True, train=40, test=10):
        writer, side, channels, classes, archive = LAYOUTS[name]
        splits = {
            "train": noise(train, side, channels, classes),
            "test": noise(test, side, channels, classes),
        }
        if name == "cifar100-c":
            write("cifar100", data_dir, packed=packed, train=train, test=test)
        folder = Path(data_dir) / name
        folder.mkdir(parents=True, exist_ok=True)
        if not (packed and archive):
            writer(folder, splits, packed)
            return splits
        with tempfile.TemporaryDirectory() as loose:
            writer(Path(loose), splits, packed)
            (top,) = Path(loose).iterdir()
            shutil.make_archive(str(folder / top.name), archive, loose, top.name)
        return splits

    return write


@pytest.fixture
def write_parquet():
    """`write_parquet(path, images, labels)` saves (N, H, W, C) images as Hugging Face does."""

    def write(path, images, labels, columns=("image", "label")):
        cells = [{"bytes": encoded(image), "path": None} for image in images]
        path.parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table([cells, labels], names=columns), path, row_group_size=7)

    return write


@pytest.fixture
def paths(tmp_path):
    (tmp_path / "suite").mkdir()
    return Paths(tmp_path / "suite", str(tmp_path / "data"), tmp_path / "cache")


@pytest.fixture
def open_data(paths):
    def open_(dataset, augment=None, *, validation=None, seed=0, device="cpu"):
        return ImageSource(**dataset).open(
            paths,
            validation=validation or Holdout(size=1),
            seed=seed,
            augmentation=Augmentation(**augment or {}),
            device=torch.device(device),
        )

    return open_


@pytest.fixture
def contents(open_data):
    """`contents(dataset)` gives the feed's splits as `Split`s, with `val` back in `train`."""

    def gather(batches):
        inputs, labels, _ = zip(*batches, strict=True)
        images = torch.cat(inputs).mul(255).round().byte().permute(0, 2, 3, 1)
        return Split(images.numpy(), torch.cat(labels).numpy())

    def read(dataset):
        feed = open_data({**dataset, "normalize": False})
        train = gather([*feed.training([torch.arange(feed.train_size)], 0), *feed.scoring("val")])
        order = np.argsort(np.concatenate(Holdout(size=1).split(feed.train_size + 1, 0)))
        tests = {name: gather(feed.scoring(name)) for name in feed.test_splits}
        return {"train": Split(train.images[order], train.labels[order])} | tests

    return read


@pytest.fixture
def assert_holds(contents):
    """`assert_holds(dataset, splits)`. Data without a test split loses a fifth to one."""

    def check(dataset, splits):
        if "test" not in splits:
            images, labels = map(np.asarray, splits["train"])
            parts = zip(("train", "test"), Holdout(size=0.2).split(len(labels), 0), strict=True)
            splits = {name: (images[rows], labels[rows]) for name, rows in parts}
        found = contents(dataset)
        assert found.keys() == splits.keys()
        for name, (images, labels) in splits.items():
            np.testing.assert_array_equal(found[name].labels, labels)
            assert np.array_equal(found[name].images, images), name

    return check


@pytest.fixture(autouse=True)
def _only_loopback_downloads(monkeypatch):
    """A layout that goes unrecognised must fail its test, and not fetch the real data set."""

    def guarded(download, folder, into=Download.into):
        assert download.url.startswith("http://127.0.0.1:"), f"a test asked for {download.url}"
        return into(download, folder)

    monkeypatch.setattr(Download, "into", guarded)
    monkeypatch.setattr("benchmarks.workloads.files.download._BACKOFF_SECONDS", 0)
