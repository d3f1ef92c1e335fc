"""torchvision's classifiers, never pretrained. Importing it is slow, so that happens on use."""

from typing import Any

import torch
from pydantic import StrictBool
from torch import nn

from benchmarks.errors import InputError
from benchmarks.settings import Settings
from benchmarks.workloads.images.convolutional import convolution
from benchmarks.workloads.supervised.architecture import image_shape
from benchmarks.workloads.supervised.data import LabelledData

PAPER_CLASSIFIERS = ("resnet50", "resnext50_32x4d")
"""Known without the import, so that checking the paper's suite stays quick."""
RESNET_FAMILY = ("resnet", "resnext", "wide_resnet")


class ZooArguments(Settings):
    small_stem: StrictBool = False
    """A 3x3 stride-1 first convolution and no max-pool. For the ResNet family."""


def classifier_names() -> list[str]:
    from torchvision import models

    return models.list_models(module=models)


def build_classifier(name: str, data: LabelledData, *, small_stem: bool) -> nn.Module:
    from torchvision import models

    channels, side = image_shape(data)
    try:
        model = models.get_model(name, num_classes=data.outputs, **_options(name, side))
        if small_stem:
            model.conv1 = convolution(3, model.conv1.out_channels, 3)
            model.maxpool = nn.Identity()
        _take_channels(model, channels)
        with torch.no_grad():
            model.eval()(torch.zeros(1, *data.input_shape))
    except (RuntimeError, AssertionError, ValueError) as error:
        raise InputError(
            f"it cannot take images of shape {data.input_shape} ({error}). "
            "Change the images' size, or choose resnet or convnet"
        ) from error
    return model.train()


def _options(name: str, side: int) -> dict[str, Any]:
    if name in ("googlenet", "inception_v3"):
        # With auxiliary heads they return a tuple in training.
        return {"aux_logits": False, "init_weights": True}
    return {"image_size": side} if name.startswith("vit_") else {}


def _take_channels(model: nn.Module, channels: int) -> None:
    """Let the first convolution take `channels`, keeping the model's own initial filters."""
    stem = next(module for module in model.modules() if isinstance(module, nn.Conv2d))
    if channels != stem.in_channels:
        filters = stem.weight.detach()[:, torch.arange(channels) % stem.in_channels]
        stem.in_channels, stem.weight = channels, nn.Parameter(filters)
