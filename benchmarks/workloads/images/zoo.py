"""torchvision's classifiers, new or pretrained. Importing it is slow, so that happens on use."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import StrictBool
from torch import nn

from benchmarks.errors import InputError, unknown
from benchmarks.settings import Settings
from benchmarks.workloads.images.convolutional import convolution
from benchmarks.workloads.supervised.architecture import image_shape
from benchmarks.workloads.supervised.data import LabelledData

PAPER_CLASSIFIERS = ("resnet50", "resnext50_32x4d")
"""Known without the import, so that checking the paper's suite stays quick."""
_RESNET_FAMILY = ("resnet", "resnext", "wide_resnet")


class ZooArguments(Settings):
    small_stem: StrictBool = False
    """A 3x3 stride-1 first convolution and no max-pool. For the ResNet family."""
    weights: str | None = None
    """torchvision's name for pretrained weights, such as IMAGENET1K_V1 or DEFAULT."""


def classifier_names() -> list[str]:
    from torchvision import models

    return models.list_models(module=models)


def resolved_arguments(name: str, arguments: ZooArguments) -> dict[str, Any]:
    """They join a trial's identity, so DEFAULT gives way to what it stands for today."""
    if arguments.small_stem and not name.startswith(_RESNET_FAMILY):
        raise ValueError(f"small_stem is for ResNets and ResNeXts, not {name}. Leave it out")
    if arguments.weights is None:
        return {"small_stem": arguments.small_stem}
    if arguments.small_stem:
        raise ValueError(
            "small_stem would throw away the pretrained first layer. Leave it out, "
            "and enlarge small images with the data set's `size`"
        )
    return {"small_stem": False, "weights": _published(name, arguments.weights).name}


def build_classifier(
    name: str, data: LabelledData, *, small_stem: bool, weights: str | None = None
) -> nn.Module:
    from torchvision import models

    channels, side = image_shape(data)
    try:
        if weights:
            model = _pretrained(name, _published(name, weights), data)
        else:
            model = models.get_model(name, num_classes=data.outputs, **_options(name, side))
            if small_stem:
                model.conv1 = convolution(3, model.conv1.out_channels, 3)
                model.maxpool = nn.Identity()
            _take_channels(model, channels)
        with torch.no_grad():
            model.eval()(torch.zeros(1, *data.input_shape))
    except InputError:
        raise
    except (RuntimeError, AssertionError, ValueError) as error:
        raise InputError(
            f"it cannot take images of shape {data.input_shape} ({error}). "
            "Change the images' size, or choose resnet or convnet"
        ) from error
    return model.train()


def _published(name: str, weights: str) -> Any:
    from torchvision import models

    known = models.get_model_weights(name).__members__
    if weights.upper() not in known:
        raise ValueError(unknown(f"{name} weights", weights, known))
    return known[weights.upper()]


def _pretrained(name: str, weights: Any, data: Any) -> nn.Module:
    from torchvision import models

    try:
        model = models.get_model(name, weights=weights, progress=False)
    except Exception as error:  # The network, the checksum and the unpickler share no type.
        file = Path(torch.hub.get_dir(), "checkpoints", Path(weights.url).name)
        raise InputError(
            f"cannot load its weights ({str(error).partition('\n')[0]}). "
            f"Fetch {weights.url} and save it as {file} on each node"
        ) from error
    if hasattr(model, "aux_logits"):  # Their checkpoints load only with the auxiliary heads.
        model.aux_logits, model.AuxLogits = False, None
    _replace_head(model, data.outputs)
    _restandardize(model, data.normalization, weights.transforms())
    return model


def _replace_head(model: nn.Module, classes: int) -> None:
    """A new last layer, with PyTorch's initial weights. SqueezeNet's is a convolution."""
    layers = (pair for pair in model.named_modules() if isinstance(pair[1], nn.Linear | nn.Conv2d))
    *_, (place, old) = layers
    inputs = old.weight.shape[1]
    is_dense = isinstance(old, nn.Linear)
    model.set_submodule(
        place, nn.Linear(inputs, classes) if is_dense else nn.Conv2d(inputs, classes, 1)
    )


def _restandardize(model: nn.Module, ours: tuple[Any, Any], theirs: Any) -> None:
    """Give the model the inputs that it was trained on: RGB, with ImageNet's mean and deviation.

    A hook and not a layer, so that the weights keep torchvision's names.
    """
    mean, deviation = (np.asarray(values) / 255 for values in ours)
    terms = {
        "input_scale": deviation / theirs.std,
        "input_shift": (mean - theirs.mean) / theirs.std,
    }
    for name, values in terms.items():
        model.register_buffer(name, torch.tensor(values).float().view(3, 1, 1), persistent=False)
    model.register_forward_pre_hook(_scaled_and_shifted)


def _scaled_and_shifted(model: Any, arguments: tuple[torch.Tensor]) -> torch.Tensor:
    return torch.addcmul(model.input_shift, arguments[0], model.input_scale)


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
