"""The built-in data sets, in the forms that people leave in DIR/NAME."""

import os
import pickle
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_digits
from torchvision import datasets
from torchvision.transforms.v2 import functional as reference

from benchmarks.errors import InputError
from benchmarks.workloads.images.data import BUILT_IN_IMAGES, EXTRA_CORRUPTIONS, ImageSource
from benchmarks.workloads.images.data.catalogue import CATALOGUE


@pytest.fixture
def data(paths):
    return Path(paths.data_dir)


@pytest.mark.parametrize("packed", [True, False])
@pytest.mark.parametrize("name", BUILT_IN_IMAGES[1:])
def test_native_layout_gives_its_images_and_labels(name, packed, data, write_native, assert_holds):
    assert_holds({"name": name}, write_native(name, data, packed=packed, train=20, test=4))


def test_generated_files_are_what_torchvision_reads(data, write_native, monkeypatch):
    monkeypatch.setattr(datasets.SVHN, "_check_integrity", lambda self: True)
    svhn = write_native("svhn", data)["train"]
    theirs = datasets.SVHN(data / "svhn")
    assert np.array_equal(theirs.data.transpose(0, 2, 3, 1), svhn.images)
    assert np.array_equal(theirs.labels, svhn.labels)
    mnist = write_native("mnist", data, packed=False)["train"]
    images = datasets.mnist.read_image_file(data / "mnist/train-images-idx3-ubyte")
    assert np.array_equal(images, mnist.images[..., 0])


def test_addresses_and_checksums_are_torchvisions():
    def ours(name):
        return {(download.url, download.md5) for download in CATALOGUE[name].downloads}

    for name, theirs in (("mnist", datasets.MNIST), ("fashion-mnist", datasets.FashionMNIST)):
        assert ours(name) == {(theirs.mirrors[0] + file, md5) for file, md5 in theirs.resources}
    assert ours("cifar100") == {(datasets.CIFAR100.url, datasets.CIFAR100.tgz_md5)}
    assert ours("svhn") == {tuple(datasets.SVHN.split_list[s][::2]) for s in ("train", "test")}
    source = Path(datasets.caltech.__file__).read_text()
    assert all(fact in source for fact in ours("caltech256").pop())


def test_digits_are_scikit_learns_on_a_scale_to_255(assert_holds):
    digits = load_digits()
    images = np.rint(digits.images[..., None] * 255 / 16)
    assert_holds({"name": "digits"}, {"train": (images, digits.target)})


def test_cached_digits_need_neither_scikit_learn_nor_torchvision(paths):
    fingerprint = ImageSource(name="digits").prepare(paths)
    script = f"""
import sys
from pathlib import PosixPath
from benchmarks.workloads.images.data import ImageSource
from benchmarks.paths import Paths
fingerprint = ImageSource(name="digits").prepare({paths!r})
print(fingerprint, {{"sklearn", "torchvision"}} & set(sys.modules))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == f"{fingerprint} set()\n", result.stderr


@pytest.mark.parametrize(
    ("name", "columns", "train", "test"),
    [
        ("cifar100", ("img", "fine_label"), "train.parquet", "test.parquet"),
        ("svhn", ("image", "label"), "cropped_digits/train/0000.parquet", "c/test/0000.parquet"),
        ("mnist", ("image", "label"), "train-00000-of-00001.parquet", "test-0-of-1.parquet"),
        (
            "tiny-imagenet",
            ("image", "label"),
            "data/train-0-of-1-1359.parquet",
            "data/valid.parquet",
        ),
    ],
)
def test_parquet_has_the_fingerprint_of_the_native_files(
    name, columns, train, test, data, paths, write_native, write_parquet
):
    splits = write_native(name, data, train=12, test=4)
    native = ImageSource(name=name).prepare(paths)
    shutil.rmtree(data / name)
    write_parquet(data / name / train, *splits["train"], columns)
    write_parquet(data / name / test, *splits["test"], columns)
    for unused in ("full_numbers/train-00000-of-00001", "cropped_digits/extra-00000-of-00002"):
        write_parquet(data / name / f"{unused}.parquet", *splits["test"])
    assert ImageSource(name=name).needed(paths) == f"decode {name}"
    assert ImageSource(name=name).prepare(paths) == native


def test_size_and_classes_shrink_every_split(data, write_native, contents, open_data):
    splits = write_native("cifar100-c", data, packed=False, train=12, test=6)
    dataset = {"name": "cifar100-c", "size": 16, "classes": 3}
    for name, (images, labels) in contents(dataset).items():
        originals = map(reference.to_pil_image, splits[name].images[:3])
        smaller = [reference.resize(image, [16], "bicubic") for image in originals]
        assert np.array_equal(images, smaller)
        assert labels.tolist() == [0, 1, 2]
    assert (open_data(dataset).outputs, open_data(dataset).input_shape) == (3, (3, 16, 16))


def test_corruptions_come_after_the_clean_test_split(data, write_native, open_data):
    write_native("cifar100-c", data, test=2)
    shutil.move(data / "cifar100/cifar-100-python.tar.gz", data / "cifar100-c")
    feed = open_data({"name": "cifar100-c"})
    assert (feed.outputs, feed.test_splits[0], len(feed.test_splits)) == (100, "test", 1 + 19 * 5)
    assert len({split.split("/")[1] for split in feed.test_splits[1:]} - {*EXTRA_CORRUPTIONS}) == 15


def test_a_missing_standard_corruption_is_named(data, paths, write_native):
    write_native("cifar100-c", data, packed=False, test=2)
    (data / "cifar100-c/CIFAR-100-C/fog.npy").unlink()
    with pytest.raises(InputError, match=r"lacks fog\.npy"):
        ImageSource(name="cifar100-c").prepare(paths)


def test_the_archive_wins_over_a_half_unpacked_copy(data, write_native, assert_holds):
    write_native("caltech256", data, packed=False, train=3)
    assert_holds({"name": "caltech256"}, write_native("caltech256", data, train=10))


def test_a_mirrors_renamed_zip_with_a_nested_copy_counts_each_image_once(
    data, tmp_path, write_native, assert_holds
):
    splits = write_native("tiny-imagenet", tmp_path, packed=False, train=6, test=3)
    root = tmp_path / "tiny-imagenet/tiny-imagenet-200"
    shutil.move(shutil.copytree(root, tmp_path / "copy"), root / root.name)
    shutil.make_archive(data / "tiny-imagenet/archive", "zip", root.parent)
    assert_holds({"name": "tiny-imagenet"}, splits)


def test_tiny_imagenets_val_may_be_sorted_into_classes(data, write_native, assert_holds):
    splits = write_native("tiny-imagenet", data, packed=False, train=6, test=3)
    val = data / "tiny-imagenet/tiny-imagenet-200/val"
    for file, wnid, *_ in map(str.split, (val / "val_annotations.txt").read_text().splitlines()):
        os.renames(val / "images" / file, val / wnid / file)
    (val / "val_annotations.txt").unlink()
    assert_holds({"name": "tiny-imagenet"}, splits)


def python2_pickle(rows, labels):
    """What Python 2 wrote: byte strings, and NumPy 1's module names."""
    array = (
        b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85U\1b\x87R"
        + b"(K\1K%cM\0\x0c\x86" % len(rows)
        + b"cnumpy\ndtype\nU\2u1K\0K\1\x87R(K\3U\1|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb"
        + b"\x89T%b%btb" % (rows.size.to_bytes(4, "little"), rows.tobytes())
    )
    numbers = b"".join(b"K%c" % label for label in labels.tolist())
    return b"\x80\2}(U\4data" + array + b"U\x0bfine_labels](" + numbers + b"eu."


