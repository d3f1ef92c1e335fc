"""Records at full precision, as JSON and CSV."""

import csv
import io
import json
from collections.abc import Sequence
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@")


def to_json(content: Any) -> str:
    """Strict JSON, with each record as an object. Records hold None, never NaN."""
    return json.dumps(content, default=vars, allow_nan=False, indent=2)


def to_csv(records: Sequence[Any]) -> str:
    """One row for each of the records, which are of one class, under their fields' names."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(vars(records[0]))
    writer.writerows(map(_cell, vars(record).values()) for record in records)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, dict | tuple):
        return json.dumps(value)
    # A leading apostrophe keeps a spreadsheet from running a name as a formula.
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value
