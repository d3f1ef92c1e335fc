"""Designs: from the results so far to the next trials.

A design asks for the same trials whatever order they end in. So a run resumes by replaying the
stored results through it.
"""

from collections.abc import Sequence
from typing import Protocol

from ray_jobs.study.plan import Planned


class Design(Protocol):
    def next_trials(self, ended: Sequence[Planned]) -> list[Planned]:
        """The trials that it has not yet asked for, now that these of its own have ended too."""
