"""MLflow's SQLite database, where the mirror is its only writer and no server tends it."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

ARTIFACTS = "_mlflow-artifacts"


def sqlite_uri(database: Path) -> str:
    return f"sqlite:///{quote(str(database))}"


def artifact_root(database: Path) -> str:
    return database.with_name(ARTIFACTS).as_uri()


def create_if_missing(database: Path) -> None:
    """It appears whole or not at all, since MLflow can never open one that it left half made."""
    from mlflow import MlflowClient

    database.parent.mkdir(parents=True, exist_ok=True)
    draft = database.with_name(f".{database.name}.new")
    # Two studies may start together in a new store.
    with FileLock(database.with_name(f".{database.name}.lock")):
        if database.exists() and not _is_half_made(database):
            return
        for leftover in (draft, Path(f"{draft}-journal")):
            leftover.unlink(missing_ok=True)
        MlflowClient(sqlite_uri(draft)).search_experiments()
        draft.replace(database)


def relink_artifacts(database: Path) -> None:
    """MLflow keeps artifacts' absolute paths, which are wrong once the store is moved or copied."""
    root = artifact_root(database)
    with _connected(database) as link:
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            for number, stored in link.execute(f"select rowid, {column} from {table}").fetchall():
                old_root, found, rest = (stored or "").rpartition(f"/{ARTIFACTS}")
                if found and old_root + found != root:
                    update = f"update {table} set {column} = ? where rowid = ?"
                    link.execute(update, (root + rest, number))


def latest_studies(database: Path) -> list[tuple[int, str]]:
    """Experiments' numbers and names. Importing MLflow for this would double `ui`'s wait."""
    query = (
        "select experiment_id, name from experiments where experiment_id > 0 and lifecycle_stage "
        "= 'active' and name not like '% (search)' order by experiment_id desc limit 10"
    )
    with _connected(database) as link:
        return link.execute(query).fetchall()


def _is_half_made(database: Path) -> bool:
    """MLflow makes `experiments` first, and adds the default one last. So this holds no run."""
    with _connected(database) as link:
        tables = {name for (name,) in link.execute("select name from sqlite_master")}
        if not tables:
            return True
        columns = {name for _, name, *_ in link.execute("pragma table_info(experiments)")}
        is_mlflows = {"artifact_location", "lifecycle_stage"} <= columns
        return is_mlflows and not link.execute("select 1 from experiments").fetchone()


@contextlib.contextmanager
def _connected(database: Path) -> Iterator[sqlite3.Connection]:
    with contextlib.closing(sqlite3.connect(database, timeout=30)) as link, link:
        yield link
