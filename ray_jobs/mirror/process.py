"""The driver's side of the mirror: a child process, so that a hung server holds nothing up."""

import contextlib
import pickle
import queue
import shlex
import subprocess
import sys
import threading
from types import TracebackType
from typing import Self

from analysis.store import StudyFolder, without_credentials
from ray_jobs.mirror.tracking import Tracking, quiet_environment
from ray_jobs.terminal import say

FINISH = b"finish"
ALIVE, DONE, FAILED, TROUBLE = "alive", "done", "failed ", "trouble "
_PATIENCE_SECONDS = 20
_STARTING_SECONDS = 120


class MirrorProcess:
    """Readies MLflow on entry, and streams the study to it from `begin` until `finish`."""

    def __init__(self, study: StudyFolder, tracking: Tracking) -> None:
        self._study, self._tracking = study, tracking
        self._has_begun = False
        self._lines: queue.SimpleQueue[str] = queue.SimpleQueue()

    def __enter__(self) -> Self:
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", "ray_jobs.mirror.serve", self._tracking.database or ""],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            env=quiet_environment(),
            # Ctrl-C is for the driver. The mirror then sees its input end, and closes its runs.
            start_new_session=True,
        )
        threading.Thread(target=self._listen, daemon=True).start()
        return self

    def begin(self) -> None:
        # Not arguments: URIs may hold credentials, and any user can list a process's arguments.
        self._send(pickle.dumps((self._study, self._tracking)))
        self._has_begun = True

    def finish(self) -> bool:
        """Wait while the mirror makes progress. Warns, and is False, if MLflow is incomplete."""
        if (reason := self._outcome()) is not None:
            store, _, name = self._study.files.location.rpartition("/")
            store += self._study.files.options
            command = [
                "roulette",
                "sync",
                name,
                "--store",
                store,
                "--tracking-uri",
                self._tracking.shown,
            ]
            say(
                f"Warning: MLflow at {self._tracking.shown} is incomplete ({reason}). "
                f"Every result is in the store. Fill the gap with:\n  {shlex.join(command)}"
            )
        return reason is None

    def _outcome(self) -> str | None:
        self._send(FINISH)
        patience = _STARTING_SECONDS
        try:
            while (line := self._lines.get(timeout=patience)) == ALIVE:
                # A file cannot hang as a server can, but a busy machine takes long to create it.
                patience = patience if self._tracking.database else _PATIENCE_SECONDS
        except queue.Empty:
            self._child.kill()
            return f"no answer for {patience} s"
        return None if line == DONE else without_credentials(line.removeprefix(FAILED))

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        assert self._child.stdin is not None
        self._child.stdin.close()
        if not self._has_begun:
            self._child.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(2)

    def _send(self, content: bytes) -> None:
        assert self._child.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._child.stdin.write(content)

    def _listen(self) -> None:
        assert self._child.stdout is not None
        for raw in self._child.stdout:
            if (line := raw.decode().strip()).startswith(TROUBLE):
                cause = without_credentials(line.removeprefix(TROUBLE))
                say(f"MLflow at {self._tracking.shown} cannot take all of this study: {cause}")
            else:
                self._lines.put(line)
        self._lines.put(f"{FAILED}the mirror's process ended with code {self._child.wait()}")
