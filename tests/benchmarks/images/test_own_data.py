"""The user's own folders, Parquet files, .npz files and loaders."""

import shutil
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image

from benchmarks.errors import InputError
from benchmarks.workloads.images.data import ImageSource, loader

IMAGES = np.random.default_rng(0).integers(0, 256, (15, 6, 8, 3), np.uint8)
LABELS = np.tile([0, 0, 1, 2, 2], 3)
TRAIN, VAL, TEST = ((IMAGES[i : i + 5], LABELS[i : i + 5]) for i in (0, 5, 10))
OWN = {"path": "mine"}


@pytest.fixture
def mine(paths):
    (paths.suite_dir / "mine").mkdir()
    return paths.suite_dir / "mine"


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)


def save_classes(folder, split, names=("bus", "car", "train")):
    for row, (image, label) in enumerate(zip(*split, strict=True)):
        save(folder / names[label] / f"{row}.{'PNG' if row % 2 else 'png'}", image)


def test_files_large_enough_for_threads_keep_their_order_among_small_ones(mine, assert_holds):
    images = np.random.default_rng(1).integers(0, 256, (9, 48, 48, 3), np.uint8)
    images[::3] = images[::3, :1, :1]  # One colour, so a tiny file.
    split = images, np.arange(9) // 3
    save_classes(mine, split)
    assert_holds(OWN, {"train": split})
    path = mine / "car/4.png"
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"cannot read .*car/4\.png"):
        assert_holds(OWN, {"train": split})


def test_class_folders_are_read_past_stray_files(mine, assert_holds):
    save_classes(mine, TRAIN)
    for stray in (".DS_Store", "bus/Thumbs.db", "bus/._0.png", "__MACOSX/bus/0.png", "a/b.txt"):
        (mine / stray).parent.mkdir(parents=True, exist_ok=True)
        (mine / stray).write_text("litter")
    save(mine / "car/.ipynb_checkpoints/2-checkpoint.png", IMAGES[0])
    (mine / "bus/loop").symlink_to(mine)
    assert_holds(OWN, {"train": TRAIN})


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train", "test"),
        ("pets/Training", "pets/Validation"),
        ("seg_train/seg_train", "seg_test/seg_test"),
    ],
)
def test_split_folders_are_kept(train, test, mine, assert_holds):
    save_classes(mine / train, TRAIN)
    save_classes(mine / test, TEST)
    assert_holds(OWN, {"train": TRAIN, "test": TEST})
    archive = shutil.make_archive(mine.with_name("packed"), "zip", mine)
    assert_holds({"path": archive}, {"train": TRAIN, "test": TEST})


def test_val_joins_the_training_rows_when_there_is_a_test_split(mine, assert_holds):
    for name, split in (("train", TRAIN), ("val", VAL), ("test", TEST)):
        save_classes(mine / name, split)
    assert_holds(OWN, {"train": (IMAGES[:10], LABELS[:10]), "test": TEST})


@pytest.mark.parametrize("heap", ["test", "test/images"])
def test_val_stands_in_for_an_unlabelled_test_folder(heap, mine, assert_holds):
    save_classes(mine / "train", TRAIN)
    save_classes(mine / "val", VAL)
    save(mine / heap / "0.png", IMAGES[0])
    assert_holds(OWN, {"train": TRAIN, "test": VAL})


def test_a_class_absent_from_the_test_split_shifts_no_label(mine, assert_holds):
    later = TEST[0][2:], TEST[1][2:]
    save_classes(mine / "train", TRAIN)
    save_classes(mine / "test", later)
    assert_holds(OWN, {"train": TRAIN, "test": later})


def test_every_kind_of_picture_becomes_rgb_of_one_size(mine, contents):
    save_classes(mine / "train", (np.zeros((5, 100, 120, 3), np.uint8), TRAIN[1]))
    palette = Image.new("P", (9, 9), 1)
    palette.putpalette([0, 0, 0, 10, 20, 30])
    kinds = {
        "a.png": (Image.new("L", (200, 300), 70), [70, 70, 70]),
        "b.png": (Image.new("RGBA", (90, 70), (1, 2, 3, 255)), [1, 2, 3]),
        "c.png": (Image.new("RGBA", (90, 70), (0, 0, 0, 0)), [255, 255, 255]),
        "d.GIF": (palette, [10, 20, 30]),
        "e.png": (Image.new("I;16", (70, 70), 128 * 257), [128, 128, 128]),
        "f.tif": (Image.new("CMYK", (70, 70), (255, 0, 0, 0)), [0, 255, 255]),
        "g.JPG": (Image.new("RGB", (1600, 900), (80, 80, 80)), [80, 80, 80]),
    }
    for name, (image, _) in kinds.items():
        save(mine / "test/bus" / name, image)
    images = contents(OWN)["test"].images
    assert images.shape == (7, 64, 64, 3)
    assert (images == np.array([colour for _, colour in kinds.values()])[:, None, None]).all()


