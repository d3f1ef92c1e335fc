import math

import pytest
import torch

from benchmarks.errors import InputError


def parameters(model):
    return sum(parameter.numel() for parameter in model.parameters())


def test_the_default_mlp_has_the_published_size(build):
    assert parameters(build("mlp", (1, 28, 28), 10)) == 300_938


def test_the_mlp_starts_glorot_uniform_with_zero_biases(build):
    first = build("mlp", (1, 28, 28), 10)[1]
    limit = math.sqrt(6 / (784 + 256))
    assert first.weight.detach().abs().max() == pytest.approx(limit, rel=1e-3)
    assert first.weight.detach().std() == pytest.approx(limit / math.sqrt(3), rel=1e-2)
    assert not first.bias.any()


@pytest.mark.parametrize(
    ("block", "classes", "millions", "digits"),
    [
        ({"name": "resnet", "depth": 110, "width": 64}, 100, 27.6, 1),
        ({"name": "resnet", "depth": 110, "width": 16}, 10, 1.73, 2),
        ({"name": "resnext50_32x4d", "small_stem": True}, 200, 23.4, 1),
    ],
)
def test_the_papers_networks_have_their_published_sizes(build, block, classes, millions, digits):
    assert round(parameters(build(block, (3, 8, 8), classes)) / 1e6, digits) == millions


def test_the_small_stem_keeps_the_resolution(build):
    model = build({"name": "resnet50", "small_stem": True}, (3, 8, 8), 257)
    assert model.maxpool(model.conv1(torch.zeros(1, 3, 64, 64))).shape == (1, 64, 64, 64)
    # torchvision's documented count, less the larger stem and the 743 other classes.
    assert parameters(model) == 25_557_032 - 64 * 3 * (49 - 9) - 743 * 2049


@pytest.mark.parametrize(
    ("block", "shape"),
    [
        ("mlp", (3, 5, 7)),
        ("convnet", (3, 16, 16)),
        ("convnet", (1, 5, 7)),
        ({"name": "resnet", "depth": 8}, (1, 9, 14)),
        ("squeezenet1_1", (1, 32, 32)),
        ("googlenet", (3, 32, 32)),
    ],
)
def test_every_parameter_gets_a_gradient(build, block, shape):
    model = build(block, shape, 4)
    logits = model(torch.randn(2, *shape).contiguous(memory_format=torch.channels_last))
    logits.sum().backward()
    assert logits.shape == (2, 4)
    assert all(parameter.grad is not None for parameter in model.parameters())


@pytest.mark.parametrize(
    ("block", "shape", "message"),
    [
        ("resnet", (12,), "model resnet: it needs images"),
        ("resnet18", (12,), "model resnet18: it needs images"),
        ("claims-mlp", (1, 8, 8), "model claims-mlp: it needs a table"),
        ("squeezenet1_1", (3, 8, 8), r"cannot take images of shape \(3, 8, 8\)"),
    ],
)
def test_a_model_refuses_data_that_it_cannot_take(build, block, shape, message):
    with pytest.raises(InputError, match=message):
        build(block, shape, 4)
