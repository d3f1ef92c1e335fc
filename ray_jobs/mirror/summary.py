"""What the parent run shows of the store's report: verdicts, tables and figures."""

import contextlib
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import RunTag
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from pyarrow.fs import FileType

from analysis.output.table import markdown_text
from analysis.store import Files, StudyFolder
from ray_jobs.mirror.names import key

_MOST_TAG_CHARACTERS = 5000
_CHECK, _DESCRIPTION, _VERDICT = "check", "mlflow.note.content", "verdict/"


def retract_summary(client: MlflowClient, run: str) -> None:
    """Remove the verdicts and the check, which speak of results that have since changed."""
    for name in client.get_run(run).data.tags:
        if name in (_CHECK, _DESCRIPTION) or name.startswith(_VERDICT):
            client.delete_tag(run, name)


def publish_summary(client: MlflowClient, run: str, study: StudyFolder) -> Iterator[None]:
    """Yields after each upload."""
    report = study.files / "report"
    verdicts = json.loads(report.read("report.json") or "{}").get("verdicts", [])
    tags = {key(f"{_VERDICT}{row['task']}/{row['mode']}"): row["verdict"] for row in verdicts}
    sentences = [row["sentence"] for row in verdicts]
    if check := json.loads(report.read("check.json") or "null"):
        tags[_CHECK] = check["outcome"]
        sentences.insert(0, f"Regression check: {check['outcome']}. See report/check.md.")
    note = "\n".join(f"- {markdown_text(sentence)}" for sentence in sentences)
    tags[_DESCRIPTION] = note[:_MOST_TAG_CHARACTERS]
    retract_summary(client, run)
    client.log_batch(run, tags=[RunTag(*pair) for pair in tags.items()])
    artifacts = get_artifact_repository(client.get_run(run).info.artifact_uri, client.tracking_uri)
    # Not every artifact store lets a client delete. Its files are then only overwritten.
    with contextlib.suppress(MlflowException, NotImplementedError):
        artifacts.delete_artifacts("report")
    with tempfile.TemporaryDirectory() as scratch:
        yield from _upload(client, run, report, "report", Path(scratch))


def _upload(
    client: MlflowClient, run: str, files: Files, folder: str, scratch: Path
) -> Iterator[None]:
    for entry in files.entries():
        name = entry.base_name
        if entry.type == FileType.Directory:
            yield from _upload(client, run, files / name, f"{folder}/{name}", scratch)
        else:
            (scratch / name).write_bytes(files.read(name) or b"")
            client.log_artifact(run, str(scratch / name), folder)
            yield
