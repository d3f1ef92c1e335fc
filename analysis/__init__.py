"""The store, the statistics, the report and the regression check."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from analysis.study import Study


def load_study(name: str, store: str | Path = "results") -> Study:
    """The study `name` in the folder or URI `store`. Raises StudyError if there is none."""
    # Workers import this package for the store alone, and should not pay for pandas.
    from analysis.store import Store
    from analysis.study import Study

    return Study.open(Store(store).study(name))
