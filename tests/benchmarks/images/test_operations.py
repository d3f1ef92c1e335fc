"""Each operation against torchvision's, image by image."""

import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as reference

from benchmarks.workloads.images.augment import boxes, colour, geometry, policies
from benchmarks.workloads.images.augment.recipe import Crop, Erase, RandAugment, ResizedCrop

SHAPES = [(3, 32, 32), (1, 20, 27)]


def pictures(count, shape):
    """Noise within a different range in each channel, so that histograms have work to do."""
    generator = torch.Generator().manual_seed(0)
    low, span = torch.rand(2, count, shape[0], 1, 1, generator=generator) * 127
    return (low + span * torch.rand(count, *shape, generator=generator)).byte()


def uniform(*shape):
    return np.random.default_rng(0).random(shape)


def torchvision_operation(image, name, index, bins, sign):
    transform = v2.AutoAugment() if name == "Invert" else v2.RandAugment()
    table, signed = transform._AUGMENTATION_SPACE[name]
    magnitudes = table(bins, *image.shape[1:])
    magnitude = 0.0 if magnitudes is None else float(magnitudes[index]) * (sign if signed else 1)
    return transform._apply_image_or_video_transform(
        image, name, magnitude, InterpolationMode.NEAREST, transform._fill
    )


def share_unlike(ours, theirs, tolerance=1):
    return ((ours.int() - theirs.int()).abs() > tolerance).float().mean().item()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("bins", [10, 31])
@pytest.mark.parametrize("name", policies.OPERATIONS)
def test_policy_operation_matches_torchvision_at_every_magnitude(name, bins, shape):
    cases = [(index, sign) for index in range(bins) for sign in (1, -1)]
    images = pictures(len(cases), shape)
    images[-1] = 77
    levels = np.array([sign * index / (bins - 1) for index, sign in cases])
    ours = policies.OPERATIONS[name](images.clone(), levels)
    for image, result, (index, sign) in zip(images, ours, cases, strict=True):
        theirs = torchvision_operation(image, name, index, bins, sign)
        if name.startswith(("Shear", "Rotate")):
            # A source exactly between two pixels may round either way, in a whole row.
            assert share_unlike(result, theirs, 0) <= 0.16
        elif name == "Solarize":
            # torchvision's float32 threshold may fall on either side of a whole number.
            off_threshold = (image - 255 * (1 - index / (bins - 1))).abs() > 0.01
            assert torch.equal(result[off_threshold], theirs[off_threshold])
        else:
            blends = name in ("Brightness", "Color", "Contrast", "Sharpness", "AutoContrast")
            assert share_unlike(result, theirs, int(blends)) == 0, (index, sign)


@pytest.mark.parametrize("name", ["ShearX", "ShearY", "Rotate"])
@pytest.mark.parametrize("sign", [1, -1])
def test_warp_is_exact_where_no_source_falls_between_pixels(name, sign):
    images = pictures(1, (3, 24, 37))
    ours = policies.OPERATIONS[name](images, np.array([sign * 73 / 100]))
    assert torch.equal(ours[0], torchvision_operation(images[0], name, 73, 101, sign))


@pytest.mark.parametrize("policy", ["svhn", "cifar10", "imagenet"])
def test_auto_augment_gives_each_image_its_own_pair_of_operations(policy):
    pairs = v2.AutoAugment(v2.AutoAugmentPolicy(policy))._policies
    images, draws = pictures(100, (3, 16, 16)), uniform(100, 5)
    ours = policies.auto_augment_(images.clone(), draws, policy)
    unlike = []
    for image, result, row in zip(images, ours, draws, strict=True):
        steps = zip(pairs[int(row[0] * 25)], row[1:].reshape(2, 2), strict=True)
        for (name, probability, index), (luck, sign) in steps:
            if luck < probability:
                image = torchvision_operation(image, name, index, 10, 1 if sign >= 0.5 else -1)
        unlike.append(share_unlike(result, image, 3))
    assert np.mean(unlike) < 0.01


def test_rand_augment_gives_each_image_its_own_operations():
    names = list(v2.RandAugment._AUGMENTATION_SPACE)
    images, draws = pictures(100, (3, 16, 16)), uniform(100, 4)
    ours = policies.rand_augment_(images.clone(), draws, RandAugment())
    unlike = []
    for image, result, row in zip(images, ours, draws, strict=True):
        for choice, sign in row.reshape(2, 2):
            name = names[int(choice * len(names))]
            image = torchvision_operation(image, name, 9, 31, 1 if sign >= 0.5 else -1)
        unlike.append(share_unlike(result, image, 3))
    assert np.mean(unlike) < 0.01


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("mode", "theirs"), [("zeros", "constant"), ("reflect", "reflect")])
def test_padded_crop_matches_pad_then_crop(shape, mode, theirs):
    corners = np.array([(top, left) for top in range(9) for left in range(9)])
    images = pictures(len(corners), shape)
    ours = geometry.padded_crop(images, Crop(padding=4, mode=mode), corners)
    for image, result, (top, left) in zip(images, ours, corners, strict=True):
        padded = reference.pad(image, [4], padding_mode=theirs)
        assert torch.equal(result, reference.crop(padded, top, left, *shape[1:]))


