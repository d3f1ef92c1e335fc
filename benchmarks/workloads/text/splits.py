"""Which of a folder's files train, validate and test, going by their names."""

import re
from pathlib import Path

from benchmarks.errors import InputError

_SPLITS = {"train": "train", "test": "test"} | dict.fromkeys(["val", "valid", "validation"], "val")


def by_split(files: list[Path], root: Path, *, strict: bool) -> dict[str, list[Path]]:
    """The files of `train`, and of `val` and `test` where there are any, in that order.

    Files that do not all name a split are one text, since a book's title may hold any word. They
    are refused if they name both training and held-out files, or with `strict` any split.
    """
    named = {file: _split_of(file.relative_to(root)) for file in files}
    strays, has_train = [file for file in files if not named[file]], "train" in named.values()
    if has_train and not strays:
        return {
            split: [file for file in files if named[file] == split]
            for split in ("train", "val", "test")
            if split in named.values()
        }
    if (strict and any(named.values())) or (has_train and len(set(named.values()) - {None}) > 1):
        raise InputError(
            f"{strays[0]} names no split. Put train, val or test in its name, or move it away"
            if strays
            else f"{root} has no file with train in its name. Add one"
        )
    return {"train": files}


def _split_of(path: Path) -> str | None:
    words = re.findall("[a-z]+", str(path).lower())
    return next((_SPLITS[word] for word in reversed(words) if word in _SPLITS), None)
