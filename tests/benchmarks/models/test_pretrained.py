"""Generated checkpoints lie where torchvision keeps its downloads, so nothing is fetched."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torchvision import models
from torchvision.transforms.functional import normalize

from benchmarks.errors import InputError

IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    (folder := tmp_path / "hub" / "checkpoints").mkdir(parents=True)
    return lambda name: folder / Path(models.get_model_weights(name).DEFAULT.url).name


@pytest.fixture
def publish(checkpoint):
    def publish(name, **options):
        torch.manual_seed(7)
        model = models.get_model(name, **options)
        torch.save(model.state_dict(), checkpoint(name))
        return model.eval()

    return publish


@pytest.mark.parametrize("mean", [[40.0], [40.0, 90.0, 200.0]])
def test_the_features_are_those_of_torchvisions_own_recipe(build, publish, mean):
    published, mean = publish("squeezenet1_1"), np.array(mean)
    block = {"name": "squeezenet1_1", "weights": "DEFAULT"}
    model = build(block, (len(mean), 32, 32), 4, normalization=(mean, mean / 2)).eval()
    model.classifier = published.classifier
    pixels = torch.rand(2, len(mean), 32, 32) * 255
    expected = published(normalize(pixels.expand(-1, 3, -1, -1) / 255, *IMAGENET))
    torch.testing.assert_close(model(normalize(pixels, mean, mean / 2)), expected)


def test_googlenet_loses_its_auxiliary_heads(build, publish):
    publish("googlenet", init_weights=False)
    block = {"name": "googlenet", "weights": "DEFAULT"}
    model = build(block, (3, 32, 32), 4, normalization=([0], [255]))
    model(torch.randn(2, 3, 32, 32)).sum().backward()
    assert model.fc.out_features == 4
    assert all(weight.grad is not None for weight in model.parameters())


def test_a_seed_draws_only_the_head_and_groups_know_torchvisions_names(begin, publish):
    published = publish("shufflenet_v2_x0_5")
    task = """{name: t, dataset: digits, epochs: 1, groups: [{match: "fc.*", lr_scale: 10}],
        model: {name: shufflenet_v2_x0_5, weights: DEFAULT}}"""
    one, again, other = (begin("sgd", task, seed=seed).trainer.model for seed in (1, 1, 2))
    assert one.state_dict().keys() == published.state_dict().keys()
    assert torch.equal(other.conv5[0].weight, published.conv5[0].weight)
    assert one.fc.weight.shape == (10, 1024)
    assert torch.equal(one.fc.weight, again.fc.weight)
    assert not torch.equal(one.fc.weight, other.fc.weight)


def test_a_damaged_checkpoint_is_named_with_its_address(build, checkpoint):
    checkpoint("resnet18").write_text("<html>Sign in</html>")
    with pytest.raises(InputError, match=r"Fetch https://\S+ and save it as \S+/resnet18-\w+.pth"):
        build({"name": "resnet18", "weights": "DEFAULT"}, (3, 32, 32), 4)
