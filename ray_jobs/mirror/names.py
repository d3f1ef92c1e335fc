"""Settings and names in the forms that MLflow accepts."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

_MOST_KEY, _MOST_VALUE = 240, 6000


def key(text: str) -> str:
    """MLflow refuses most punctuation in keys, and any that reads as an odd path."""
    return re.sub(r"[^\w\- ./]|^[./]|[./](?=[./]|$)|(?<=/)\.", "_", text)[:_MOST_KEY]


def flattened(settings: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}.{name}")
        elif value is not None:
            text = value if isinstance(value, str) else json.dumps(value)
            yield key(f"{prefix}.{name}"), text[:_MOST_VALUE]
