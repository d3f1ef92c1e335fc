"""Keeps every test, and every process that one starts, on this machine and off the user's files."""

import os
import sys

import pytest

# Ray and MLflow read these at import.
os.environ.update(
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9",
    MLFLOW_DISABLE_TELEMETRY="true",
    AWS_EC2_METADATA_DISABLED="true",
)
for name in list(os.environ):
    if name.startswith("ROULETTE_") or name in (
        "RAY_ADDRESS",
        "RAY_API_SERVER_ADDRESS",
        "MLFLOW_TRACKING_URI",
    ):
        del os.environ[name]


def pytest_addoption(parser):
    parser.addoption(
        "--kills", type=int, default=0, help="run the soak with this many random kills"
    )


def pytest_runtest_setup(item):
    import torch

    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["ROULETTE_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _process_as_it_was(monkeypatch):
    """A trial sets torch's global switches, and its plug-ins' folders join the import path."""
    import torch

    monkeypatch.setattr(sys, "path", list(sys.path))
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
    torch.set_flush_denormal(False)
