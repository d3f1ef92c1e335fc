"""The mirror's process. It reads its orders from stdin and reports on stdout."""

import contextlib
import os
import pickle
import queue
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from ray_jobs.mirror.database import create_if_missing
from ray_jobs.mirror.process import ALIVE, DONE, FAILED, FINISH, TROUBLE
from ray_jobs.mirror.study import StudyMirror

_PAUSE_SECONDS = 2.0
_ORPHAN_SECONDS = 10.0  # Less than a lease takes to lapse, so that two mirrors never overlap.


class _Driver(threading.Thread):
    """Hears the driver say finish, or go away, or be stopped together with this process."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.has_spoken = self.is_gone = self.is_stopped = False
        # Unlike an event, this may be used from a signal handler.
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()

    def run(self) -> None:
        while os.read(sys.stdin.fileno(), len(FINISH)):
            self._wake()
        self.is_gone = True
        self._wake()
        time.sleep(_ORPHAN_SECONDS)
        os._exit(1)

    def stop(self, *_: object) -> None:
        self.is_stopped = self.is_gone = True
        self._wake()

    def wait(self, seconds: float) -> None:
        with contextlib.suppress(queue.Empty):
            self._wakeups.get(timeout=seconds)

    def _wake(self) -> None:
        self.has_spoken = True
        self._wakeups.put(None)


def _tell(line: str) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{' '.join(line.split())[:400]}\n".encode())


def _cause(error: Exception) -> str:
    if isinstance(error, ImportError):
        return f"{error}. Install the package that has it, where this command runs"
    return str(error)


def _follow(steps: Iterator[None], driver: _Driver) -> None:
    """Take the steps, each a sign of life for the driver, unless there is no time left."""
    with contextlib.suppress(StopIteration):
        while not driver.is_stopped:
            next(steps)
            _tell(ALIVE)


def _close(mirror: StudyMirror, driver: _Driver) -> None:
    mirror.close()
    if not driver.is_gone:
        _follow(mirror.publish(), driver)


def main(database: str) -> None:
    if database:
        # It takes seconds, which are free while Ray starts. A failure recurs below, and is told.
        with contextlib.suppress(Exception):
            create_if_missing(Path(database))
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as orders:
        study, tracking = pickle.load(orders)
    driver = _Driver()
    # `ray job stop` sends this to each of a job's processes, and kills them three seconds later.
    signal.signal(signal.SIGTERM, driver.stop)
    driver.start()
    _tell(ALIVE)
    mirror, verdict, is_first = None, "", True
    while not verdict:
        is_last, began = driver.has_spoken, time.monotonic()
        try:
            mirror = mirror or StudyMirror(study, tracking)
            if is_first and not is_last:
                mirror.try_artifacts()
            _follow(mirror.update(), driver)
            if is_last or driver.is_stopped:
                _close(mirror, driver)
                verdict = f"{FAILED}it was stopped" if driver.is_stopped else DONE
        except Exception as error:
            # What reached the server is unknown, so the next pass asks it afresh.
            mirror = None
            if is_last:
                verdict = f"{FAILED}{_cause(error)}"
            elif is_first:
                _tell(f"{TROUBLE}{_cause(error)}")
        is_first = False
        if not verdict:
            # A large study is listed less often, so that the mirror's share of a core stays flat.
            driver.wait(min(max(_PAUSE_SECONDS, time.monotonic() - began), 30))
    _tell(verdict)
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
