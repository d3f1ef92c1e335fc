"""An epoch of batches from our pipeline, against torchvision's transforms in a DataLoader.

Both sides start from decoded images and end with float batches on the device. The stock side runs
on Pillow images and on tensors, with each number of loader workers, and its fastest form counts.
"""

import argparse
import statistics
import tempfile
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import timing
import torch
from numpy.typing import NDArray
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import InterpolationMode, v2

from benchmarks.paths import Paths
from benchmarks.workloads.images.augment import Augmentation
from benchmarks.workloads.images.data import ImageSource
from benchmarks.workloads.supervised.data import Holdout

BATCH = 128
Epoch = Callable[[], Iterable[Any]]


class Recipe(NamedTuple):
    shape: tuple[int, ...]
    ours: dict[str, Any]
    on_bytes: list[Any]
    on_floats: list[Any]


def cutout(side: int) -> Callable[[torch.Tensor], torch.Tensor]:
    def blank(image: torch.Tensor) -> torch.Tensor:
        top, left = (np.random.randint(n) - side // 2 for n in image.shape[1:])  # noqa: NPY002
        image[:, max(top, 0) : top + side, max(left, 0) : left + side] = 0
        return image

    return blank


NORMALIZE = v2.Normalize([0.5] * 3, [0.25] * 3, inplace=True)
FLIP, JITTER = v2.RandomHorizontalFlip(), v2.ColorJitter(0.1, 0.1, 0.1)
RESIZED_CROP = v2.RandomResizedCrop(64, (0.6, 1), interpolation=InterpolationMode.BICUBIC)
OUR_RESIZED_CROP = {"resized_crop": {"scale": (0.6, 1), "interpolation": "bicubic"}, "flip": True}
RECIPES = {
    "mnist": Recipe((28, 28), {}, [], []),
    "cifar100": Recipe(
        (32, 32, 3),
        {"crop": {"padding": 4, "mode": "reflect"}, "flip": True, "jitter": 0.1, "cutout": 8},
        [v2.RandomCrop(32, 4, padding_mode="reflect"), FLIP, JITTER],
        [NORMALIZE, cutout(8)],
    ),
    "svhn": Recipe(
        (32, 32, 3),
        {"crop": 4, "auto_augment": "svhn", "cutout": 16},
        [v2.RandomCrop(32, 4), v2.AutoAugment(v2.AutoAugmentPolicy.SVHN)],
        [NORMALIZE, cutout(16)],
    ),
    "tiny-imagenet": Recipe(
        (64, 64, 3),
        OUR_RESIZED_CROP
        | {"rand_augment": True, "erase": {"probability": 0.25, "scale": (0.02, 0.1)}},
        [RESIZED_CROP, v2.RandAugment(2, 9), FLIP],
        [NORMALIZE, v2.RandomErasing(0.25, (0.02, 0.1), inplace=True)],
    ),
    "caltech256": Recipe(
        (64, 64, 3),
        OUR_RESIZED_CROP | {"jitter": 0.1, "cutout": 16},
        [RESIZED_CROP, FLIP, JITTER],
        [NORMALIZE, cutout(16)],
    ),
}


class PerImage(Dataset[tuple[torch.Tensor, int]]):
    def __init__(self, images: list[Any], steps: list[Any]) -> None:
        self.images, self.transform = images, v2.Compose(steps)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, row: int) -> tuple[torch.Tensor, int]:
        return self.transform(self.images[row]), row % 2


def stock_epochs(
    recipe: Recipe, images: NDArray[np.uint8], device: torch.device, workers: list[int]
) -> list[Epoch]:
    pillow = [Image.fromarray(image) for image in images]
    floats = [v2.ToDtype(torch.float32, scale=True), *recipe.on_floats]
    forms = [
        PerImage(pillow, [*recipe.on_bytes, v2.PILToTensor(), *floats]),
        PerImage([v2.functional.pil_to_tensor(x) for x in pillow], [*recipe.on_bytes, *floats]),
    ]

    def epoch(form: PerImage, count: int) -> Epoch:
        pinned = device.type == "cuda"
        loader = DataLoader(
            form, BATCH, True, num_workers=count, persistent_workers=count > 0, pin_memory=pinned
        )
        return lambda: ([part.to(device, non_blocking=True) for part in batch] for batch in loader)

    return [epoch(form, count) for form in forms for count in workers]


def our_epoch(
    recipe: Recipe, images: NDArray[np.uint8], device: torch.device, folder: Path
) -> Epoch:
    # One row more, for validation to take.
    train, labels = np.concatenate([images, images[:1]]), np.arange(len(images) + 1) % 2
    np.savez(folder / "x.npz", x_train=train, y_train=labels, x_test=train[:2], y_test=labels[:2])
    data = ImageSource(path="x.npz", normalize=bool(recipe.on_floats)).open(
        Paths(folder, str(folder), folder / "cache"),
        validation=Holdout(size=1),
        seed=0,
        augmentation=Augmentation(**recipe.ours),
        device=device,
    )
    return lambda: data.training(torch.randperm(data.train_size).split(BATCH), 0)


def seconds(epoch: Epoch, device: torch.device) -> float:
    return timing.seconds(lambda: deque(epoch(), maxlen=0), device)


def compare(name: str, options: argparse.Namespace, folder: Path) -> str:
    recipe, device = RECIPES[name], options.device
    images = np.random.default_rng(0).integers(0, 256, (options.images, *recipe.shape), np.uint8)
    ours = our_epoch(recipe, images, device, folder)
    seconds(ours, device)
    forms = stock_epochs(recipe, images, device, options.workers)
    stock = min(forms, key=lambda form: min(seconds(form, device) for _ in range(2)))
    pairs = [(seconds(ours, device), seconds(stock, device)) for _ in range(options.repeats)]
    ratios = [theirs / mine for mine, theirs in pairs]
    mine, theirs = np.median(pairs, axis=0) * 1e3 * BATCH / options.images
    spread = f"{min(ratios):.1f}-{max(ratios):.1f}"
    return f"| {name} | {mine:.2f} | {theirs:.2f} | {statistics.median(ratios):.1f}x ({spread}) |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--images", type=int, default=2048)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--workers", type=int, nargs="+", default=[0], help="counts to try")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    print("| recipe | ours, ms a batch | stock, ms a batch | ratio (range) |")
    print("| --- | --- | --- | --- |")
    for name in RECIPES:
        with tempfile.TemporaryDirectory() as folder:
            print(compare(name, options, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
