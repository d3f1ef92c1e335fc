"""The two table models of Richman and Wüthrich (2026), initialised as Keras does.

A table's data gives each feature as weights over its levels or knots, so looking up or
interpolating an embedding is a matrix product.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Self

import torch
from pydantic import Field, StrictInt, model_validator
from torch import nn

from benchmarks.errors import InputError
from benchmarks.workloads.supervised.architecture import Architecture, Width, Widths
from benchmarks.workloads.supervised.data import LabelledData
from benchmarks.workloads.supervised.mlp import Activation, dense, dense_stack
from benchmarks.workloads.tables.layout import Block, Tabular

_EmbeddingWidth = Annotated[StrictInt, Field(ge=1, le=1024)]


class ClaimsMlp(Architecture):
    widths: Widths = (64, 32)
    numeric_width: _EmbeddingWidth = 4
    """A categorical feature's width is the square root of its size, rounded up."""
    activation: Activation = "gelu"

    def build(self, data: LabelledData) -> nn.Module:
        tables = [
            _embedding(size, math.ceil(math.sqrt(size)) if categorical else self.numeric_width)
            for size, categorical in _blocks(data)
        ]
        sizes = [sum(table.embedding_dim for table in tables), *self.widths, data.outputs]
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

    def build(self, data: LabelledData) -> nn.Module:
        return _Transformer(self, _blocks(data), data.outputs)


class _Embeddings(nn.ModuleList):
    """All features' embeddings, side by side.

    Each keeps its own nn.Embedding: LAMB scales per tensor, and Muon leaves embeddings alone.
    """

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return _embed(list(self.parameters()), inputs).T


class _Transformer(nn.Module):
    """One pre-norm block. Only the CLS token is read afterwards, so only it is updated."""

    def __init__(self, settings: ClaimsTransformer, blocks: Sequence[Block], outputs: int) -> None:
        super().__init__()
        width = settings.width
        self.cls_embedding = _embedding(1, width)
        self.embeddings = nn.ModuleList(_embedding(block.size, width) for block in blocks)
        self.position_embedding = _embedding(len(blocks) + 1, width)
        self.attention = _ClsAttention(width, settings.heads)
        self.feed_forward = nn.Sequential(
            _layer_norm(width),
            *dense_stack([width, settings.feed_forward, width], settings.activation),
        )
        self.head = nn.Sequential(
            _layer_norm(width), *_head([width, width, outputs], settings.activation)
        )

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        # A feature's weights sum to one, so its position can be added to its whole table.
        tables = [self.cls_embedding.weight, *self.embeddings.parameters()]
        cls, *tables = map(torch.add, tables, self.position_embedding.weight, strict=True)
        summary = cls + self.attention(cls, tables, inputs)
        return self.head(summary + self.feed_forward(summary))


class _ClsAttention(nn.Module):
    """Layer norm, then multi-head attention from the CLS token to all tokens.

    The CLS token is the same in every row. So the norm's centring, gain and shift and the key
    and value projections all move out of the batch, or to after the tokens are pooled.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = _layer_norm(width)
        self.query, self.key, self.value, self.mix = (dense(width, width) for _ in range(4))

    def forward(
        self, cls: torch.Tensor, tables: list[torch.Tensor], inputs: torch.Tensor
    ) -> torch.Tensor:
        rows, width = len(inputs), cls.shape[1]
        query = self.query(self.norm(cls)).view(self.heads, 1, -1) / math.sqrt(width / self.heads)
        probes = (query @ self._by_head(self.key)).squeeze(1) * self.norm.weight
        # The same for every token, so the softmax cancels it; kept so that the bias has a gradient.
        shared = query @ self.key.bias.view(self.heads, -1, 1)

        cls, *tables = (table - table.mean(1, keepdim=True) for table in [cls, *tables])
        tokens = _embed(tables, inputs, cls.T.expand(-1, rows)).view(-1, width, rows)
        scales = ((tokens * tokens).sum(1, keepdim=True) / width + self.norm.eps).rsqrt()
        scores = probes.expand(len(tokens), -1, -1).bmm(tokens) * scales + shared.view(-1, 1)
        weights = scores.softmax(0) * scales
        pooled = torch.stack([(tokens * head).sum(0) for head in weights.split(1, dim=1)])

        values = ((self._by_head(self.value) * self.norm.weight) @ pooled).view(width, rows)
        return self.mix(values.T + self.value(self.norm.bias))

    def _by_head(self, layer: nn.Linear) -> torch.Tensor:
        return layer.weight.unflatten(0, (self.heads, -1))


def _embed(tables: list[torch.Tensor], inputs: torch.Tensor, *ahead: torch.Tensor) -> torch.Tensor:
    """The features' embeddings stacked below `ahead`, with one column per row of `inputs`.

    With the batch last, small products per feature beat one block-diagonal product, and sums
    over a token's width are vectorised.
    """
    blocks = inputs.T.split([len(table) for table in tables])
    return torch.cat([*ahead, *(t.T @ block for t, block in zip(tables, blocks, strict=True))])


def _blocks(data: LabelledData) -> Sequence[Block]:
    if not isinstance(data, Tabular):
        raise InputError("it needs a table. For images, choose mlp, convnet or resnet")
    return data.blocks


def _embedding(rows: int, width: int) -> nn.Embedding:
    table = nn.Embedding(rows, width)
    nn.init.uniform_(table.weight, -0.05, 0.05)
    return table


def _layer_norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-3)


def _head(sizes: Sequence[int], activation: Activation) -> nn.Sequential:
    """Dense layers that start at zero output: with the data's offset, the intercept-only model."""
    layers = dense_stack(sizes, activation)
    for parameter in layers[-1].parameters():
        nn.init.zeros_(parameter)
    return layers
