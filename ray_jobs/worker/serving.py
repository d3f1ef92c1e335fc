"""The loop in which a warm process and its forks answer the requests of processes.py."""

import atexit
import contextlib
import ctypes
import faulthandler
import gc
import importlib
import mmap
import os
import pkgutil
import signal
import socket
import sys
import time
import traceback
import weakref
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NoReturn

from ray_jobs.exiting import flush, flush_all

PULSE_BYTES = 8
STACKS_SIGNAL = signal.SIGVTALRM
"""A fork writes its stacks and ends. No library takes this signal, and it leaves no core file."""
_PR_SET_PDEATHSIG = 1

pulse = memoryview(bytearray(PULSE_BYTES)).cast("Q")
"""One number, which a fork shares with its caller. Unless it is 0, it has to keep changing."""
_stacks: int | None = None
"""In a fork: the file for the stacks that it leaves when it crashes or hangs."""
_forks: set[int] = set()
_environment: dict[str, str] = {}
"""The caller's at the start. What imports have added to it since is kept."""


def main() -> NoReturn:
    # Ctrl-C reaches the whole process group, and it is for the caller to act on it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # If ignored, it would leave no exit codes.
    _environment.update(os.environ)
    _serve(int(sys.argv.pop(1)))


def reap(pid: int, patience: float) -> int:
    """Wait for a fork's exit code, and kill it after `patience` seconds."""
    _forks.discard(pid)
    deadline = time.monotonic() + patience
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        if time.monotonic() >= deadline:
            os.kill(pid, signal.SIGKILL)
        time.sleep(0.002)
    return os.waitstatus_to_exitcode(ended[1])


def _serve(descriptor: int) -> NoReturn:
    del sys.argv[1:]
    code, connection = 0, Connection(descriptor)
    os.set_inheritable(descriptor, False)
    # Held open by a DataLoader's worker, it would hide this process's death.
    os.register_at_fork(after_in_child=connection.close)
    try:
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                _answer(connection, *connection.recv())
    except BaseException:
        code = 1
        os.write(_stacks or 2, traceback.format_exc().encode(errors="backslashreplace"))
    finally:
        try:
            for pid in list(_forks):
                reap(pid, 0)
            if _stacks:
                atexit._run_exitfuncs()
                flush_all()
        finally:
            # A full shutdown takes a second, and after gc.freeze() triton reports leaks in it.
            os._exit(code)


def _answer(connection: Connection, kind: str, *details: Any) -> None:
    if kind == "fork":
        connection.send((False, _fork(connection, *details)))
        return
    if kind == "share":
        _share(connection)
        return
    function, arguments = details
    answer = pkgutil.resolve_name(function)(*arguments)
    if kind == "stream":
        for item in answer:
            flush()
            connection.send((True, item))
        answer = None
    if kind != "tell":
        connection.send((False, answer))


def _share(connection: Connection) -> None:
    """Until the caller goes, each process that connects gets a fork as its own warm process."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(fileno=_descriptors(connection)[0]) as listener:
        while connection not in wait([connection, listener]):
            with listener.accept()[0] as channel:
                if not _forked():
                    listener.close()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    _serve(channel.detach())


def _descriptors(connection: Connection) -> list[int]:
    with socket.socket(fileno=os.dup(connection.fileno())) as channel:
        return socket.recv_fds(channel, 1, 6)[1]


def _forked() -> int:
    """Like `os.fork`, for a child that ends when this process does."""
    flush()
    # These are no fork's to run at its exit, where torch's would take a tenth of a short trial.
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False
    # The collector then leaves all that is here alone: it neither walks nor copies those pages.
    gc.freeze()
    if not (pid := os.fork()) and sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    return pid


def _fork(connection: Connection, folder: str, environment: dict[str, str], path: list[str]) -> int:
    descriptors = _descriptors(connection)
    if pid := _forked():
        for descriptor in descriptors:
            os.close(descriptor)
        _forks.add(pid)
        return pid
    _forks.clear()
    _attach(*descriptors[1:])
    os.chdir(folder)
    sys.path[:] = path
    importlib.invalidate_caches()
    for name in _environment.keys() - environment.keys() - {"PYTHONHASHSEED"}:
        os.environ.pop(name, None)
    os.environ.update(environment.items() - _environment.items())
    _serve(descriptors[0])


def _attach(stacks: int, shared: int, *streams: int) -> None:
    global _stacks, pulse
    _stacks, pulse = stacks, memoryview(mmap.mmap(shared, 0)).cast("Q")
    faulthandler.enable(stacks)
    faulthandler.register(STACKS_SIGNAL, stacks, chain=True)
    for number, descriptor in enumerate(streams):
        os.dup2(descriptor, number)
        os.close(descriptor)
    # Python opened its own for files that can seek, and a terminal cannot.
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdout = open(1, "w", buffering=1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    # When memory runs out, Linux kills the trial and not the run.
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
