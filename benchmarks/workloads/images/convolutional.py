"""Batch-normalised networks for small images."""

from typing import Annotated

import torch
from pydantic import Field, StrictInt, field_validator
from torch import nn

from benchmarks.workloads.supervised.architecture import Architecture, Widths, image_shape
from benchmarks.workloads.supervised.data import LabelledData


class ConvNet(Architecture):
    """One 3x3 convolution per width. Each but the last halves the image, down to 2 px."""

    widths: Annotated[Widths, Field(min_length=1)] = (32, 64, 128, 128)

    def build(self, data: LabelledData) -> nn.Module:
        channels, side = image_shape(data)
        layers: list[nn.Module] = []
        for depth, width in enumerate(self.widths, start=1):
            layers.append(nn.Conv2d(channels, width, 3, padding=1, bias=False))
            if depth < len(self.widths) and side >= 4:
                # Pooling first leaves the norm and the ReLU a quarter of the work.
                layers.append(nn.MaxPool2d(2))
                side //= 2
            layers += [nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
            channels = width
        return nn.Sequential(*layers, *_head(channels, data.outputs))


class ResNet(Architecture):
    """The CIFAR network of He et al. (2016): stages of `width`, twice and four times that."""

    depth: Annotated[StrictInt, Field(ge=8, le=1202)] = 20
    width: Annotated[StrictInt, Field(ge=1, le=1024)] = 16

    @field_validator("depth")
    @classmethod
    def _fills_three_stages(cls, depth: int) -> int:
        if extra := (depth - 2) % 6:
            below = depth - extra
            raise ValueError(f"a resnet's depth is 6n + 2. Choose {below} or {below + 6}")
        return depth

    def build(self, data: LabelledData) -> nn.Module:
        channels, _ = image_shape(data)
        layers: list[nn.Module] = [_normalised(channels, self.width, 3), nn.ReLU(inplace=True)]
        channels = self.width
        for stage in range(3):
            for _ in range((self.depth - 2) // 6):
                layers.append(_BasicBlock(channels, self.width << stage))
                channels = self.width << stage
        return nn.Sequential(*layers, *_head(channels, data.outputs))


class _BasicBlock(nn.Module):
    """A block that widens also halves the image, and projects its shortcut."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = 1 if inputs == width else 2
        self.first = _normalised(inputs, width, 3, stride)
        self.second = _normalised(width, width, 3)
        self.shortcut = nn.Identity() if stride == 1 else _normalised(inputs, width, 1, stride)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.second(self.first(images).relu_()).add_(self.shortcut(images)).relu_()


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Conv2d:
    """Initialised as in torchvision's ResNets."""
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    nn.init.kaiming_normal_(layer.weight, mode="fan_out", nonlinearity="relu")
    return layer


def _normalised(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(convolution(inputs, outputs, size, stride), nn.BatchNorm2d(outputs))


class _MeanOverPixels(nn.Module):
    """Its gradient is channels-last. Adaptive pooling's is not, which slows the layers before."""

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return images.permute(0, 2, 3, 1).mean((1, 2))


def _head(channels: int, outputs: int) -> list[nn.Module]:
    return [_MeanOverPixels(), nn.Linear(channels, outputs)]
