"""Which MLflow a store is mirrored to."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from analysis.store import Store, without_credentials

DATABASE = "mlflow.db"


@dataclass(frozen=True)
class Tracking:
    uri: str
    artifacts: str | None
    """Where an embedded database's artifacts go. A server decides that for itself."""

    @classmethod
    def choose(cls, store: Store, uri: str | None) -> Tracking | None:
        """`uri`, else a database inside a local store, else none."""
        root = Path(store.files.root) if store.files.is_local else Path.cwd()
        artifacts = (root / "_mlflow-artifacts").as_uri()
        if uri:
            return cls(uri, artifacts if uri.startswith("sqlite:") else None)
        return (
            cls(f"sqlite:///{quote(str(root / DATABASE))}", artifacts)
            if store.files.is_local
            else None
        )

    @property
    def shown(self) -> str:
        return without_credentials(self.uri)


def quiet_environment() -> dict[str, str]:
    """For any process that imports MLflow: no telemetry, and no long wait on a dead server."""
    return {
        "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
        "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
        **os.environ,
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    }
