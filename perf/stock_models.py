"""A small GPT and a small ConvNet from torch's own layers, as a user would write them."""

import math
from functools import partial

import torch
from torch import nn
from torch.nn import functional

HEADS, CONTEXT = 4, 64


class StockBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        linear, norm = partial(nn.Linear, bias=False), partial(nn.LayerNorm, width, bias=False)
        self.norm, self.qkv, self.out = norm(), linear(width, 3 * width), linear(width, width)
        self.mlp = nn.Sequential(
            norm(), linear(width, 4 * width), nn.GELU(), linear(4 * width, width)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = self.qkv(self.norm(x)).chunk(3, 2)
        heads = [part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in parts]
        mixed = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


class StockGpt(nn.Module):
    def __init__(self, symbols: int, layers: int = 4, width: int = 128) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(symbols, width), nn.Embedding(CONTEXT, width)
        blocks = (StockBlock(width) for _ in range(layers))
        self.body = nn.Sequential(*blocks, nn.LayerNorm(width, bias=False))
        for name, weight in self.named_parameters():
            if weight.ndim > 1:
                additions = 2 * layers if name.endswith(("out.weight", "mlp.3.weight")) else 1
                nn.init.normal_(weight, std=0.02 / math.sqrt(additions))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        x = self.tokens(inputs) + self.positions(torch.arange(CONTEXT))
        return functional.linear(self.body(x), self.tokens.weight)


def stock_convnet(first: int, second: int) -> nn.Module:
    """For grey images in ten classes."""
    convolution = partial(nn.Conv2d, kernel_size=3, padding=1, bias=False)
    return nn.Sequential(
        *(convolution(1, first), nn.MaxPool2d(2), nn.BatchNorm2d(first), nn.ReLU()),
        *(convolution(first, second), nn.BatchNorm2d(second), nn.ReLU()),
        *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(second, 10)),
    )