@pytest.mark.parametrize("form", ["python 2", "protocol 4", "protocol 5", "binary"])
def test_cifar_is_read_in_each_form(form, data, tmp_path, write_native, assert_holds):
    splits = write_native("cifar100", tmp_path, packed=False)
    (data / "cifar100").mkdir(parents=True)
    for name, (images, labels) in splits.items():
        rows = images.transpose(0, 3, 1, 2).reshape(len(images), -1)
        file = data / "cifar100" / name
        if form == "binary":
            np.column_stack([labels // 5, labels, rows]).astype(np.uint8).tofile(f"{file}.bin")
        elif form == "python 2":
            file.write_bytes(python2_pickle(rows, labels))
        else:
            batch = {"data": rows, "fine_labels": labels.tolist()}
            file.write_bytes(pickle.dumps(batch, protocol=int(form[-1])))
    assert_holds({"name": "cifar100"}, splits)


def test_a_pickle_runs_nothing(data, paths, tmp_path, write_native):
    write_native("cifar100", data, packed=False)
    call = f"cos\nmkdir\n(V{tmp_path / 'made'}\ntR."
    (data / "cifar100/cifar-100-python/train").write_text(call)
    with pytest.raises(InputError, match=r"train: it asks for os\.mkdir"):
        ImageSource(name="cifar100").prepare(paths)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("name", ["mnist", "cifar100", "svhn", "tiny-imagenet", "caltech256"])
def test_a_truncated_file_is_named(name, data, paths, write_native):
    write_native(name, data, train=12, test=4)
    file = max((data / name).iterdir(), key=lambda path: path.stat().st_size)
    os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(InputError, match=file.name):
        ImageSource(name=name).prepare(paths)
    assert ImageSource(name=name).needed(paths) == f"decode {name}"


def test_a_tar_cut_between_members_is_refused(data, paths, write_native):
    write_native("caltech256", data, train=12)
    (file,) = (data / "caltech256").iterdir()
    with tarfile.open(file) as tar:
        os.truncate(file, tar.getmembers()[-2].offset)
    with pytest.raises(InputError, match="ends early"):
        ImageSource(name="caltech256").prepare(paths)


def test_another_data_sets_labels_are_refused(data, paths, write_parquet):
    for split in ("train", "test"):
        write_parquet(data / f"svhn/{split}.parquet", np.zeros((2, 32, 32, 3), np.uint8), [0, 99])
    with pytest.raises(InputError, match="is not svhn, whose labels run from 0 to 9"):
        ImageSource(name="svhn").prepare(paths)


def test_a_missing_parquet_shard_is_refused(data, paths, write_parquet):
    for name in ("train-00000-of-00002", "test-00000-of-00001"):
        write_parquet(data / f"svhn/{name}.parquet", np.zeros((2, 32, 32, 3), np.uint8), [0, 1])
    with pytest.raises(InputError, match="has 1 of the 2 'train' files"):
        ImageSource(name="svhn").prepare(paths)
