"""Where a node finds a suite's files. Settings keep paths as written, so they travel."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from benchmarks.plugins.objects import Objects


@dataclass(frozen=True)
class Paths:
    suite_dir: Path
    """The absolute folder that the suite's relative paths start from."""
    data_dir: str
    """An absolute folder or a pyarrow URI that holds data set NAME in NAME/. May be read-only."""
    cache_dir: Path
    """This node's folder for decoded data, and for downloads that data_dir cannot take."""
    objects: Objects | None = None
    """The classes and functions that were given to `run()`. No two calls have equal ones, so what
    is remembered under these paths lasts for one run."""

    def resolve(self, path: str) -> Path:
        """The absolute form of a path written in the suite."""
        return self.suite_dir / Path(path).expanduser()