def save_16_bits(path, values):
    """Pillow writes 16 bits only in grey."""
    if values.shape[2] == 1:
        return save(path, values[..., 0].astype(np.uint16))
    height, width, channels = values.shape
    header = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def with_black_and_white(channels):
    """The last image is darker than the others, and must stay so."""
    images = IMAGES[np.argsort(LABELS, kind="stable")][..., :channels].copy()
    images[:, 0, :2], images[:, 0, 2:4] = 0, 255
    images[-1] //= 4
    return images, np.sort(LABELS)


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize(("gain", "offset"), [(257, 0), (16, 0), (2, 100), (1, 0), (3, 30_000)])
def test_16_bit_images_keep_their_contrast_however_dim(channels, gain, offset, mine, assert_holds):
    images, labels = with_black_and_white(1 if channels < 3 else 3)
    values = images.astype(int) * gain + offset
    if channels % 2 == 0:
        values = np.concatenate([values, np.full((15, 6, 8, 1), 65_535)], axis=3)
    for row, label in enumerate(labels):
        save_16_bits(mine / f"{label}/{row:02}.png", values[row])
    assert_holds(OWN, {"train": (images.repeat(3, axis=3) if channels == 2 else images, labels)})


def test_a_hot_pixel_does_not_darken_the_rest(mine, assert_holds):
    images, labels = with_black_and_white(1)
    values = images.astype(np.uint16) * 4
    images[:, 3, 3], values[:, 3, 3] = 255, 65_535
    for row, label in enumerate(labels):
        save(mine / f"{label}/{row:02}.tif", values[row, ..., 0])
    assert_holds(OWN, {"train": (images, labels)})


@pytest.mark.parametrize("gain", [1e-5, 1 / 100, 16, 1000.0])
def test_arrays_keep_their_contrast_on_any_scale(gain, mine, assert_holds):
    images, labels = with_black_and_white(3)
    np.savez(mine / "a.npz", x=images.astype(int) * gain, y=labels)
    assert_holds(OWN, {"train": (images, labels)})


@pytest.mark.parametrize(
    "classes", [[0.0, 1.0, 2.0], [1.0, 2.0, 3.0], [-1.0, 0.0, 1.0], [23, 40, 61]]
)
def test_floats_that_number_the_classes_and_any_integers_are_classes(classes, mine, assert_holds):
    np.savez(mine / "a.npz", x=IMAGES, y=np.array(classes)[LABELS])
    assert_holds(OWN, {"train": (IMAGES, LABELS)})


def test_labels_that_are_measurements_are_refused(mine, paths, write_parquet, loading):
    write_parquet(mine / "a.parquet", IMAGES, np.array([23.0, 40.0, 61.0])[LABELS])
    for dataset in (OWN, loading("list(zip(x, y * 19.0 + 23))")):
        with pytest.raises(InputError, match=r"23\.0, 4\d\.0, 61\.0 look like measurements"):
            ImageSource(**dataset).prepare(paths)


@pytest.mark.parametrize("files", [None, ["mine"]])
def test_a_loader_with_a_random_transform_is_refused(files, loading, mine, paths):
    save_classes(mine, TRAIN)
    flip = "torchvision.transforms.RandomHorizontalFlip(0.05)"
    dataset = loading(f"torchvision.datasets.ImageFolder('mine', {flip})")
    with pytest.raises(InputError, match=r"differs each time.*`workload: file\.py:build`"):
        ImageSource(**dataset, files=files).prepare(paths)


def test_grey_images_keep_one_channel(mine, assert_holds):
    save_classes(mine, (TRAIN[0][..., 0], TRAIN[1]))
    assert_holds(OWN, {"train": (TRAIN[0][..., :1], TRAIN[1])})


