"""`roulette sync` and `roulette ui`."""

import os
import socket
import sqlite3
import sys

from analysis.errors import StudyError
from analysis.store import Store, StudyFolder
from ray_jobs.mirror.database import artifact_root, latest_studies, relink_artifacts
from ray_jobs.mirror.process import MirrorProcess
from ray_jobs.mirror.tracking import DATABASE, Tracking, quiet_environment
from ray_jobs.study.lease import lease
from ray_jobs.terminal import say, show

_LOOPBACK = "127.0.0.1"


def sync(name: str, store_uri: str, tracking_uri: str | None) -> int:
    store = Store(store_uri)
    study, tracking = store.study(name), Tracking.choose(store, tracking_uri)
    if tracking is None:
        raise StudyError("a remote store has no MLflow of its own. Give --tracking-uri.")
    if not fill(study, tracking):
        return 1
    show(f"MLflow at {tracking.shown} has all of {name}.")
    return 0


def fill(study: StudyFolder, tracking: Tracking) -> bool:
    from ray_jobs.cli.results import refresh_report

    # The lease keeps this from writing beside a run's mirror.
    with lease(study, say), MirrorProcess(study, tracking) as mirror:
        mirror.begin()
        refresh_report(study)
        return mirror.finish()


def serve(store_uri: str, port: int) -> None:
    store = Store(store_uri)
    tracking = Tracking.choose(store, None)
    if not (tracking and (database := tracking.database) and database.is_file()):
        raise StudyError(
            f"{store.files.location} has no {DATABASE}. `roulette sync STUDY` makes one in a local "
            "store, and with --tracking-uri it fills a server."
        )
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except OSError as error:
        raise StudyError(
            f"cannot listen on port {port}: {error.strerror}. Give another --port."
        ) from None
    try:
        relink_artifacts(database)
        studies = latest_studies(database)
    except sqlite3.Error as error:
        raise StudyError(
            f"cannot use {database}: {error}. If it is damaged, delete it: "
            "`roulette sync STUDY` fills a new one from the store."
        ) from None
    show(f"MLflow is starting at http://{_LOOPBACK}:{port}. Ctrl-C stops it. The latest studies:")
    for number, name in studies:
        # Without the parameter, a first visit opens the pages for language-model traces.
        page = f"experiments/{number}/runs?workflowType=machine_learning"
        show(f"  {name}  http://{_LOOPBACK}:{port}/#/{page}")
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--backend-store-uri", tracking.uri]
    command += ["--host", _LOOPBACK, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    command += [
        "--default-artifact-root",
        artifact_root(database),
        "--uvicorn-opts",
        "--log-level warning",
    ]
    # The job runner serves features that a dashboard does not need, with a process for each.
    os.execve(
        sys.executable,
        command,
        quiet_environment() | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
    )
