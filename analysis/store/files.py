"""Whole files under a folder or a pyarrow URI."""

import contextlib
import io
import os
import re
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

from pyarrow import ArrowException
from pyarrow import fs as arrow_fs

from analysis.errors import ClusterError, StudyError
from analysis.store.remote import ObjectStore, is_lasting, object_store

# A password may hold a slash or a space, but an @ after a bare host or a port belongs to the path.
_USER_INFO = re.compile(r"(?<=://)(?:[^/\n:]*:(?!\d+/)(?:(?:(?!://).)*|\S*)|[^/\s]*)@")
_SECRET_OPTION = re.compile(
    r"([?&][\w.-]*(?:secret|token|passw|pwd|key|sig|connect)[\w.-]*=)[^&\s]*", re.I
)


class StoreOutage(StudyError, ClusterError):
    """An object store that had answered has stopped doing so. Nothing is wrong with the input."""


def without_credentials(text: str) -> str:
    """`text` without the user, password and secret options of any URI in it."""
    return _SECRET_OPTION.sub(r"\1...", _USER_INFO.sub("", text))


@dataclass(frozen=True)
class Files:
    """A folder in which a file appears whole or not at all. Names use `/` on every system."""

    filesystem: arrow_fs.FileSystem
    root: str
    location: str
    """The folder as messages show it, without credentials."""
    options: str = ""
    """The URI's query, such as an endpoint, which a command must repeat after a location."""
    remote: ObjectStore | None = field(default=None, compare=False)

    @classmethod
    def at(cls, uri: str | Path) -> Files:
        if "://" not in str(uri):
            root = Path(uri).expanduser().absolute().as_posix()
            return cls(arrow_fs.LocalFileSystem(), root, root)
        location, mark, query = without_credentials(str(uri)).partition("?")
        try:
            filesystem, root = arrow_fs.FileSystem.from_uri(str(uri))
        except (ArrowException, OSError) as error:
            cause = without_credentials(str(error))
            raise StudyError(f"cannot open the store {location}: {cause}") from None
        remote = None if filesystem.type_name == "local" else object_store(filesystem)
        return cls(filesystem, root.rstrip("/"), location.rstrip("/"), mark + query, remote)

    @property
    def is_local(self) -> bool:
        return self.remote is None

    def __truediv__(self, name: str) -> Files:
        return replace(self, root=self._path(name), location=f"{self.location}/{name}")

    def read(self, name: str) -> bytes | None:
        """The file's content, or None if there is no such file."""

        def request(path: str) -> bytes | None:
            try:
                return self.remote.get(path) if self.remote else Path(path).read_bytes()
            except FileNotFoundError:
                return None

        return self._do("read", name, request)

    def write(self, name: str, content: bytes) -> None:
        self.write_by(name, lambda file: file.write(content))

    def write_by(self, name: str, fill: Callable[[BinaryIO], object]) -> None:
        """For a large file, which then need not be built in memory unless the store is remote."""
        if (remote := self.remote) is None:
            self._do("write", name, lambda path: _replace_file(Path(path), fill))
            return
        # An object store publishes a file when it is closed, and its moves are copies.
        fill(whole := io.BytesIO())
        self._do("write", name, lambda path: remote.put(path, whole.getvalue()))

    def remove(self, name: str) -> None:
        def request(path: str) -> None:
            with contextlib.suppress(FileNotFoundError):
                self.filesystem.delete_file(path)

        self._do("remove", name, request)

    def entries(self) -> list[arrow_fs.FileInfo]:
        """What lies directly in the folder, hidden and temporary files apart."""
        listing = (self.remote or ObjectStore(self.filesystem)).entries
        found = self._do("list", "", lambda _: listing(self.root))
        return [entry for entry in found if not entry.base_name.startswith(".")]

    def _path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def _do[T](self, verb: str, name: str, request: Callable[[str], T]) -> T:
        path, remote = self._path(name), self.remote
        try:
            return remote.patiently(lambda: request(path)) if remote else request(path)
        except OSError as error:
            is_outage = remote and remote.has_answered and not is_lasting(error)
            cause = without_credentials(error.strerror or str(error))
            kind = StoreOutage if is_outage else StudyError
            raise kind(f"cannot {verb} {self.location}/{name}: {cause}") from None


def _replace_file(path: Path, fill: Callable[[BinaryIO], object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Parquet readers pass over names that start with a dot.
    temporary = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("wb") as file:
            fill(file)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
