"""Which of a model's weights a matrix optimizer should treat as matrices."""

from collections.abc import Sequence

import torch
from torch import nn


def hidden_weights(params: Sequence[torch.Tensor], model: nn.Module | None) -> list[torch.Tensor]:
    """Matrices and kernels, less the last, which is the output layer's, and embeddings."""
    if model is None:
        return [param for param in params if param.ndim >= 2][:-1]
    weights, tables = [], set()
    for path, module in model.named_modules():
        is_table = isinstance(module, nn.Embedding | nn.EmbeddingBag) or "embed" in path.lower()
        for name, param in module.named_parameters(recurse=False):
            if is_table:
                tables.add(param)
            elif param.ndim >= 2 and "weight" in name and not isinstance(module, nn.LayerNorm):
                weights.append(param)
    return [param for param in weights[:-1] if param not in tables]
