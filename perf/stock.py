"""Training as one would write it today: the author's optimizer, a DataLoader, a plain loop."""

from typing import Any

import numpy as np
import torch
from augmentation import PerImage, Recipe
from numpy.typing import NDArray
from optiroulette import OptiRoulette
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader
from torchvision.transforms import v2


class StockLoop:
    def __init__(
        self,
        model: nn.Module,
        images: NDArray[np.uint8],
        recipe: Recipe,
        batch: int,
        workers: int,
        device: torch.device,
    ) -> None:
        steps = [
            *recipe.on_bytes,
            v2.PILToTensor(),
            v2.ToDtype(torch.float32, scale=True),
            *recipe.on_floats,
        ]
        data = PerImage([Image.fromarray(image) for image in images], steps)
        self._on_gpu, self._device = device.type == "cuda", device
        self._loader = DataLoader(
            data,
            batch,
            True,
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=self._on_gpu,
        )
        self._model = model.to(device)
        self._optimizer: Any = OptiRoulette(model.parameters())
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._on_gpu)

    def epoch(self, member: str) -> float:
        """One epoch under `member`. Gives the mean loss."""
        self._optimizer.lock_optimizer(member)
        self._model.train()
        total = 0.0
        for inputs, labels in self._loader:
            inputs, labels = (part.to(self._device, non_blocking=True) for part in (inputs, labels))
            self._optimizer.zero_grad()
            with torch.autocast(self._device.type, enabled=self._on_gpu):
                loss = nn.functional.cross_entropy(self._model(inputs), labels)
            self._scaler.scale(loss).backward()
            self._scaler.unscale_(self._optimizer)
            nn.utils.clip_grad_norm_(self._model.parameters(), 2.0)
            self._scaler.step(self._optimizer)
            self._scaler.update()
            total += loss.item()
        return total / len(self._loader)
