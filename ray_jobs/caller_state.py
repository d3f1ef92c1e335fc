"""Giving a script or notebook its process back as it was before a run."""

import contextlib
import os
import random
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

_TORCH_SWITCHES: tuple[tuple[Callable[[], Any], Callable[[Any], Any]], ...] = (
    (torch.get_num_threads, torch.set_num_threads),
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    (torch.get_deterministic_debug_mode, torch.set_deterministic_debug_mode),
    (torch.get_rng_state, torch.set_rng_state),
    (lambda: sys.float_info.min / 2 == 0, torch.set_flush_denormal),
)


@contextlib.contextmanager
def caller_state_kept() -> Iterator[None]:
    """Training, plug-ins and Ray all change what is global to the process."""
    with contextlib.ExitStack() as stack:
        stack.callback(_set_environment, dict(os.environ))
        stack.callback(os.chdir, os.getcwd())  # noqa: PTH109
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        for read, write in _TORCH_SWITCHES:
            stack.callback(write, read())
        if torch.cuda.is_initialized():
            stack.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
        backends: Any = torch.backends
        for owner, name in (
            (sys, "excepthook"),
            (backends.cudnn, "benchmark"),
            (backends.cudnn, "deterministic"),
            (backends.cudnn.conv, "fp32_precision"),
            (backends.cudnn.rnn, "fp32_precision"),
            (backends.cuda.matmul, "fp32_precision"),
            (backends.mkldnn.matmul, "fp32_precision"),
        ):
            stack.callback(setattr, owner, name, getattr(owner, name))
        # torch keeps its older switches apart, and refuses to read one that the newer contradict.
        with contextlib.suppress(RuntimeError):
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        with contextlib.suppress(RuntimeError):
            stack.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
        if threading.current_thread() is threading.main_thread():
            stack.callback(_set_handlers, {one: signal.getsignal(one) for one in signal.Signals})
        yield


def _set_environment(variables: dict[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def _set_handlers(handlers: dict[signal.Signals, Any]) -> None:
    for number, handler in handlers.items():
        if handler is not None and signal.getsignal(number) != handler:
            signal.signal(number, handler)
