"""Which MLflow a store is mirrored to."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from analysis.errors import StudyError
from analysis.store import Store, without_credentials
from ray_jobs.locations import in_job_folder
from ray_jobs.mirror.database import sqlite_uri

DATABASE = "mlflow.db"
_SQLITE = "sqlite:///"


@dataclass(frozen=True)
class Tracking:
    uri: str
    database: Path | None = None
    """The file of an embedded database. Its artifacts lie beside it."""
    is_the_stores: bool = False
    """Whether the database lies in the store, and so moves with it."""

    @classmethod
    def choose(cls, store: Store, uri: str | None) -> Tracking | None:
        """`uri`, else a database inside a local store, else none."""
        own = Path(store.files.root, DATABASE) if store.files.is_local else None
        if not uri:
            return cls(sqlite_uri(own), own, is_the_stores=True) if own else None
        if uri.startswith(_SQLITE):
            path, mark, options = uri.removeprefix(_SQLITE).partition("?")
            database = _lasting(unquote(path), uri)
            return cls(sqlite_uri(database) + mark + options, database, database == own)
        if uri.startswith("file:") or not (":" in uri or uri.startswith("databricks")):
            return cls(_lasting(unquote(urlsplit(uri).path), uri).as_uri())
        return cls(uri)

    @property
    def is_databricks(self) -> bool:
        return self.uri.partition("://")[0] == "databricks"

    @property
    def shown(self) -> str:
        return without_credentials(self.uri)


def _lasting(path: str, uri: str) -> Path:
    whole = Path(path).expanduser().resolve()
    if in_job_folder(str(whole)):
        raise StudyError(
            f"MLflow at {uri} would lie in the job's temporary folder, and be lost with it. Give "
            "--tracking-uri a server, or an absolute path such as sqlite:////shared/mlflow.db."
        )
    return whole


def quiet_environment() -> dict[str, str]:
    """For any process that imports MLflow: no telemetry, and no long wait on a dead server."""
    return {
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
        "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
        **os.environ,
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    }
