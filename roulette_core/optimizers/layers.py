"""Which of a model's weights a matrix optimizer should treat as matrices."""

from collections.abc import Callable, Sequence

import torch
from torch import nn


def hidden_weights(params: Sequence[torch.Tensor], model: nn.Module | None) -> list[torch.Tensor]:
    """Matrices and kernels, less embeddings and the output layer's.

    The output layer is the one tied to an embedding, or else the last.
    """
    if model is None:
        return [param for param in params if param.ndim >= 2][:-1]
    # A whole backbone may be called `embedder`, and must not be left to AdamW for that.
    return _hidden(model, lambda path: path) or _hidden(model, lambda path: path.split(".")[-1])


def _hidden(model: nn.Module, telling_part: Callable[[str], str]) -> list[torch.Tensor]:
    weights, tables = [], set()
    for path, module in model.named_modules():
        named_so = "embed" in telling_part(path).lower()
        for name, param in module.named_parameters(recurse=False):
            if named_so or isinstance(module, nn.Embedding | nn.EmbeddingBag):
                tables.add(param)
            elif param.ndim >= 2 and "weight" in name and not isinstance(module, nn.LayerNorm):
                weights.append(param)
    untied = [param for param in weights if param not in tables]
    return untied if len(untied) < len(weights) else untied[:-1]
