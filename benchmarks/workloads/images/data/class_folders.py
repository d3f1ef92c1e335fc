"""CLASS/image or SPLIT/CLASS/image, at any depth below the class."""

import os
from collections import defaultdict
from pathlib import Path

from benchmarks.errors import InputError
from benchmarks.workloads.images.data.shards import Shard, shard_of_files, split_named

# HEIC is listed so that a phone's photos are refused by name, and not skipped as strays.
_ENDINGS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".avif", ".jp2", ".ppm", ".pgm", ".pbm", ".pnm", ".tga", ".heic", ".heif"),
)
_Tree = dict[str, list[str]]
"""The images under each sub-folder, by its name."""


def read_class_folders(root: Path, files: list[str]) -> list[Shard]:
    """No shards if no sub-folder holds an image."""
    root, tree = _unwrapped(root, [file for file in files if file.lower().endswith(_ENDINGS)])
    splits = {name: _unwrapped(root / name, images)[1] for name, images in tree.items()}
    # Among vehicles `train` is a class, and then it holds images and not folders of them.
    has_training = any(split_named(name) == "train" and len(splits[name]) > 1 for name in tree)
    only_splits = len(tree) > 1 and all(map(split_named, tree))
    if not (has_training or only_splits):
        return [_shard("train", root, tree)] if tree else []
    shards = []
    for name, classes in splits.items():
        split = split_named(name)
        # A test folder without classes is a competition's, whose labels are hidden.
        if split == "test" and (not classes or _is_one_heap(classes, splits)):
            continue
        if split is None or not classes:
            raise InputError(
                f"{root / name} is not a train, val or test folder with a sub-folder for each "
                "class, though it lies among splits. Rearrange it, or move it away"
            )
        shards.append(_shard(split, root / name, classes))
    return shards


def _unwrapped(folder: Path, images: list[str]) -> tuple[Path, _Tree]:
    """Go down through lone folders, such as unpacking an archive leaves."""
    tree = _branches(folder, images)
    while len(tree) == 1:
        ((name, images),) = tree.items()
        if not (inner := _branches(folder / name, images)):
            break
        folder, tree = folder / name, inner
    return folder, tree


def _is_one_heap(classes: _Tree, splits: dict[str, _Tree]) -> bool:
    """Whether these images lie in one folder, such as test/images, that no other split has."""
    return len(classes) == 1 and sum(min(classes) in other for other in splits.values()) == 1


def _branches(folder: Path, images: list[str]) -> _Tree:
    tree = defaultdict(list)
    start = len(str(folder)) + 1
    for image in images:
        name, separator, _ = image[start:].partition(os.sep)
        if separator:
            tree[name].append(image)
    return tree


def _shard(split: str, folder: Path, classes: _Tree) -> Shard:
    files = [file for images in classes.values() for file in images]
    labels = [name for name, images in classes.items() for _ in images]
    return shard_of_files(split, folder, files, labels)
