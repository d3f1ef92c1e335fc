import pytest

from benchmarks.paths import Paths
from benchmarks.workloads.tables.source import TableSource


@pytest.fixture
def paths(tmp_path):
    return Paths(tmp_path, str(tmp_path / "data"), tmp_path / "cache")


@pytest.fixture
def source(tmp_path):
    """Save CSV text, bytes or a data frame, and return a source whose target is `y`."""

    def source(content, file="t.csv", **settings):
        path = tmp_path / file
        path.parent.mkdir(exist_ok=True)
        if isinstance(content, str | bytes):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            getattr(content, f"to_{path.suffix[1:]}")(path)
        return TableSource(**{"path": file, "target": "y", "kind": "regression"} | settings)

    return source