def test_photos_are_turned_upright(mine, assert_holds):
    exif = Image.Exif()
    exif[0x0112] = 6  # To be turned a quarter clockwise.
    for row, (image, label) in enumerate(zip(*TRAIN, strict=True)):
        save(mine / f"{label}/{row}.png", np.rot90(image), exif=exif)
    assert_holds(OWN, {"train": TRAIN})


@pytest.mark.parametrize(("name", "kept"), [("x.png", 0), ("x.png", 100), ("x.HEIC", 0)])
def test_a_corrupt_image_is_named(name, kept, mine, paths):
    save_classes(mine, TRAIN)
    (mine / "car" / name).write_bytes((mine / "bus/0.png").read_bytes()[:kept])
    with pytest.raises(InputError, match=f"cannot read .*car/{name}"):
        ImageSource(**OWN).prepare(paths)


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ([], {}, "holds no labelled images"),
        ([], {"path": "absent"}, "absent does not exist"),
        (["0", "1"], {}, "holds no labelled images"),
        (["a/0", "a/1"], {}, "only one class"),
        (["train/cat.0", "train/dog.0", "test/0"], {}, "train is not a .* sub-folder for each"),
        (["train/a/0", "train/b/0", "other/a/0"], {}, "other is not a train, val or test"),
        (["train/a/0", "train/b/0", "test/a/0", "test/c/0"], {}, "'c' has no training images"),
        (["train/a/0", "train/b/0", "test/a/0"], {"test": {"size": 1}}, "test split of its own"),
        (["a/0", "b/0"], {"classes": 3}, "has 2 classes, so it cannot keep 3"),
    ],
)
def test_an_unusable_folder_is_refused_with_the_cause(files, options, message, mine, paths):
    for file in files:
        save(mine / f"{file}.png", IMAGES[0])
    with pytest.raises(InputError, match=message):
        ImageSource(**OWN | options).prepare(paths)


def test_parquet_shards_are_joined_and_hidden_labels_left_out(mine, write_parquet, assert_holds):
    write_parquet(mine / "data/train-00000-of-00002.parquet", *TRAIN)
    write_parquet(mine / "data/train-00001-of-00002.parquet", *VAL)
    write_parquet(mine / "data/validation-00000-of-00001.parquet", *TEST)
    write_parquet(mine / "data/test-00000-of-00001.parquet", IMAGES[:2], [-1, -1])
    save(mine / "figures/overview.png", IMAGES[0])
    assert_holds(OWN, {"train": (IMAGES[:10], LABELS[:10]), "test": TEST})


def test_one_parquet_file_may_label_by_name_in_any_column(mine, paths, write_parquet, assert_holds):
    names = np.array(["ant", "bee", "cat"])[LABELS]
    write_parquet(mine / "test.parquet", IMAGES, names, ("photo", "species"))
    with pytest.raises(InputError, match="Set `label` to one of: species"):
        ImageSource(path="mine/test.parquet").prepare(paths)
    assert_holds({"path": "mine/test.parquet", "label": "species"}, {"train": (IMAGES, LABELS)})


@pytest.mark.parametrize("labels", [[0, 1, None], [0, 1, -1], [0, 1, 0.5], ["a", "b", None]])
def test_a_parquet_row_without_a_class_is_refused(labels, mine, paths, write_parquet):
    write_parquet(mine / "a.parquet", IMAGES[:3], labels)
    with pytest.raises(InputError, match=r"a\.parquet.* label"):
        ImageSource(**OWN).prepare(paths)


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (IMAGES, LABELS),
        (IMAGES.transpose(0, 3, 1, 2) / 255, LABELS[:, None] + 1),
        (IMAGES.astype(np.float32), np.eye(3)[LABELS]),
        (IMAGES.astype(np.int64), np.array(["a", "b", "c"])[LABELS]),
    ],
)
def test_npz_arrays_may_have_any_usual_form(images, labels, mine, assert_holds):
    np.savez(mine / "a.npz", images=images, labels=labels, label_names=["a", "b", "c"])
    assert_holds({"path": "mine/a.npz"}, {"train": (IMAGES, LABELS)})


