"""Two ways to do the same work, timed in turn within one run."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

CPU = torch.device("cpu")
HEADING = "| work | ours, s | other, s | ratio (range) |\n| --- | --- | --- | --- |"


def seconds(work: Callable[[], Any], device: torch.device = CPU) -> float:
    wait = torch.get_device_module(device).synchronize
    wait()
    start = time.perf_counter()
    work()
    wait()
    return time.perf_counter() - start


def row(work: str, pairs: list[tuple[float, float]]) -> str:
    """Each pair is our time and the other's. The ratio is the other's over ours."""
    ours, other = map(statistics.median, zip(*pairs, strict=True))
    ratios = [theirs / mine for mine, theirs in pairs]
    spread = f" ({min(ratios):.2f}-{max(ratios):.2f})" if len(pairs) > 1 else ""
    return f"| {work} | {ours:.3g} | {other:.3g} | {statistics.median(ratios):.2f}x{spread} |"
