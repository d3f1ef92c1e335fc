"""Object stores. Their requests fail now and then, and each has ways that a folder does not."""

import hashlib
import re
import time
from collections.abc import Callable

from pyarrow import fs as arrow_fs

PATIENCE_SECONDS = 120.0
"""How long a failing request is tried again, once the store has answered."""
_FIRST_PATIENCE_SECONDS = 5.0  # Until then, the likely cause is a wrong address.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_REFUSAL = re.compile("ACCESS_DENIED|NO_SUCH_BUCKET|INVALID_ACCESS_KEY|SIGNATURE_DOES_NOT_MATCH")


def is_lasting(error: OSError) -> bool:
    """Whether the store would answer the same again. Arrow gives S3's codes only as text."""
    kinds = FileNotFoundError, PermissionError, NotADirectoryError, IsADirectoryError
    return isinstance(error, kinds) or bool(_REFUSAL.search(str(error)))


class ObjectStore:
    """Whole objects by their paths. All folders of one store share one."""

    def __init__(self, filesystem: arrow_fs.FileSystem) -> None:
        self.filesystem = filesystem
        self.has_answered = self._is_up = False

    def patiently[T](self, request: Callable[[], T]) -> T:
        patience = PATIENCE_SECONDS if self._is_up else _FIRST_PATIENCE_SECONDS
        deadline, pause = time.monotonic() + patience, _FIRST_PAUSE
        while True:
            try:
                answer = request()
            except OSError as error:
                if is_lasting(error):
                    raise
                if time.monotonic() > deadline:
                    self._is_up = False  # So that cleaning up does not wait as long again.
                    raise
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self.has_answered = self._is_up = True
                return answer

    def get(self, path: str) -> bytes:
        with self.filesystem.open_input_stream(path, compression=None) as file:
            return file.read()

    def put(self, path: str, content: bytes) -> None:
        with self.filesystem.open_output_stream(path, compression=None) as file:
            file.write(content)

    def entries(self, path: str) -> list[arrow_fs.FileInfo]:
        return self.filesystem.get_file_info(arrow_fs.FileSelector(path, allow_not_found=True))


class _S3(ObjectStore):
    def __init__(self, filesystem: arrow_fs.FileSystem) -> None:
        # A small write then takes one request instead of three. A URI cannot ask for it.
        rebuild, (options,) = filesystem.__reduce__()
        super().__init__(rebuild(options | {"allow_delayed_open": True}))

    def get(self, path: str) -> bytes:
        """Arrow asks for the size and then for that range, which tears a file rewritten between.

        So the content must have the MD5 that the first answer gave as its ETag. An encrypted or
        multipart object has another kind of ETag, and must instead be seen twice unchanged.
        """
        earlier_tag, earlier = None, b""
        while True:
            with self.filesystem.open_input_file(path) as file:
                tag = file.metadata().get("ETag", b"").decode().strip('"')
                if tag == earlier_tag and "-" in tag:  # Multipart, and too large to fetch twice.
                    return earlier
                content = file.read()
            digest = hashlib.md5(content, usedforsecurity=False).hexdigest()
            if digest == tag or (tag, content) == (earlier_tag, earlier):
                return content
            earlier_tag, earlier = tag, content


class _Gcs(ObjectStore):
    _SECONDS_BETWEEN_WRITES = 1.0

    def __init__(self, filesystem: arrow_fs.FileSystem) -> None:
        super().__init__(filesystem)
        self._written: dict[str, float] = {}

    def put(self, path: str, content: bytes) -> None:
        """An object takes one write a second."""
        gap = self._SECONDS_BETWEEN_WRITES
        time.sleep(min(max(self._written.get(path, 0) + gap - time.time(), 0), gap))
        super().put(path, content)
        now = time.time()
        recent = {name: then for name, then in self._written.copy().items() if now - then < gap}
        self._written = recent | {path: now}

    def entries(self, path: str) -> list[arrow_fs.FileInfo]:
        """Arrow shows only folders that have a marker object, so they are told from their files."""
        selector = arrow_fs.FileSelector(path, allow_not_found=True, recursive=True)
        found = {}
        for entry in self.filesystem.get_file_info(selector):
            name, is_deeper, _ = entry.path.removeprefix(f"{path}/").partition("/")
            folder = arrow_fs.FileInfo(f"{path}/{name}", arrow_fs.FileType.Directory)
            found[name] = folder if is_deeper else entry
        return list(found.values())


def object_store(filesystem: arrow_fs.FileSystem) -> ObjectStore:
    return {"s3": _S3, "gcs": _Gcs}.get(filesystem.type_name, ObjectStore)(filesystem)
