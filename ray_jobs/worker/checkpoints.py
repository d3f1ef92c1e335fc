"""A trial's checkpoint and best weights in the store. Both load with `weights_only`."""

import contextlib
import io
import math
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, BinaryIO

import torch

from analysis.store import StudyFolder, TrialKey
from analysis.store.study import file_stem, weights_file

_FOLDER = "_checkpoints"
_MOST_SHARE = 0.025
"""Of a trial's training time. It leaves room under 3% for a write that is slower than the last."""
_PROBE_BYTES = 8 << 20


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

    def probe(self, size: int) -> None:
        """Write so many bytes beside it, and leave nothing."""
        self._files.write(f".{self._name}.probe", bytes(size))
        self._files.remove(f".{self._name}.probe")


class CheckpointPace:
    """Says when to save: after `every_seconds`, or later if saving would cost too much.

    With `every_seconds` of 0 it is after every interval, whatever that costs.
    """

    def __init__(self, every_seconds: float, checkpoint: Checkpoint) -> None:
        self._every, self._checkpoint = every_seconds, checkpoint
        self._trained = self._unsaved = self._spent = 0.0
        self._cost: float | None = None

    def is_due(self, after_seconds: float, state_bytes: Callable[[], int]) -> bool:
        """Call after each stretch of training."""
        self._trained += after_seconds
        self._unsaved += after_seconds
        if not self._every or self._unsaved < self._every:
            return not self._every
        if self._cost is None:
            self._cost = self._first_cost(state_bytes())
        return self._spent + self._cost <= _MOST_SHARE * self._trained

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        began = time.monotonic()
        yield
        self._cost, self._unsaved = time.monotonic() - began, 0.0
        self._spent += self._cost

    def stop(self) -> None:
        self._every = math.inf

    def _first_cost(self, size: int) -> float:
        """A large model's first checkpoint alone could take longer than all its training so far."""
        if size <= _PROBE_BYTES:
            return 0.0
        latency, probed = self._probed(0), self._probed(_PROBE_BYTES)
        return latency + max(probed - latency, 0) * size / _PROBE_BYTES

    def _probed(self, size: int) -> float:
        began = time.monotonic()
        self._checkpoint.probe(size)
        seconds = time.monotonic() - began
        self._spent += seconds
        return seconds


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
