"""Where a node finds a suite's files. Settings keep paths as written, so they travel."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Paths:
    suite_dir: Path
    """The absolute folder that the suite's relative paths start from."""
    data_dir: str
    """An absolute folder or a pyarrow URI that holds data set NAME in NAME/. May be read-only."""
    cache_dir: Path
    """This node's folder for decoded data, and for downloads that data_dir cannot take."""

    def resolve(self, path: str) -> Path:
        """The absolute form of a path written in the suite."""
        return self.suite_dir / Path(path).expanduser()
