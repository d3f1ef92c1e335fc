"""NumPy archives, under the array names of Keras, MedMNIST and the like."""

from pathlib import Path

import numpy as np

from benchmarks.errors import InputError
from benchmarks.workloads.images.data.pixels import as_images
from benchmarks.workloads.images.data.shards import Shard, as_labels, reading, split_named, words

_IMAGE_WORDS = {"x", "image", "images", "img", "imgs", "data"}
_LABEL_WORDS = {"y", "label", "labels", "target", "targets"}


def read_npz(file: Path, split: str) -> list[Shard]:
    """`split` is for arrays whose names give none."""
    with reading(file), np.load(file) as arrays:
        keys = [key for key in arrays.files if "names" not in words(key)]
        labels = [key for key in keys if _LABEL_WORDS & set(words(key))]
        images = [key for key in keys if _IMAGE_WORDS & set(words(key)) and key not in labels]
        shards = []
        for named in dict.fromkeys(map(split_named, images + labels)) or [None]:
            x, y = ([key for key in kind if split_named(key) == named] for kind in (images, labels))
            if len(x) != 1 or len(y) != 1:
                raise InputError(
                    f"{file} has the arrays {', '.join(arrays.files)}. Name them images and "
                    "labels, or x_train, y_train, x_test and y_test"
                )
            origin = f"{x[0]} in {file}"
            classes = as_labels(arrays[y[0]], f"{y[0]} in {file}")
            shards.append(Shard(named or split, origin, classes, as_images(arrays[x[0]], origin)))
        return shards
