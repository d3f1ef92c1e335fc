"""A Ray cluster for this run alone, which listens on loopback and contacts nobody."""

import contextlib
import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from pathlib import Path

USER_HOME = "ROULETTE_USER_HOME"
_OBJECT_STORE_BYTES = 200 << 20  # Only jobs and progress pass through it.


@contextlib.contextmanager
def private_cluster() -> Iterator[None]:
    """Enter this before anything imports Ray, which reads some of its switches at import."""
    os.environ.update(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9",
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        PYTHONUSERBASE=site.getuserbase(),
    )
    import ray

    # Ray's socket paths must fit 107 bytes, which a long TMPDIR would break.
    parent = "/tmp" if os.name == "posix" else None
    with tempfile.TemporaryDirectory(
        prefix="roulette-", dir=parent, ignore_cleanup_errors=True
    ) as folder:
        try:
            with _home_that_stops_metadata_requests(Path(folder)):
                ray.init(
                    address="local",
                    include_dashboard=False,
                    log_to_driver=False,
                    logging_level=logging.CRITICAL,
                    object_store_memory=_OBJECT_STORE_BYTES,
                    _temp_dir=folder,
                )
            yield
        finally:
            ray.shutdown()


@contextlib.contextmanager
def _home_that_stops_metadata_requests(folder: Path) -> Iterator[None]:
    """Ray's head asks three clouds' metadata addresses who hosts it, unless this file exists."""
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    home = os.environ[USER_HOME] = str(Path.home())
    os.environ["HOME"] = str(folder)
    try:
        yield
    finally:
        os.environ["HOME"] = home
