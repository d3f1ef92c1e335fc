"""All that a worker needs to train and store one trial, and what it answers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Protocol

from analysis.store import StudyFolder, TrialKey

if TYPE_CHECKING:  # A Ray actor passes updates on, and should not wait for torch to do that.
    from benchmarks.paths import Paths
    from benchmarks.runtime import Precision
    from benchmarks.suite import Checkpoints
    from benchmarks.trial import Trial
    from ray_jobs.study.lease import Lease


@dataclass(frozen=True)
class Job:
    trial: Trial
    settings: str
    """Canonical JSON of all that can change the trial's numbers."""
    study: StudyFolder
    lease: Lease
    paths: Paths
    checkpoints: Checkpoints
    commit: str
    stall_seconds: float = 600

    @property
    def key(self) -> TrialKey:
        return TrialKey(self.trial.task.name, self.trial.mode.name, self.trial.seed)


@dataclass(frozen=True)
class Update:
    key: TrialKey
    epoch: int
    score: float | None = None
    """On the validation set: the latest while it runs, and then the best."""
    status: Literal["running", "finished", "diverged", "failed"] = "running"
    notes: tuple[str, ...] = ()
    saved: int = 0
    """The epochs that its checkpoint holds."""


class Listener(Protocol):
    def __call__(self, update: Update, /) -> None: ...


type Then = Callable[[Job], Iterable[Job]]
"""Given a job whose trial was just stored, as a result or as a failure: the jobs to add."""


def nothing_more(job: Job) -> Iterable[Job]:
    return ()


class Executor(Protocol):
    """Where trials run. It starts nothing until it is first asked for something."""

    def warm_up(self) -> None:
        """Begin any slow start that needs nothing from the study, without waiting for it."""

    def fastest_precision(self) -> Precision: ...

    def for_one_trial(self) -> Executor:
        """Itself, or one that starts sooner and gives the same result. It closes with this one."""

    def check(self, lease: Lease) -> None:
        """Refuse, before the study is touched, if its trials could never run or be stored."""

    def run(self, jobs: Iterable[Job], listener: Listener, then: Then = nothing_more) -> None:
        """Start the jobs in order, and return when each is stored and `then` gives no more.

        `listener` and `then` are called on this thread. What they raise stops the workers.
        """

    def close(self) -> None: ...
