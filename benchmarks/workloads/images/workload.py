"""A task on images, as a workload."""

import statistics
from collections import defaultdict
from collections.abc import Mapping

import torch
from torch import nn

from benchmarks.paths import Paths
from benchmarks.workloads.images.data import EXTRA_CORRUPTIONS
from benchmarks.workloads.images.layout import survives_channels_last
from benchmarks.workloads.supervised.workload import Supervised, SupervisedFactory


class Images(Supervised):
    _is_plain = False

    def summaries(self, scores: Mapping[str, Mapping[str, float]]) -> dict[str, dict[str, float]]:
        """`test-c/fog` is the mean over severities, and `test-c` over the standard corruptions."""
        groups: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for split, metrics in scores.items():
            if split.count("/") == 2:
                family, corruption, _ = split.split("/")
                for metric, value in metrics.items():
                    groups[f"{family}/{corruption}"][metric].append(value)
                    if corruption not in EXTRA_CORRUPTIONS:
                        groups[family][metric].append(value)
        return {
            split: {metric: statistics.fmean(values) for metric, values in metrics.items()}
            for split, metrics in groups.items()
        }

    def _new_model(self) -> nn.Module:
        model, shape = super()._new_model(), self.data.input_shape
        if self.task.wants_channels_last and self._device.type == "cpu":
            self._is_plain = not survives_channels_last(model, shape)
            # No stored trial has had one channel as channels-last.
            self.gave_up_channels_last = self._is_plain and shape[0] > 1
        return model

    def _laid_out(self, inputs: torch.Tensor) -> torch.Tensor:
        """Channels-last inputs are enough to select the quick convolutions. The weights stay
        contiguous, since many optimizers call view() on them."""
        if self._is_plain or not self.task.wants_channels_last:
            return inputs.contiguous()
        if inputs.shape[1] > 1:
            return inputs
        # One channel lies alike in both layouts, and torch tells them apart by its stride alone.
        return inputs.reshape(len(inputs), *inputs.shape[2:], 1).permute(0, 3, 1, 2)


class ImageFactory(SupervisedFactory):
    noun = "images"
    keys = frozenset(
        {"dataset", "model", "validation", "augment", "loss", "score", "channels_last"}
    )

    @property
    def suits_half_precision(self) -> bool:
        return self.dataset.name != "digits"

    def plugins(self) -> list[str]:
        return [self.dataset.loader] if self.dataset.loader else []

    def open(self, paths: Paths, seed: int, device: torch.device) -> Images:
        task = self.task
        data = self.dataset.open(
            paths, validation=task.validation, seed=seed, augmentation=task.augment, device=device
        )
        return Images(task, data, paths, device)