@pytest.mark.parametrize("keys", [("x_{}", "y_{}"), ("{}_images", "{}_labels"), None])
def test_npz_splits_are_named_by_array_or_by_file(keys, mine, assert_holds):
    splits = {"train": TRAIN, "test": TEST}
    if keys:
        arrays = {key.format(s): splits[s][i] for s in splits for i, key in enumerate(keys)}
        np.savez(mine / "all.npz", **arrays)
    else:
        for name, (images, labels) in splits.items():
            np.savez(mine / name, X=images, y=labels)
    assert_holds(OWN, splits)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": IMAGES, "b": LABELS}, "has the arrays a, b"),
        ({"x": IMAGES, "y": LABELS[1:]}, "15 images but 14 labels"),
        ({"x": IMAGES / 128 - 1, "y": LABELS}, "before any normalising"),
        (
            {"x_train": IMAGES / 255, "y_train": LABELS, "x_test": IMAGES * 1.0, "y_test": LABELS},
            "one scale",
        ),
        ({"x": IMAGES, "y": np.array(["cat", "Cat", "dog"])[LABELS]}, "'Cat' and 'cat' may be one"),
        ({"x": IMAGES * np.nan, "y": LABELS}, "from nan"),
        ({"x": IMAGES.reshape(15, -1), "y": LABELS}, r"shape \(15, 144\)"),
        ({"x": IMAGES, "y": np.ones((15, 3))}, "one class"),
    ],
)
def test_an_unusable_npz_is_refused_with_the_cause(arrays, message, mine, paths):
    np.savez(mine / "a.npz", **arrays)
    with pytest.raises(InputError, match=message):
        ImageSource(**OWN).prepare(paths)


@pytest.fixture
def loading(paths):
    """The `dataset:` block of a loader that returns this expression, of `x`, `y` and `count`."""
    np.savez(paths.suite_dir / "arrays.npz", x=IMAGES, y=LABELS)

    def write(expression):
        (paths.suite_dir / "load.py").write_text(
            "import numpy as np, torch, torchvision\n"
            "def load(count):\n"
            "    x, y = np.load('arrays.npz').values()\n"
            f"    return {expression}\n"
        )
        return {"loader": "load.py:load", "args": {"count": 5}}

    return write


@pytest.mark.parametrize(
    "expression",
    [
        "x[:count], y[:count]",
        "list(x[:count]), list(y[:count])",
        "list(zip(torch.tensor(x[:5] / 255).movedim(3, 1), torch.tensor(y[:5])))",
        "torchvision.datasets.ImageFolder('mine')",
        "torchvision.datasets.ImageFolder('mine').samples",
    ],
)
def test_a_loader_may_return_arrays_or_pairs(expression, loading, mine, assert_holds):
    save_classes(mine, TRAIN)
    assert_holds(loading(expression), {"train": TRAIN})


def test_a_loader_may_return_splits(loading, assert_holds):
    dataset = loading("{'train': (x[:5], y[:5]), 'test': (x[10:], y[10:])}")
    assert_holds(dataset, {"train": TRAIN, "test": TEST})


@pytest.mark.parametrize("files", [None, ["arrays.npz"]])
def test_the_next_run_notices_that_a_loaders_data_changed(files, loading, paths, monkeypatch):
    source = ImageSource(**loading("x, y"), files=files)
    fingerprints = []
    for images in (None, None, 255 - IMAGES):
        monkeypatch.setattr(loader, "_contents", {})
        if images is not None:
            np.savez(paths.suite_dir / "arrays.npz", x=images, y=LABELS)
        fingerprints.append(source.prepare(paths))
        assert source.needed(paths) is None
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


def test_a_loader_draws_from_seeded_generators_that_are_then_restored(loading, paths):
    source = ImageSource(**loading("torch.rand(15, 3, 8, 8), np.random.permutation(y)"))
    state = torch.get_rng_state()
    source.prepare(paths)
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("1 / 0", r"load\.py:load: ZeroDivisionError.*line 4"),
        ("None", "is a NoneType"),
        ("(x, y), (x, y)", "not of images and labels"),
        ("{'tain': (x, y)}", "Did you mean 'train'"),
        ("np.random.default_rng().random((15, 8, 8)), y", "Seed its generators"),
    ],
)
def test_a_faulty_loader_is_refused_with_the_cause(expression, message, loading, paths):
    with pytest.raises(InputError, match=message):
        ImageSource(**loading(expression)).prepare(paths)
