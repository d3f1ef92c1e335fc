"""A trial's row in `trials`, which is written last and says that it has ended."""

import uuid
from datetime import UTC, datetime
from typing import Any

from analysis.store import without_credentials
from benchmarks.trial import identity_of
from ray_jobs.job import Job, Update
from ray_jobs.worker import provenance
from ray_jobs.worker.checkpoints import remove_checkpoints
from ray_jobs.worker.supervisor import Crash

_MOST_CAUSE_CHARACTERS, _MOST_STACK_CHARACTERS = 1000, 8000


def store_row(job: Job, **columns: Any) -> None:
    row = {
        "identity": identity_of(job.settings),
        "settings": job.settings,
        "execution": uuid.uuid4().hex,
        "finished_at": datetime.now(UTC),
        "versions": provenance.versions(),
        "commit": job.commit,
        "precision": job.trial.task.precision,
    }
    job.study.write("trials", job.key, [row | columns])


def store_failure(job: Job, crash: Crash) -> Update:
    """The error's first line is its cause, and the stacks follow."""
    if stored := stored_result(job):
        return stored
    cause = without_credentials(crash.cause)[:_MOST_CAUSE_CHARACTERS]
    stacks, half = without_credentials(crash.stacks).strip(), _MOST_STACK_CHARACTERS // 2
    # faulthandler puts the innermost frame first, and a traceback puts it last.
    if len(stacks) > 2 * half:
        stacks = f"{stacks[:half]}\n...\n{stacks[-half:]}"
    store_row(job, status="failed", error=f"{cause}\n\n{stacks}".strip())
    return Update(job.key, epoch=0, status="failed", notes=(f"failed: {cause}",))


def stored_result(job: Job) -> Update | None:
    """A worker can die between storing its trial and saying so. That result must stay whole."""
    for row in job.study.read("trials", ["status"], [job.key]).to_pylist():
        if row["status"] != "failed":
            remove_checkpoints(job.study, [job.key])
            return Update(job.key, epoch=0, status=row["status"])
    return None
