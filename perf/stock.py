"""Training as one would write it today: a DataLoader, a plain loop, and autocast on a GPU."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from augmentation import PerImage, Recipe
from numpy.typing import NDArray
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader
from torchvision.transforms import v2

type Batches = Iterable[tuple[torch.Tensor, torch.Tensor]]


def image_loader(
    images: NDArray[np.uint8], recipe: Recipe, batch: int, workers: int, device: torch.device
) -> Batches:
    to_floats = [v2.PILToTensor(), v2.ToDtype(torch.float32, scale=True)]
    steps = [*recipe.on_bytes, *to_floats, *recipe.on_floats]
    return DataLoader(
        PerImage([Image.fromarray(image) for image in images], steps),
        batch,
        shuffle=True,
        num_workers=workers,
        persistent_workers=workers > 0,
        pin_memory=device.type == "cuda",
        # Python's default, forkserver, would import torch again in each worker.
        multiprocessing_context="fork" if workers else None,
    )


def plain_epoch(model: nn.Module, optimizer: Any, batches: Batches, clip_norm: float) -> float:
    """Gives the summed loss."""
    device, total = next(model.parameters()).device, 0.0
    model.train()
    for batch in batches:
        inputs, labels = (part.to(device, non_blocking=True) for part in batch)
        optimizer.zero_grad()
        with torch.autocast(device.type, torch.bfloat16, enabled=device.type == "cuda"):
            loss = nn.functional.cross_entropy(model(inputs).flatten(0, -2), labels.flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), clip_norm)
        optimizer.step()
        total += loss.detach()
    return float(total)
