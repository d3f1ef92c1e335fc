"""Numbers and lists as they stand in a sentence or a table's cell."""

import json
import math
import re
import statistics
from collections.abc import Iterable
from typing import Any

ABSENT = "-"
_MOST_DECIMALS = 9
_LONGEST_FIXED = 1e9
_TEST = re.compile(r"^test[\W_]+(?=.)|(?<=.)[\W_]+test$", re.IGNORECASE)
_OTHER_SPLIT = re.compile(
    r"(?<![^\W_])(val|valid|validation|dev|eval|train|training)(?![^\W_])", re.IGNORECASE
)


def finite(value: Any) -> float | None:
    """`value` as a plain float, or None for NaN and infinity."""
    return float(value) if math.isfinite(value) else None


def decimals_for(levels: Iterable[float | None], spreads: Iterable[float | None] = ()) -> int:
    """Decimals that show four digits of a typical level and two of a typical spread."""
    wanted = [
        digits - 1 - math.floor(math.log10(statistics.median_low(sizes)))
        for values, digits in ((levels, 4), (spreads, 2))
        if (sizes := [abs(value) for value in values if value])
    ]
    return min(max(*wanted, 0), _MOST_DECIMALS) if wanted else 4


def number(value: float | None, decimals: int, sign: str = "") -> str:
    if value is None:
        return ABSENT
    if abs(value) >= _LONGEST_FIXED:
        return f"{value:{sign}.2e}"
    return f"{value:{sign}z.{decimals}f}"


def amount(value: float | None) -> str:
    """A cost or a duration, to about three digits."""
    if value is None:
        return ABSENT
    return f"{value:,.0f}" if value >= 1000 else f"{value:.1f}" if value >= 1 else f"{value:.3g}"


def size(byte_count: float | None) -> str:
    """Bytes, to about three digits, in powers of 1,000."""
    if byte_count is None:
        return ABSENT
    unit, scale = size_unit(byte_count)
    return f"{byte_count / scale:.3g} {unit}"


def size_unit(byte_count: float) -> tuple[str, int]:
    """The unit in which to show `byte_count`, and the bytes in one."""
    power = sum(byte_count >= 999.5 * 1000**below for below in range(4))
    return ("B", "kB", "MB", "GB", "TB")[power], 1000**power


def setting(value: object) -> str:
    """A setting as a suite would state it, with numbers to three digits."""
    if isinstance(value, float):
        # Rounding must not turn a beta of 0.9999 into 1.
        return f"{value:.{6 if 0.9 < value < 1 else 3}g}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(setting, value))}]"
    return value if isinstance(value, str) else json.dumps(value)


def metric_on(split: str, metric: str) -> str:
    """`test accuracy`, also for a column `test_accuracy`. A column `val_loss` speaks for itself."""
    return metric if _OTHER_SPLIT.search(metric) else f"{split} {_TEST.sub('', metric)}"


def interval(low: float | None, high: float | None, decimals: int, sign: str = "+") -> str:
    if low is None or high is None:
        return ABSENT
    return f"{number(low, decimals, sign)} to {number(high, decimals, sign)}"


def ratio_interval(low: float | None, high: float | None) -> str:
    """With only `low`, the interval has no upper end."""
    if low is None:
        return ABSENT if high is None else f"up to {high:.2f}"
    return f"{low:.2f} or more" if high is None else f"{low:.2f} to {high:.2f}"


def percent(fraction: float | None, sign: str = "") -> str:
    return ABSENT if fraction is None else f"{fraction:{sign}z.0%}"


def p_value(value: float | None) -> str:
    if value is None:
        return ABSENT
    return "<1e-15" if value < 1e-15 else f"{value:.0e}" if value < 0.001 else f"{value:.3f}"


def count(n: int, noun: str) -> str:
    return f"{n:,} {noun}" if n == 1 else f"{n:,} {noun}s"


def listing(items: Iterable[object], most: int = 5) -> str:
    """`a, b and c`, without repeats, and cut short after `most`."""
    names = list(dict.fromkeys(map(str, items)))
    if len(names) > most + 1:
        names[most:] = [f"{len(names) - most:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
