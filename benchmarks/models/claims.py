"""The two table models of Richman and Wüthrich (2026), initialised as Keras does.

A table's feed gives each feature as weights over its levels or knots, so looking up and
interpolating every embedding is one matrix product.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Self

import torch
from pydantic import Field, StrictInt, model_validator
from torch import nn
from torch.nn import functional

from benchmarks.data.feed import Feed
from benchmarks.data.tables.layout import Block, Tabular
from benchmarks.errors import InputError
from benchmarks.models.architecture import Architecture, Width, Widths
from benchmarks.models.mlp import Activation, dense, dense_stack

_EmbeddingWidth = Annotated[StrictInt, Field(ge=1, le=1024)]


class ClaimsMlp(Architecture):
    widths: Widths = (64, 32)
    numeric_width: _EmbeddingWidth = 4
    """A categorical feature's width is the square root of its size, rounded up."""
    activation: Activation = "gelu"

    def build(self, feed: Feed) -> nn.Module:
        tables = [
            _embedding(size, math.ceil(math.sqrt(size)) if categorical else self.numeric_width)
            for size, categorical in _blocks(feed)
        ]
        sizes = [sum(table.embedding_dim for table in tables), *self.widths, feed.outputs]
        return nn.Sequential(_Embeddings(tables), *_head(sizes, self.activation))


class ClaimsTransformer(Architecture):
    width: _EmbeddingWidth = 16
    heads: Width = 2
    feed_forward: Width = 32
    activation: Activation = "gelu"

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} must be a multiple of heads, {self.heads}")
        return self

    def build(self, feed: Feed) -> nn.Module:
        return _Transformer(self, _blocks(feed), feed.outputs)


class _Embeddings(nn.ModuleList):
    """All features' embeddings, side by side.

    Each keeps its own nn.Embedding: LAMB scales per tensor, and Muon leaves embeddings alone.
    """

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return inputs @ torch.block_diag(*self.parameters())


class _Transformer(nn.Module):
    """One pre-norm block. Only the CLS token is read afterwards, so only it is updated."""

    def __init__(self, settings: ClaimsTransformer, blocks: Sequence[Block], outputs: int) -> None:
        super().__init__()
        width, self.heads = settings.width, settings.heads
        self.embeddings = _Embeddings(_embedding(block.size, width) for block in blocks)
        self.cls_embedding = _embedding(1, width)
        self.position_embedding = _embedding(len(blocks) + 1, width)
        self.attention_norm = _layer_norm(width)
        self.query, self.key, self.value, self.mix = (dense(width, width) for _ in range(4))
        self.feed_forward = nn.Sequential(
            _layer_norm(width),
            *dense_stack([width, settings.feed_forward, width], settings.activation),
        )
        self.head = nn.Sequential(
            _layer_norm(width), *_head([width, width, outputs], settings.activation)
        )

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        cls = self.cls_embedding.weight.expand(len(inputs), -1)
        tokens = torch.cat([cls, self.embeddings(inputs)], dim=1).unflatten(1, (-1, cls.shape[1]))
        tokens = tokens + self.position_embedding.weight
        summary = tokens[:, 0] + self._attend(self.attention_norm(tokens))
        return self.head(summary + self.feed_forward(summary))

    def _attend(self, tokens: torch.Tensor) -> torch.Tensor:
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(tokens[:, :1]), self.key(tokens), self.value(tokens))
        )
        return self.mix(functional.scaled_dot_product_attention(query, key, value).flatten(1))


def _blocks(feed: Feed) -> Sequence[Block]:
    if not isinstance(feed, Tabular):
        raise InputError("it needs a table. For images, choose mlp, convnet or resnet")
    return feed.blocks


def _embedding(rows: int, width: int) -> nn.Embedding:
    table = nn.Embedding(rows, width)
    nn.init.uniform_(table.weight, -0.05, 0.05)
    return table


def _layer_norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-3)


def _head(sizes: Sequence[int], activation: Activation) -> nn.Sequential:
    """Dense layers that start at zero output: with the feed's offset, the intercept-only model."""
    layers = dense_stack(sizes, activation)
    for parameter in layers[-1].parameters():
        nn.init.zeros_(parameter)
    return layers
