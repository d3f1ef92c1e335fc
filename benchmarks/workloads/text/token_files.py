"""The user's own .bin files of tokens, as nanoGPT, llm.c and modded-nanogpt write them."""

from pathlib import Path

import numpy as np

from benchmarks.errors import InputError
from benchmarks.workloads.text.tokens import TokenFile

# llm.c's files start with 256 int32: a magic number, a version and the count of tokens.
_MAGIC = {20240520: "uint16", 20240801: "uint32"}
_HEADER_BYTES = 1024
_GLANCE = 4096


def token_file(path: Path, dtype: str | None) -> TokenFile:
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