@pytest.mark.parametrize("chosen", [[True, False, True], [False] * 3])
def test_flip_mirrors_only_the_chosen_images(chosen):
    images = pictures(3, (3, 5, 7))
    ours = geometry.flip_(images.clone(), np.array(chosen))
    for image, result, flipped in zip(images, ours, chosen, strict=True):
        assert torch.equal(result, reference.horizontal_flip(image) if flipped else image)


@pytest.mark.parametrize("shape", SHAPES)
def test_mixed_colour_adjustments_match_torchvision(shape):
    adjust = [reference.adjust_brightness, reference.adjust_contrast, reference.adjust_saturation]
    images, kinds, factors = pictures(30, shape).float(), np.arange(30) % 3, 2 * uniform(30)
    ours = colour.adjust_(images.clone(), kinds, factors)
    for image, result, kind, factor in zip(images, ours, kinds, factors, strict=True):
        torch.testing.assert_close(result / 255, adjust[kind](image / 255, factor))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("size", [(32, 32), (9, 13), (45, 45)])
@pytest.mark.parametrize("kind", ["bilinear", "bicubic"])
def test_resized_crop_matches_torchvision_up_and_down(shape, size, kind):
    images = pictures(20, shape)
    drawn = boxes.crop_boxes(uniform(20, boxes.BOX_DRAWS), shape[1:], ResizedCrop())
    ours = geometry.resized_crop(images, drawn, size, kind)
    for image, result, *box in zip(images, ours, *drawn, strict=True):
        theirs = reference.resized_crop(image.float(), *box, list(size), InterpolationMode(kind))
        assert (result - theirs.clamp(0, 255)).abs().max() < 0.51


def test_blanking_matches_erase():
    images = pictures(20, (3, 20, 27)).float() - 100
    drawn = boxes.erased_boxes(uniform(20, boxes.BOX_DRAWS + 1), (20, 27), Erase())
    ours = geometry.blank_(images.clone(), drawn)
    for image, result, *box in zip(images, ours, *drawn, strict=True):
        assert torch.equal(result, reference.erase(image, *box, v=torch.zeros(())))


def assert_same_distribution(ours, theirs):
    for mine, other in zip(ours, np.array(theirs).T, strict=True):
        assert ks_2samp(mine, other, method="asymp").pvalue > 0.001


@pytest.mark.parametrize(
    ("size", "scale"), [((64, 64), (0.6, 1)), ((30, 50), (0.08, 1)), ((10, 90), (0.9, 1))]
)
def test_crop_boxes_are_distributed_as_torchvisions(size, scale):
    ours = boxes.crop_boxes(uniform(1000, boxes.BOX_DRAWS), size, ResizedCrop(scale=scale))
    transform, image = v2.RandomResizedCrop(8, scale), torch.zeros(3, *size)
    torch.manual_seed(0)
    theirs = [list(transform.make_params([image]).values()) for _ in range(1000)]
    assert_same_distribution(ours, theirs)


def test_erased_boxes_are_distributed_as_torchvisions():
    settings = Erase(probability=0.25, scale=(0.02, 0.1))
    ours = np.array(boxes.erased_boxes(uniform(4000, boxes.BOX_DRAWS + 1), (40, 64), settings))
    transform, image = v2.RandomErasing(scale=settings.scale), torch.zeros(3, 40, 64)
    torch.manual_seed(0)
    theirs = [list(transform.make_params([image]).values())[:4] for _ in range(1000)]
    assert (ours[2] > 0).mean() == pytest.approx(0.25, abs=0.02)
    assert_same_distribution(ours[:, ours[2] > 0], theirs)


def test_cutout_hangs_over_the_edges():
    centres = np.array([[0, 0], [0.5, 0.5], [0.999, 0.5]])
    blanked = geometry.blank_(torch.ones(3, 1, 32, 32), boxes.squares(centres, (32, 32), 8))
    assert (blanked == 0).sum(dim=(1, 2, 3)).tolist() == [4 * 4, 8 * 8, 5 * 8]
    assert not blanked[1, 0, 12:20, 12:20].any()
