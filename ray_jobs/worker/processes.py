"""A warm Python process that has imported torch, and cheap forks of it that do the work.

multiprocessing's fork server would run the caller's `__main__` again in each fork, and take the
terminal from it. This is the caller's side, and serving.py is the other.
"""

import contextlib
import mmap
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

import psutil

from ray_jobs.worker import serving

_START = f"import sys; sys.path[:] = sys.argv[2:]; from {serving.__name__} import main; main()"
_ENVIRONMENT = {
    "PYTHONHASHSEED": "0",  # The order of a set of strings must not depend on the worker.
    "OMP_NUM_THREADS": "1",  # NumPy reads it at import. A trial with more cores raises it.
}
_PARTING_SECONDS = 10.0
"""How long a fork may take to run its `atexit` functions, or to write its stacks."""


class Died(Exception):
    def __init__(self, code: int | None, stacks: str = "") -> None:
        self.code = code
        """An exit code, or minus a signal's number. None if its parent died too."""
        self.stacks = stacks


class Hung(Died):
    """It was ended, since its pulse had stopped."""


class _Process:
    """Each request names a function as `module:name`, and the process answers one at a time."""

    def __init__(self, channel: socket.socket) -> None:
        channel.setblocking(True)
        self._connection = Connection(channel.detach())
        self.is_busy = False

    def call(self, function: str, *arguments: Any) -> Any:
        self._send("call", function, arguments)
        return self._receive()

    def tell(self, function: str, *arguments: Any) -> None:
        """Have a function called, without waiting for it."""
        self._send("tell", function, arguments)
        self.is_busy = False

    def _send(self, *request: Any) -> None:
        self.is_busy = True
        # A dead process shows when its answer is read.
        with contextlib.suppress(ConnectionError):
            self._connection.send(request)

    def _receive(self) -> Any:
        try:
            self.is_busy, answer = self._connection.recv()
        except EOFError, OSError:
            raise self._death() from None
        return answer

    def _death(self) -> Died:
        raise NotImplementedError


class WarmProcess(_Process):
    """It and its forks end when the process that started it does, however that ends."""

    def __init__(self, shared_at: str | None = None) -> None:
        """With `shared_at`, it is a fork of the process that `share`s there, while that lives."""
        self._process: subprocess.Popen[bytes] | None = None
        super().__init__((shared_at and _connected(shared_at)) or self._start())

    @property
    def is_usable(self) -> bool:
        # An idle process sends nothing, so all there could be to read is its end.
        return not (self.is_busy or self._connection.closed or self._connection.poll())

    def fork(self, descriptors: list[int]) -> int:
        """The fork gets the caller's present folder, environment and import path."""
        self._send("fork", os.getcwd(), dict(os.environ), sys.path)  # noqa: PTH109
        self._send_descriptors(descriptors)
        return self._receive()

    def share(self, address: str) -> None:
        """From now on, all it does is to give forks of itself to those who name this address."""
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(address)
            listener.listen()
            self._send("share")
            self._send_descriptors([listener.fileno()])

    def end(self) -> None:
        self._connection.close()
        if self._process:
            self._process.kill()
            self._process.wait()

    def _start(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, sys.path)],
                env=_ENVIRONMENT | dict(os.environ),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )
        return ours

    def _send_descriptors(self, descriptors: list[int]) -> None:
        with socket.socket(fileno=os.dup(self._connection.fileno())) as channel:
            channel.setblocking(True)
            with contextlib.suppress(ConnectionError):
                socket.send_fds(channel, [b"."], descriptors)

    def _death(self) -> Died:
        return Died(self._process.wait() if self._process else None)


def _connected(address: str) -> socket.socket | None:
    channel = socket.socket(socket.AF_UNIX)
    if channel.connect_ex(address):
        channel.close()
        return None
    return channel


class Fork(_Process):
    """It shares the caller's standard streams, so `print` and `breakpoint()` work in it."""

    def __init__(self, parent: WarmProcess) -> None:
        ours, theirs = socket.socketpair()
        super().__init__(ours)
        self._parent, self._stacks = parent, tempfile.TemporaryFile()  # noqa: SIM115
        with theirs, tempfile.TemporaryFile() as shared:
            shared.truncate(serving.PULSE_BYTES)
            self._pulse = mmap.mmap(shared.fileno(), 0)
            own = [theirs.fileno(), self._stacks.fileno(), shared.fileno()]
            self._pid: int | None = parent.fork([*own, 0, 1, 2])

    @property
    def is_idle(self) -> bool:
        return self._pid is not None and not self.is_busy

    def stream(self, function: str, *arguments: Any, stall_seconds: float) -> Iterator[Any]:
        """What a generator function yields there. Raises Died, or Hung."""
        self._send("stream", function, arguments)
        wait, silence, pulse = min(1.0, stall_seconds / 10), 0.0, b""
        while self.is_busy:
            if self._connection.poll(wait):
                item = self._receive()
                if self.is_busy:
                    yield item
                continue
            # Waits are counted, not read from a clock, which would run on after Ctrl-Z.
            before, pulse = pulse, self._pulse[:]
            silence = silence + wait if any(pulse) and pulse == before else 0.0
            if silence >= stall_seconds:
                raise self._hang()

    def end(self) -> int | None:
        """Give its exit code, after killing it if it is at work. A second call does nothing."""
        self._connection.close()
        self._stacks.close()
        self._pulse.close()
        try:
            if self._pid and self._parent.is_usable:
                patience = 0 if self.is_busy else _PARTING_SECONDS
                with contextlib.suppress(Died):
                    return self._parent.call(f"{serving.__name__}:reap", self._pid, patience)
            self._signal(signal.SIGKILL)
            return None
        finally:
            self._pid = None

    def _hang(self) -> Hung:
        # A DataLoader's worker may be what hangs, and would then outlive the run.
        children = []
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(self._pid).children(recursive=True)
        self._signal(serving.STACKS_SIGNAL)
        self._connection.poll(_PARTING_SECONDS)
        for child in children:
            with contextlib.suppress(psutil.Error):
                child.kill()
        stacks = self._read_stacks()
        return Hung(self.end(), stacks)

    def _signal(self, number: int) -> None:
        if self._pid:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, number)

    def _read_stacks(self) -> str:
        self._stacks.seek(0)
        return self._stacks.read().decode(errors="replace")

    def _death(self) -> Died:
        stacks, self.is_busy = self._read_stacks(), False
        return Died(self.end(), stacks)
