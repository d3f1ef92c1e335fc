"""Whole files under a folder or a pyarrow URI."""

import contextlib
import io
import os
import re
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from pyarrow import ArrowException
from pyarrow import fs as arrow_fs

from analysis.errors import StudyError

# A password may hold a slash or a space, but an @ after a bare host or a port belongs to the path.
_USER_INFO = re.compile(r"(?<=://)(?:[^/\n:]*:(?!\d+/)(?:(?:(?!://).)*|\S*)|[^/\s]*)@")
_SECRET_OPTION = re.compile(
    r"([?&][\w.-]*(?:secret|token|passw|pwd|key|sig|connect)[\w.-]*=)[^&\s]*", re.I
)


def without_credentials(text: str) -> str:
    """`text` less the user, password and secret options of any URI in it."""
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
        return cls(filesystem, root.rstrip("/"), location.rstrip("/"), mark + query)

    @property
    def is_local(self) -> bool:
        return isinstance(self.filesystem, arrow_fs.LocalFileSystem)

    def __truediv__(self, name: str) -> Files:
        return replace(self, root=self._path(name), location=f"{self.location}/{name}")

    def read(self, name: str) -> bytes | None:
        """The file's content, or None if there is no such file."""
        with self._naming("read", name):
            try:
                with self.filesystem.open_input_stream(self._path(name), compression=None) as file:
                    return file.read()
            except FileNotFoundError:
                return None

    def write(self, name: str, content: bytes) -> None:
        self.write_by(name, lambda file: file.write(content))

    def write_by(self, name: str, fill: Callable[[BinaryIO], object]) -> None:
        """For a large file, which then need not be built in memory unless the store is remote."""
        with self._naming("write", name):
            if self.is_local:
                _replace_file(Path(self._path(name)), fill)
                return
            # An object store publishes a file when it is closed, and its moves are copies.
            fill(whole := io.BytesIO())
            with self.filesystem.open_output_stream(self._path(name), compression=None) as file:
                file.write(whole.getbuffer())

    def remove(self, name: str) -> None:
        with self._naming("remove", name), contextlib.suppress(FileNotFoundError):
            self.filesystem.delete_file(self._path(name))

    def entries(self) -> list[arrow_fs.FileInfo]:
        """What lies directly in the folder, hidden and temporary files apart."""
        with self._naming("list", ""):
            selector = arrow_fs.FileSelector(self.root, allow_not_found=True)
            found = self.filesystem.get_file_info(selector)
        return [entry for entry in found if not entry.base_name.startswith(".")]

    def _path(self, name: str) -> str:
        return f"{self.root}/{name}"

    @contextlib.contextmanager
    def _naming(self, verb: str, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = without_credentials(error.strerror or str(error))
            raise StudyError(f"cannot {verb} {self.location}/{name}: {cause}") from None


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
