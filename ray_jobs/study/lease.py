"""One driver at a time for a study, on any store that can list and write files.

Each driver keeps rewriting a file of its own, and goes ahead only when it sees no other. Since
each writes before it looks, two cannot both see none.
"""

import _thread
import contextlib
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from analysis.errors import StudyError
from analysis.store import Files, StudyFolder

BEAT_SECONDS = 2.0
LAPSE_SECONDS = 20.0
_FOLDER = "_claims"  # Earlier releases look for leases under this name.


@dataclass(frozen=True)
class Lease:
    """A driver's lease file. A worker that cannot see it must not write."""

    files: Files
    name: str

    def stands(self) -> bool:
        return self.files.read(self.name) is not None


@contextlib.contextmanager
def lease(study: StudyFolder, say: Callable[[str], None]) -> Iterator[Lease]:
    """Hold the study. Refuses if a live driver has it, and waits out a dead one's lease."""
    own = _Holder(study.files / _FOLDER, study.files.location)
    try:
        own.acquire(say)
        yield Lease(study.files / _FOLDER, own.name)
    except KeyboardInterrupt:
        if own.lost:
            raise StudyError(own.lost) from None
        raise
    finally:
        own.release()


def is_leased(study: StudyFolder) -> bool:
    """Whether a driver seems alive, by this machine's clock. For display only."""
    entries = (study.files / _FOLDER).entries()
    return any(time.time() - entry.mtime_ns / 1e9 < LAPSE_SECONDS for entry in entries)


class _Holder:
    def __init__(self, files: Files, study: str) -> None:
        self.name = uuid.uuid4().hex
        self.lost = ""
        self._files, self._study = files, study
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._keep_alive, daemon=True)

    def acquire(self, say: Callable[[str], None]) -> None:
        first_seen: dict[str, bytes] = {}
        waiting = False
        while True:
            self._beat("waiting")
            rivals = self._rivals()
            if not rivals:
                break
            for name, content in rivals.items():
                alive = first_seen.setdefault(name, content) != content
                # Of two that start together, the later name gives way.
                if alive and (content.startswith(b"holding") or name < self.name):
                    raise StudyError(
                        f"another run is working on {self._study}. "
                        "Wait for it, stop it, or choose another --study."
                    )
            if not waiting:
                say(
                    "An earlier run holds the lease on this study. "
                    f"Waiting up to {LAPSE_SECONDS:.0f} s to see if it is alive."
                )
                waiting = True
            time.sleep(BEAT_SECONDS / 4)
        self._beat("holding")
        self._heart.start()

    def release(self) -> None:
        self._released.set()
        if self._heart.is_alive():
            self._heart.join(BEAT_SECONDS)
        with contextlib.suppress(StudyError):
            self._files.remove(self.name)

    def _rivals(self) -> dict[str, bytes]:
        """The other leases' content. Age is by the store's clock alone, so skew does no harm."""
        written = {entry.base_name: entry.mtime_ns / 1e9 for entry in self._files.entries()}
        now = written.pop(self.name, 0)
        rivals = {}
        for name, then in written.items():
            if now - then > LAPSE_SECONDS:
                self._files.remove(name)
            elif (content := self._files.read(name)) is not None:
                rivals[name] = content
        return rivals

    def _beat(self, state: str) -> None:
        self._files.write(self.name, f"{state} {time.time_ns()}".encode())

    def _keep_alive(self) -> None:
        confirmed = time.time()
        while not self._released.wait(BEAT_SECONDS):
            # A store that is down for a moment lets no rival in either.
            with contextlib.suppress(StudyError):
                if not self._renew(confirmed):
                    self.lost = f"this run stalled, and another has taken over {self._study}"
                    # Not SIGINT, which a background job ignores.
                    _thread.interrupt_main(signal.SIGTERM)
                    return
                confirmed = time.time()

    def _renew(self, confirmed: float) -> bool:
        if self._files.read(self.name) is None:
            return False
        self._beat("holding")
        if time.time() - confirmed < LAPSE_SECONDS / 2:
            return True
        # A write that was held up may have brought back a lease that a rival had cleared away.
        return not any(content.startswith(b"holding") for content in self._rivals().values())
