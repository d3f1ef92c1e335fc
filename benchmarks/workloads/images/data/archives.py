"""Zip and tar files, unpacked for as long as it takes to decode them."""

import tarfile
import zipfile
from pathlib import Path

from benchmarks.errors import InputError
from benchmarks.workloads.files.cache import visible_files
from benchmarks.workloads.files.progress import progress_bar

_ENDINGS = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


def is_archive(file: str) -> bool:
    return file.endswith(_ENDINGS)


def unpacked(archives: list[Path], scratch: Path) -> list[str]:
    """The files of all the archives, each archive in a folder of its name under `scratch`."""
    for archive in archives:
        try:
            with progress_bar(f"Unpacking {archive}", None):
                _unpack(archive, scratch / archive.name)
        except Exception as error:  # Each compression has its own error types.
            raise InputError(
                f"cannot unpack {archive} into {scratch}: {error}. If it is damaged, replace it"
            ) from error
    return list(visible_files(scratch))


def _unpack(archive: Path, folder: Path) -> None:
    """Neither library, used so, writes outside `folder`."""
    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as members:
            members.extractall(folder)
        return
    with tarfile.open(archive) as tar:
        tar.extractall(folder, filter="data")
        # tarfile takes a file cut between two members for a whole one, so look for the end mark.
        tar.fileobj.seek(tar.offset)
        if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it ends early")
        while tar.fileobj.read(1 << 20):  # A decompressor verifies its checksum at the end.
            pass
