"""What a trial gets from `ImageSource.open`."""

import itertools

import numpy as np
import pytest
import torch
from pydantic import ValidationError
from torchvision.transforms import v2

from benchmarks.errors import InputError
from benchmarks.workloads.images.augment import Augmentation
from benchmarks.workloads.images.data import ImageSource, batching
from benchmarks.workloads.supervised.data import Holdout

RECIPES = {
    "cifar100": {
        "crop": {"padding": 4, "mode": "reflect"},
        "flip": True,
        "jitter": 0.1,
        "cutout": 8,
    },
    "svhn": {"crop": 4, "auto_augment": "svhn", "cutout": 16},
    "tiny-imagenet": {
        "resized_crop": {"scale": [0.6, 1], "interpolation": "bicubic"},
        "rand_augment": True,
        "flip": True,
        "erase": {"probability": 0.25, "scale": [0.02, 0.1]},
        "evaluation": {"resize": 72, "interpolation": "bicubic"},
    },
}
every_recipe = pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)
SVHN = {"name": "svhn"}
BATCHES = torch.arange(39).flip(0).split(8)


@pytest.fixture
def splits(paths, write_native):
    return write_native("svhn", paths.data_dir)


def inputs(batches):
    return torch.cat([batch.inputs for batch in batches])


def planes(images):
    return torch.from_numpy(images).permute(0, 3, 1, 2) / 255


@every_recipe
def test_batches_are_channels_last_floats_with_their_rows_labels(recipe, splits, open_data):
    feed = open_data(SVHN, recipe)
    labels = splits["train"].labels[Holdout(size=1).split(40, 0)[0]]
    for rows, batch in zip(BATCHES, feed.training(BATCHES, 0), strict=True):
        assert (batch.inputs.dtype, batch.labels.dtype) == (torch.float32, torch.int64)
        assert batch.inputs.shape == (len(rows), *feed.input_shape)
        assert batch.inputs.is_contiguous(memory_format=torch.channels_last)
        assert batch.labels.tolist() == labels[rows].tolist()


@every_recipe
def test_an_epoch_follows_from_its_seed_alone(recipe, splits, open_data):
    feed, state = open_data(SVHN, recipe), torch.get_rng_state()
    first = inputs(feed.training(BATCHES, 2**63))
    assert not torch.equal(inputs(feed.training(BATCHES, 1)), first)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(inputs(open_data(SVHN, recipe).training(BATCHES, 2**63)), first)
    assert torch.equal(torch.get_rng_state(), state)


@every_recipe
def test_residence_and_grouping_change_no_number(recipe, splits, open_data, monkeypatch):
    mapped = inputs(open_data(SVHN, recipe).training(BATCHES, 0))
    monkeypatch.setattr(batching, "_has_room", lambda *_: True)
    monkeypatch.setattr(batching, "_resident", {("an earlier data set", None): torch.zeros(1)})
    monkeypatch.setattr(batching, "_CPU_VALUES", 1)
    for _ in range(2):
        assert torch.equal(inputs(open_data(SVHN, recipe).training(BATCHES, 0)), mapped)
    assert [images.shape for images in batching._resident.values()] == [(50, 3, 32, 32)]


@every_recipe
def test_each_image_in_a_batch_has_its_own_randomness(recipe, splits, open_data):
    copies = inputs(open_data(SVHN, recipe).training([torch.zeros(32, dtype=torch.int64)], 0))
    assert len(copies.unique(dim=0)) == 32


@every_recipe
def test_nothing_is_read_back_from_the_device(recipe, splits, open_data):
    # Tensors on `meta` have no values, so any read-back would raise.
    feed = open_data(SVHN, recipe, device="meta")
    batches = [*feed.training(BATCHES * 4, 0), *feed.scoring("test")]
    assert {tensor.device.type for batch in batches for tensor in batch[:2]} == {"meta"}


@pytest.mark.gpu
@every_recipe
def test_a_gpu_gives_the_cpus_batches(recipe, splits, open_data):
    cpu, gpu = (open_data(SVHN, recipe, device=d).training(BATCHES, 0) for d in ("cpu", "cuda"))
    assert ((inputs(cpu) - inputs(gpu).cpu()).abs() > 0.05).float().mean() < 0.01


def test_normalising_uses_the_training_rows_alone(splits, open_data):
    validation = Holdout(size=30)
    train = planes(splits["train"].images[validation.split(40, 0)[0]])
    deviation, mean = torch.std_mean(train, dim=(0, 2, 3), correction=0)
    feed = open_data(SVHN, RECIPES["cifar100"], validation=validation)
    expected = v2.Normalize(mean, deviation)(planes(splits["test"].images))
    torch.testing.assert_close(inputs(feed.scoring("test")), expected)


