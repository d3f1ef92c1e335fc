"""The mirror's process. It reads its orders from stdin and reports on stdout."""

import contextlib
import os
import pickle
import sys
import threading
import time

from ray_jobs.mirror.process import ALIVE, DONE, FAILED, FINISH
from ray_jobs.mirror.study import StudyMirror

_PAUSE_SECONDS = 2.0
_ORPHAN_SECONDS = 10.0  # Less than a lease takes to lapse, so that two mirrors never overlap.


class _Driver(threading.Thread):
    """Hears the driver say finish, or go away."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.spoke = threading.Event()
        self.is_gone = False

    def run(self) -> None:
        while os.read(sys.stdin.fileno(), len(FINISH)):
            self.spoke.set()
        self.is_gone = True
        self.spoke.set()
        time.sleep(_ORPHAN_SECONDS)
        os._exit(1)


def _tell(line: str) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), f"{' '.join(line.split())[:400]}\n".encode())


def main() -> None:
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as orders:
        study, tracking = pickle.load(orders)
    driver = _Driver()
    driver.start()
    _tell(ALIVE)
    mirror, verdict = None, ""
    while not verdict:
        is_last, began = driver.spoke.is_set(), time.monotonic()
        try:
            mirror = mirror or StudyMirror(study, tracking, on_progress=lambda: _tell(ALIVE))
            mirror.update()
            if is_last:
                mirror.close(publish=not driver.is_gone)
                verdict = DONE
        except Exception as error:
            # What reached the server is unknown, so the next pass asks it afresh.
            mirror = None
            verdict = f"{FAILED}{error}" if is_last else ""
        if not verdict:
            # A large study is listed less often, so that the mirror's share of a core stays flat.
            driver.spoke.wait(min(max(_PAUSE_SECONDS, time.monotonic() - began), 30))
    _tell(verdict)
    os._exit(0)


if __name__ == "__main__":
    main()
