"""A trial's checkpoint and best weights in the store. Both load with `weights_only`."""

import io
import zipfile
from collections.abc import Mapping
from functools import partial
from typing import Any, BinaryIO

import torch

from analysis.store import StudyFolder, TrialKey
from analysis.store.study import file_stem, weights_file

_FOLDER = "_checkpoints"


class Checkpoint:
    def __init__(self, study: StudyFolder, key: TrialKey, identity: str) -> None:
        self._files, self._name = study.files / _FOLDER, f"{file_stem(key)}.pt"
        self._identity = identity
        self.location = f"{self._files.location}/{self._name}"

    def save(self, state: Mapping[str, Any]) -> None:
        content = {"identity": self._identity, "state": state}
        self._files.write_by(self._name, partial(_save, content))

    def load(self) -> dict[str, Any] | None:
        """The saved state, or None if there is none for these very settings."""
        content = self._files.read(self._name)
        if content is None:
            return None
        # torch.load does not verify the archive's checksums.
        if damaged := zipfile.ZipFile(io.BytesIO(content)).testzip():
            raise zipfile.BadZipFile(f"the checksum of {damaged} is wrong")
        saved = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        return saved["state"] if saved["identity"] == self._identity else None

    def remove(self) -> None:
        self._files.remove(self._name)


def remove_checkpoints(study: StudyFolder, keys: list[TrialKey]) -> None:
    """Clear what was left by a kill between storing a trial and removing its checkpoint."""
    files = study.files / _FOLDER
    present = {entry.base_name for entry in files.entries()}
    for name in present & {f"{file_stem(key)}.pt" for key in keys}:
        files.remove(name)


def save_weights(study: StudyFolder, key: TrialKey, weights: Mapping[str, torch.Tensor]) -> None:
    on_host = {name: one.cpu() if torch.is_tensor(one) else one for name, one in weights.items()}
    study.files.write_by(weights_file(file_stem(key)), partial(_save, on_host))


def _save(content: Any, file: BinaryIO) -> None:
    try:
        torch.save(content, file)
    except RuntimeError as error:
        # After a failed write, torch raises anew as it closes its archive, and hides the cause.
        if isinstance(error.__context__, OSError):
            raise error.__context__ from None
        raise
