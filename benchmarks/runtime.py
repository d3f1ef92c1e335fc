"""What a trial trains on, and the precision and threads that follow from it."""

import ctypes
import platform
import time
from dataclasses import dataclass
from typing import Literal

import torch

from roulette_core.optimizers.kernels import cpu_has_bf16

Precision = Literal["fp32", "bf16", "fp16"]

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


@dataclass(frozen=True)
class Runtime:
    threads: int = 1
    gpus: float = 0
    """0 for the CPU, or the share of one GPU."""

    @property
    def device(self) -> torch.device:
        return torch.device("cuda", 0) if self.gpus else torch.device("cpu")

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

    def configure(self) -> None:
        """Set torch's global switches, which an earlier trial in this process may have moved."""
        torch.set_num_threads(self.threads)
        # Adam's moments decay into denormals, which are slow. The switch reaches only the calling
        # thread, so with several threads results would depend on when the others were started.
        torch.set_flush_denormal(self.threads == 1)
        torch.backends.cudnn.benchmark = True
        torch.set_grad_enabled(True)
        _keep_freed_memory()

    def now(self) -> float:
        """A clock's reading, once the device has done all its queued work."""
        if self.gpus:
            torch.cuda.synchronize(self.device)
        return time.perf_counter()


def _keep_freed_memory() -> None:
    """glibc hands large blocks back at once, so each step would fault its activations in anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
