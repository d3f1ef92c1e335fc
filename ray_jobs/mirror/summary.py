"""What the parent run shows of the store's report: verdicts, tables and figures."""

import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import RunTag
from pyarrow.fs import FileType

from analysis.output.table import markdown_text
from analysis.store import Files, StudyFolder
from ray_jobs.mirror.names import key

_MOST_TAG_CHARACTERS = 5000


def publish_summary(client: MlflowClient, run: str, study: StudyFolder) -> Iterator[None]:
    """Yields after each upload."""
    report = study.files / "report"
    verdicts = json.loads(report.read("report.json") or "{}").get("verdicts", [])
    tags = {key(f"verdict/{row['task']}/{row['mode']}"): row["verdict"] for row in verdicts}
    sentences = [row["sentence"] for row in verdicts]
    if check := json.loads(report.read("check.json") or "null"):
        tags["check"] = check["outcome"]
        sentences.insert(0, f"Regression check: {check['outcome']}. See report/check.md.")
    note = "\n".join(f"- {markdown_text(sentence)}" for sentence in sentences)
    tags["mlflow.note.content"] = note[:_MOST_TAG_CHARACTERS]
    client.log_batch(run, tags=[RunTag(*pair) for pair in tags.items()])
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
