"""Digests of the files that plug-ins read, at a cost that stays small however large they are."""

import contextlib
import hashlib
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.workloads.files.cache import digest, is_hidden, visible_files

MOST_BYTES = 1 << 30
"""Of a file or a folder that is read whole. A larger one is sampled."""
_SAMPLES, _SAMPLE_BYTES = 1024, 1 << 16
_QUICK_BYTES, _QUICK_FILES = 1 << 20, 32
ABSENT = "absent"

type Stamp = tuple[int, int, int]


def stamp(file: str) -> Stamp | None:
    """What any edit changes: the size, and the times of modification and of change."""
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError, ValueError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def matching(pattern: Path) -> dict[str, str]:
    """The files of `folder/*.suffix` or `folder/**/*.suffix`, by their names within the folder."""
    suffix, folder = pattern.name.removeprefix("*"), pattern.parent
    if deep := folder.name == "**":
        folder = folder.parent
    if not folder.is_dir():
        return {}
    if deep:
        files = [file for file in visible_files(folder) if "__pycache__" not in file]
    else:
        entries = os.scandir(folder)
        files = sorted(one.path for one in entries if one.is_file() and not is_hidden(one.name))
    start = len(str(folder)) + 1
    return {file[start:]: file for file in files if file.endswith(suffix)}


def content_digest(files: dict[str, str], cache_dir: Path) -> str:
    """Covers the names, which are the keys, and the content. Each node reads a version once."""
    stamps = {file: found for file in files.values() if (found := stamp(file))}
    if not stamps:
        return ABSENT
    sizes = [found[0] for found in stamps.values()]
    present, large = list(stamps), sum(sizes) > MOST_BYTES

    def read() -> str:
        return digest([list(files), _sampled(present, sizes) if large else [*map(_whole, present)]])

    if sum(sizes) <= _QUICK_BYTES and len(sizes) <= _QUICK_FILES:
        return read()
    content = remembered(cache_dir, [list(files), stamps], read)
    if not large:
        return content
    latest = max(found[1] for found in stamps.values())
    return f"{content} {Path(present[0]).stat().st_ino} {latest}"


def same_content(before: str, now: str) -> bool:
    """Samples can miss an edit, so the very file that was sampled must also be unmodified.

    A copy of it has another inode and another time, and is judged by its samples alone.
    """
    match before.split(), now.split():
        case [content, inode, modified], [content_now, inode_now, modified_now]:
            return content == content_now and (inode != inode_now or modified == modified_now)
    return before == now


def remembered(cache_dir: Path, key: object, compute: Callable[[], str]) -> str:
    """One line of text for a JSON `key`, computed once on this node if its cache can be written."""
    note = cache_dir / "digests" / digest(key)
    with contextlib.suppress(OSError):
        if (line := note.read_text()).endswith("\n"):
            return line.removesuffix("\n")
    line = compute()
    with contextlib.suppress(OSError):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(f"{line}\n")
    return line


def _whole(file: str) -> str:
    try:
        with Path(file).open("rb") as opened:
            if file.endswith(".py"):
                return hashlib.sha256(opened.read().replace(b"\r\n", b"\n")).hexdigest()
            return hashlib.file_digest(opened, "sha256").hexdigest()
    except OSError:
        return ABSENT


def _sampled(files: Sequence[str], sizes: Sequence[int]) -> str:
    """Every size, and blocks at even distances through the files laid end to end."""
    content = hashlib.sha256(repr(sizes).encode())
    distance, offset = math.ceil(sum(sizes) / _SAMPLES), 0
    for file, size in zip(files, sizes, strict=True):
        if starts := range(offset, size, distance):
            with contextlib.suppress(OSError), Path(file).open("rb") as opened:
                for start in starts:
                    opened.seek(start)
                    content.update(opened.read(_SAMPLE_BYTES))
        offset += len(starts) * distance - size
    return content.hexdigest()
