"""Zip and tar files, unpacked for as long as it takes to decode them."""

import shutil
from pathlib import Path

from benchmarks.data.cache import visible_files
from benchmarks.data.progress import progress_bar
from benchmarks.errors import InputError

_ENDINGS = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


def is_archive(file: str) -> bool:
    return file.endswith(_ENDINGS)


def unpacked(archives: list[Path], scratch: Path) -> list[str]:
    """The files of all the archives, each archive in a folder of its name under `scratch`."""
    for archive in archives:
        # The filter refuses members and links that lead out of the folder; zip files skip them.
        safety = None if archive.suffix == ".zip" else "data"
        try:
            with progress_bar(f"Unpacking {archive}", None):
                shutil.unpack_archive(archive, scratch / archive.name, filter=safety)  # type: ignore[arg-type]
        except Exception as error:  # Each compression has its own error types.
            raise InputError(
                f"cannot unpack {archive} into {scratch}: {error}. If it is damaged, replace it"
            ) from error
    return list(visible_files(scratch))
