"""A Ray cluster for this run alone, which listens on loopback and contacts nobody."""

import contextlib
import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from pathlib import Path

from analysis.errors import ClusterError

USER_HOME, WARM_PROCESS = "ROULETTE_USER_HOME", "ROULETTE_WARM_PROCESS"
_OBJECT_STORE_BYTES = 200 << 20  # Only jobs and progress pass through it.


def is_private() -> bool:
    """Whether a run starts its own cluster, and joins none."""
    return os.environ.get("RAY_ADDRESS", "local") in ("", "local")


@contextlib.contextmanager
def private_cluster(**system_config: object) -> Iterator[None]:
    """Enter this before anything imports Ray, which reads some of its switches at import."""
    os.environ.update(
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        RAY_USAGE_STATS_ENABLED="0",
        RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9",
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
        PYTHONUSERBASE=site.getuserbase(),
    )
    # At Ray's default of 15, any other work on the machine leaves a trial a few percent of a core.
    os.environ.setdefault("RAY_worker_niceness", "0")
    import ray
    from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

    # Ray would go on using a token that this process has used before.
    AuthenticationTokenLoader.instance().reset_cache()
    # Ray's socket paths must fit 107 bytes, which a long TMPDIR would break.
    parent = "/tmp" if os.name == "posix" else None
    with tempfile.TemporaryDirectory(
        prefix="roulette-", dir=parent, ignore_cleanup_errors=True
    ) as folder:
        try:
            _start(Path(folder), system_config)
            # The autoscaler has no node to add, and would hold the shutdown up for a second.
            ray._private.worker.global_worker.node.kill_monitor(check_alive=False)
            yield
        finally:
            ray.shutdown()
            AuthenticationTokenLoader.instance().reset_cache()


def _start(folder: Path, system_config: dict[str, object]) -> None:
    import ray

    try:
        with _home_that_stops_metadata_requests(folder):
            ray.init(
                address="local",
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.CRITICAL,
                object_store_memory=_OBJECT_STORE_BYTES,
                _temp_dir=str(folder),
                _system_config=system_config,
            )
    except Exception as error:  # Ray raises a bare Exception when its processes are slow to start.
        cause = str(error).strip().partition("\n")[0]
        raise ClusterError(f"Ray did not start: {cause} Run again, or with --no-ray.") from error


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
