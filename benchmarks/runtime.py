"""What a trial trains on, and the precision and threads that follow from it."""

import ctypes
import platform
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from typing import Any, Literal

import torch

from roulette_core.optimizers.kernels import cpu_has_bf16

Precision = Literal["fp32", "bf16", "fp16"]

_HALF = {"bf16": torch.bfloat16, "fp16": torch.float16}
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Runtime:
    threads: int = 1
    gpus: float = 0
    """0 for the CPU, or the share of one GPU."""

    @property
    def device(self) -> torch.device:
        return torch.device("cuda", 0) if self.gpus else torch.device("cpu")

    @property
    def generator(self) -> torch.Generator:
        """The one that dropout draws from."""
        return torch.cuda.default_generators[0] if self.gpus else torch.default_generator

    def name(self) -> str:
        if self.gpus:
            return torch.cuda.get_device_name(self.device)
        capability = torch.backends.cpu.get_cpu_capability()
        return f"{torch.cpu.get_capabilities()['cpu_name']} ({capability})"

    def fastest_precision(self) -> Precision:
        """Native bf16, else fp16 on CUDA, else fp32. Never chosen from a timing."""
        if self.gpus:
            return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
        return "bf16" if cpu_has_bf16() else "fp32"

    def configure(self, precision: str = "fp32") -> None:
        """Set torch's global switches, which an earlier trial in this process may have moved."""
        torch.set_num_threads(self.threads)
        # Adam's moments decay into denormals, which are slow. The switch reaches only the calling
        # thread, so with several threads results would depend on when the others were started.
        torch.set_flush_denormal(self.threads == 1)
        # Kernels chosen from a timing, or that add in any order, would give other numbers each run.
        torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic = False, True
        # cuDNN's default is TF32, which keeps 10 bits of fp32's 23.
        torch.backends.cudnn.allow_tf32 = precision != "fp32"
        torch.set_grad_enabled(True)
        _keep_freed_memory()

    def autocast(self, precision: str) -> Callable[[], AbstractContextManager[Any]]:
        """Gives what opens a block that computes in `precision`."""
        if precision not in _HALF:
            return nullcontext
        return partial(torch.autocast, self.device.type, _HALF[precision])

    def reset_peak_memory(self) -> int:
        """Let the peak start from what is in use now, and give that."""
        if self.gpus:
            torch.cuda.reset_peak_memory_stats(self.device)
        else:
            import_module("torch._dynamo")  # The first optimizer would, at the trial's expense.
            if libc := _glibc():
                libc.malloc_trim(0)
        return self.peak_memory()

    def peak_memory(self) -> int:
        """On a CPU, the memory that no file backs. Freed memory is kept, so that is its peak."""
        if self.gpus:
            return torch.cuda.max_memory_allocated(self.device)
        memory = import_module("psutil").Process().memory_info()
        return memory.rss - getattr(memory, "shared", 0)

    def now(self) -> float:
        """A clock's reading, once the device has done all its queued work."""
        if self.gpus:
            torch.cuda.synchronize(self.device)
        return time.perf_counter()


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def _keep_freed_memory() -> None:
    """glibc hands large blocks back at once, so each step would fault its activations in anew."""
    if libc := _glibc():
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
