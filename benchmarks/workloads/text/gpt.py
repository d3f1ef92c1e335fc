"""The model `gpt`: GPT-2's architecture without biases, as nanoGPT trains it."""

import math
from functools import partial
from typing import Annotated, Self

import torch
from pydantic import Field, StrictInt, model_validator
from torch import nn
from torch.nn import functional

from benchmarks.errors import InputError
from benchmarks.settings import Count
from benchmarks.workloads.supervised.architecture import Architecture, Width
from benchmarks.workloads.text.layout import TextLayout

MOST_CONTEXT = 1 << 17
_DEVIATION = 0.02
_MOST_UNFUSED_CONTEXT = 256


class Gpt(Architecture):
    layers: Annotated[StrictInt, Field(ge=1, le=256)] = 4
    heads: Count = 4
    width: Width = 128
    context: Annotated[StrictInt, Field(ge=1, le=MOST_CONTEXT)] = 64
    dropout: float = Field(0, ge=0, lt=1, strict=True)

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width {self.width} must be a multiple of heads, {self.heads}")
        return self

    def build(self, data: object) -> nn.Module:
        if not isinstance(data, TextLayout):
            raise InputError("it needs text. Give the task `dataset: {text: FILE}`")
        return LanguageModel(self, data.outputs)


class LanguageModel(nn.Module):
    """From (batch, time) tokens to (batch, time, vocabulary) logits for the next ones."""

    def __init__(self, size: Gpt, vocabulary: int) -> None:
        super().__init__()
        self.token_embedding = nn.Embedding(vocabulary, size.width)
        self.position_embedding = nn.Embedding(size.context, size.width)
        self.dropout = nn.Dropout(size.dropout)
        self.blocks = nn.ModuleList(DecoderBlock(size) for _ in range(size.layers))
        self.norm = nn.LayerNorm(size.width, bias=False)
        self.head = nn.Linear(size.width, vocabulary, bias=False)
        self.head.weight = self.token_embedding.weight
        for name, weight in self.named_parameters():
            if weight.ndim > 1:
                # Each block adds to the residual stream twice.
                additions = 2 * size.layers if name.endswith("_out.weight") else 1
                nn.init.normal_(weight, std=_DEVIATION / math.sqrt(additions))

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        positions = self.position_embedding(torch.arange(tokens.shape[1], device=tokens.device))
        stream = self.dropout(self.token_embedding(tokens) + positions)
        for block in self.blocks:
            stream = block(stream)
        return self.head(self.norm(stream))


class DecoderBlock(nn.Module):
    def __init__(self, size: Gpt) -> None:
        super().__init__()
        self.heads = size.heads
        self.attention_norm = nn.LayerNorm(size.width, bias=False)
        self.attention_in = nn.Linear(size.width, 3 * size.width, bias=False)
        self.attention_out = nn.Linear(size.width, size.width, bias=False)
        self.mlp_norm = nn.LayerNorm(size.width, bias=False)
        self.mlp_in = nn.Linear(size.width, 4 * size.width, bias=False)
        self.mlp_out = nn.Linear(4 * size.width, size.width, bias=False)
        self.dropout = nn.Dropout(size.dropout)

    def forward(self, stream: torch.Tensor) -> torch.Tensor:
        projected = self.attention_in(self.attention_norm(stream)).unflatten(2, (3, self.heads, -1))
        mixed = attend(projected.permute(2, 0, 3, 1, 4), self.dropout.p * self.training)
        stream = stream + self.dropout(self.attention_out(mixed.transpose(1, 2).flatten(2)))
        hidden = functional.gelu(self.mlp_in(self.mlp_norm(stream)))
        return stream + self.dropout(self.mlp_out(hidden))


def attend(projected: torch.Tensor, dropout: float) -> torch.Tensor:
    """Causal attention, from queries, keys and values as (3, batch, heads, time, features)."""
    _, batch, heads, time, features = projected.shape
    fused = partial(functional.scaled_dot_product_attention, dropout_p=dropout, is_causal=True)
    if not projected.is_cpu:
        return fused(*projected)
    # On a CPU, the fused kernel's backward pass in bf16 takes half of a small model's step.
    # The two products below are quicker, but keep time x time weights.
    if projected.dtype == torch.float32 or time > _MOST_UNFUSED_CONTEXT:
        with torch.autocast("cpu", enabled=False):
            return fused(*projected.float())
    queries, keys, values = projected.reshape(3, batch * heads, time, features)
    future = projected.new_full((time, time), -math.inf).triu(1)
    weights = torch.baddbmm(future, queries, keys.mT, alpha=features**-0.5).softmax(2)
    return torch.bmm(functional.dropout(weights, dropout), values).unflatten(0, (batch, heads))
