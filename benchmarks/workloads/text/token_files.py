"""The user's own .bin files of tokens, as nanoGPT, llm.c and modded-nanogpt write them."""

import re
from pathlib import Path

import numpy as np

from benchmarks.errors import InputError
from benchmarks.workloads.text.tokens import TokenFile

_SPLITS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
# llm.c's files start with 256 int32: a magic number, a version and the count of tokens.
_MAGIC = {20240520: "uint16", 20240801: "uint32"}
_HEADER_BYTES = 1024
_GLANCE = 4096


def by_split(paths: list[Path], dtype: str | None) -> dict[str, list[TokenFile]]:
    """The files of `train`, and of `val` and `test` where there are any, in that order."""
    named = {path: _split_of(path) if len(paths) > 1 else None for path in paths}
    if not any(named.values()):
        named = dict.fromkeys(paths, "train")
    if strays := [path for path in paths if named[path] is None]:
        raise InputError(
            f"{strays[0]} names no split. Put train, val or test in its name, or move it away"
        )
    if "train" not in named.values():
        raise InputError(f"{paths[0].parent} has no .bin file with train in its name. Add one")
    return {
        split: [_described(path, dtype) for path in paths if named[path] == split]
        for split in ("train", "val", "test")
        if split in named.values()
    }


def _split_of(path: Path) -> str | None:
    words = re.findall("[a-z]+", f"{path.parent.name}/{path.stem}".lower())
    return next((_SPLITS[word] for word in reversed(words) if word in _SPLITS), None)


def _described(path: Path, dtype: str | None) -> TokenFile:
    size = path.stat().st_size
    start = np.fromfile(path, "<u4", min(size // 4, _GLANCE))
    has_header = size >= _HEADER_BYTES and int(start[0]) in _MAGIC
    if has_header:
        dtype = _MAGIC[int(start[0])]
    elif dtype is None and len(start) > 16 and 0 < start.max() < 1 << 18:
        raise InputError(
            f"{path} seems to hold 32-bit tokens, and nanoGPT's have 16 bits. "
            "Set `dtype` to uint32 or uint16"
        )
    dtype, header = dtype or "uint16", _HEADER_BYTES * has_header
    length, rest = divmod(size - header, np.dtype(dtype).itemsize)
    if rest or (has_header and length != start[2]):
        raise InputError(f"{path} is not a whole file of {dtype} tokens. Write or copy it again")
    return TokenFile(str(path), dtype, length, header)
