"""The built-in optimizers as modes, and the range in which to search each learning rate."""

import json
from typing import Any

from roulette_core import MEMBERS

_RATE_RANGES = {"sgd": (1e-3, 1.0), "lion": (1e-5, 1e-2)}
_USUAL_RATE_RANGE = (1e-4, 1e-1)


def lr_range(optimizer: str) -> tuple[float, float]:
    """Where the best learning rate of the library optimizer of that name usually lies."""
    return _RATE_RANGES.get(optimizer, _USUAL_RATE_RANGE)


def member_modes() -> dict[str, dict[str, Any]]:
    """Each built-in member as a fixed mode, searched over three decades of its rate."""
    return {
        name: {
            "optimizer": member.optimizer,
            "args": json.loads(json.dumps(member.args)),
            "search": {"lr": {"loguniform": list(lr_range(member.kind))}},
        }
        for name, member in MEMBERS.items()
    }
