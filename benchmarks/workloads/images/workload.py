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
        # One channel lies alike in both layouts.
        if self.task.wants_channels_last and self._device.type == "cpu" and shape[0] > 1:
            self.gave_up_channels_last = not survives_channels_last(model, shape)
        return model

    def _laid_out(self, inputs: torch.Tensor) -> torch.Tensor:
        """Channels-last inputs are enough to select the quick convolutions. The weights stay
        contiguous, since many optimizers call view() on them."""
        return inputs.contiguous() if self.gave_up_channels_last else super()._laid_out(inputs)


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