def test_cutout_is_zero_after_normalising_and_reaches_every_pixel(splits, open_data):
    feed = open_data(SVHN | {"size": 8}, {"cutout": 2})
    zeros = (inputs(feed.training(BATCHES * 20, 0)) == 0).all(dim=1)
    assert set(zeros.sum(dim=(1, 2)).tolist()) == {1, 2, 4}
    assert zeros.any(dim=0).all()


def test_crop_and_flip_reach_every_window_equally(splits, open_data):
    feed = open_data(SVHN | {"size": 4}, {"crop": 1, "flip": True})
    copies = inputs(feed.training([torch.zeros(1800, dtype=torch.int64)], 0))
    counts = copies.unique(dim=0, return_counts=True)[1]
    assert len(counts) == 3 * 3 * 2
    assert 65 < counts.min() <= counts.max() < 135


def test_jitter_spreads_colours_as_torchvisions_does(paths, open_data):
    image = np.array([[[250, 30, 90], [20, 200, 60]]] * 2, np.uint8)
    np.savez(paths.suite_dir / "a.npz", x=[image] * 5, y=[0, 1, 0, 1, 0])
    strengths = {"brightness": 0.6, "contrast": 0.2, "saturation": 0.9}
    feed = open_data({"path": "a.npz", "normalize": False}, {"jitter": strengths})
    ours = inputs(feed.training([torch.zeros(1000, dtype=torch.int64)], 0))
    torch.manual_seed(0)
    jitter = v2.ColorJitter(**strengths)
    theirs = torch.cat([jitter(x) for x in itertools.repeat(planes(image[None]), 1000)])
    torch.testing.assert_close(
        torch.std_mean(ours, 0), torch.std_mean(theirs, 0), atol=0.02, rtol=0
    )


@pytest.mark.parametrize(
    ("recipe", "resize", "crop"),
    [
        ({"evaluation": {"resize": 36, "interpolation": "bicubic"}}, (36, "bicubic"), 32),
        ({"resized_crop": {"size": 20}}, (20, "bilinear"), 20),
        ({"resized_crop": {"size": 20}, "evaluation": {"resize": 23}}, (23, "bilinear"), 20),
    ],
)
def test_scoring_resizes_then_keeps_the_centre(recipe, resize, crop, splits, open_data):
    feed = open_data(SVHN | {"normalize": False}, recipe)
    expected = v2.CenterCrop(crop)(v2.Resize(*resize)(planes(splits["test"].images))).clamp(0, 1)
    torch.testing.assert_close(inputs(feed.scoring("test")), expected, atol=0.51 / 255, rtol=0)
    assert inputs(feed.training(BATCHES, 0)).shape[1:] == feed.input_shape == (3, crop, crop)


def test_holdouts_are_disjoint_and_may_follow_the_trial(paths, open_data):
    np.savez(paths.suite_dir / "a.npz", x=np.zeros((100, 2, 2), np.uint8), y=np.arange(100))

    def labels(seed):
        feed = open_data({"path": "a.npz"}, validation=Holdout(seed="trial"), seed=seed)
        train = feed.training([torch.arange(feed.train_size)], 0)
        parts = train, feed.scoring("val"), feed.scoring("test")
        return [{label for batch in part for label in batch.labels.tolist()} for part in parts]

    (train, val, test), (_, other_val, other_test) = labels(1), labels(2)
    assert (len(train), len(val), len(test), len(train | val | test)) == (72, 8, 20, 100)
    assert val != other_val
    assert test == other_test


@pytest.mark.parametrize("recipe", [{"crop": 32}, {"cutout": 33}, {"evaluation": {"resize": 31}}])
def test_a_recipe_that_does_not_fit_the_images_is_refused(recipe, splits, open_data):
    with pytest.raises(InputError, match=f"augment.{next(iter(recipe))}.* 32x32"):
        open_data(SVHN, recipe)


@pytest.mark.parametrize(
    ("block", "settings", "message"),
    [
        (ImageSource, {}, "exactly one"),
        (ImageSource, {"name": "mnist", "path": "a"}, "exactly one"),
        (ImageSource, {"name": "cifar-100"}, "Did you mean 'cifar100'"),
        (ImageSource, {"loader": "load.py"}, "file.py:function"),
        (ImageSource, {"path": "a", "args": {"b": 1}}, "go with `loader`"),
        (Augmentation, {"jitter": True}, "valid number"),
        (Augmentation, {"erase": {"scale": [0.3, 0.1]}}, "lower bound first"),
    ],
)
def test_bad_settings_are_refused(block, settings, message):
    with pytest.raises(ValidationError, match=message):
        block(**settings)


def test_false_turns_a_step_off():
    assert Augmentation(**dict.fromkeys(Augmentation.model_fields, False)) == Augmentation()


def test_identity_follows_settings_and_not_paths():
    assert ImageSource(path="a").identity() == ImageSource(path="/b").identity()
    assert ImageSource(path="a").identity() != ImageSource(path="a", normalize=False).identity()
