"""`roulette run`: check everything, then train what the store lacks, while MLflow follows."""

import contextlib
import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from analysis.errors import StudyError
from analysis.output.words import count
from analysis.store import Store, StudyFolder
from benchmarks.paths import Paths
from benchmarks.preflight import Prepared, check_plugins, preflight
from benchmarks.suite import SuiteFile, load_suite
from benchmarks.trial import canonical
from ray_jobs.executors.in_process import InProcess
from ray_jobs.executors.tune.executor import OnRay
from ray_jobs.job import Executor, Job
from ray_jobs.locations import in_job_folder, paths_for
from ray_jobs.mirror.process import MirrorProcess
from ray_jobs.mirror.tracking import Tracking
from ray_jobs.study.lease import Lease, lease
from ray_jobs.study.pending import PendingTrials
from ray_jobs.study.plan import Plan
from ray_jobs.study.progress import show_progress
from ray_jobs.study.tuning import TUNED_SUITE, choose_winners, tuned_suite
from ray_jobs.terminal import say
from ray_jobs.worker import provenance
from ray_jobs.worker.checkpoints import remove_checkpoints


@dataclass(frozen=True)
class Request:
    file: SuiteFile
    paths: Paths
    store: Store
    name: str
    tracking: Tracking | None
    replace: bool = False
    use_ray: bool = True

    @classmethod
    def of(
        cls,
        suite: str | os.PathLike[str] | Mapping[str, Any] | SuiteFile,
        *,
        store: str | Path = "results",
        study: str | None = None,
        fresh: bool = False,
        data_dir: str | None = None,
        tracking_uri: str | None = None,
        replace: bool = False,
        use_ray: bool = True,
    ) -> Request:
        """The options are those of `roulette run`."""
        file, opened = suite if isinstance(suite, SuiteFile) else load_suite(suite), Store(store)
        name = file.suite.name if study is None else study
        if fresh:
            name += f"-{datetime.now(UTC):%Y%m%d-%H%M%S}"
        tracking = Tracking.choose(opened, tracking_uri) if use_ray else None
        return cls(file, paths_for(file.folder, data_dir), opened, name, tracking, replace, use_ray)

    @property
    def study(self) -> StudyFolder:
        return self.store.folder(self.name)


@dataclass(frozen=True)
class Summary:
    trained: int
    failed: int


def run_study[T](request: Request, conclude: Callable[[Summary], T]) -> T:
    """`conclude` writes the report, before the mirror's last pass. Its answer is returned."""
    suite, study = request.file.suite, request.study
    if in_job_folder(study.files.root):
        raise StudyError(
            f"{request.store.files.location} lies in the job's temporary folder, and would be "
            "lost with it. Give --store a URI such as s3://bucket/results, or a shared "
            "folder's absolute path."
        )
    check_plugins(request.file, request.paths)
    prepared = preflight(request.file, request.paths)
    executor = OnRay(suite.resources, say) if request.use_ray else InProcess(suite.resources)
    with contextlib.ExitStack() as stack:
        held = stack.enter_context(lease(study, say))
        # Workers stop before the lease is given up.
        stack.callback(executor.close)
        plan = Plan(
            suite,
            request.paths,
            request.name,
            earlier=study.find_manifest(),
            fingerprints={name: task.fingerprint for name, task in prepared.items()},
            fastest_precision=functools.cache(executor.fastest_precision),
        )
        run = _Run(request, plan, executor, held, prepared)
        mirror = request.tracking and stack.enter_context(MirrorProcess(study, request.tracking))
        search, paired = run.reconcile()
        if mirror:
            mirror.begin()
        if search.missing:
            run.train(search, "search trial")
            search, paired = run.reconcile(keep_failures=True)
        run.train(paired, "trial")
        executor.close()
        code = conclude(Summary(run.trained, run.failed))
        if mirror:
            mirror.finish()
        return code


class _Run:
    def __init__(
        self,
        request: Request,
        plan: Plan,
        executor: Executor,
        held: Lease,
        tasks: Mapping[str, Prepared],
    ) -> None:
        self._request, self._plan, self._executor, self._lease = request, plan, executor, held
        self._tasks = tasks
        self._commit = provenance.commit(request.paths.suite_dir)
        self.trained = self.failed = 0

    def reconcile(self, *, keep_failures: bool = False) -> tuple[PendingTrials, PendingTrials]:
        """Make the stored study this suite's. Nothing is written unless all of it is accepted."""
        plan, study = self._plan, self._request.study
        search = PendingTrials.of(study.search, plan.search())
        winners = choose_winners(plan.manifest({}), search)
        paired = PendingTrials.of(study, plan.paired(winners))
        if not self._request.replace:
            search.refuse_changes()
            paired.refuse_changes()
        if search.missing or paired.missing:
            self._executor.check(self._lease)
        for pending in [paired] if keep_failures else [search, paired]:
            pending.clear()
            remove_checkpoints(pending.study, pending.stored + list(pending.changed))
        manifest = plan.manifest(winners)
        study.write_manifest(manifest)
        if search.stage:
            study.search.write_manifest(plan.search_manifest())
        if search.stage and not search.missing:
            study.files.write(TUNED_SUITE, tuned_suite(self._request.file, manifest))
        else:
            study.files.remove(TUNED_SUITE)
        return search, paired

    def train(self, pending: PendingTrials, noun: str) -> None:
        request, stored = self._request, len(pending.stored)
        jobs = [
            Job(
                planned.trial,
                canonical(planned.settings),
                pending.study,
                self._lease,
                request.paths,
                request.file.suite.checkpoints,
                self._commit,
                request.file.suite.stall_seconds,
            )
            for planned in pending.missing.values()
        ]
        # Longest first, so that no worker starts a long trial as the others run out of work.
        jobs.sort(key=lambda job: -self._tasks[job.key.task].effort)
        say(f"{request.name}: {count(len(jobs), noun)} to train, {stored} already stored.")
        if jobs:
            for outdated in ("report/check.json", "report/check.md"):
                request.study.files.remove(outdated)
            with show_progress(jobs, stored, f"{noun}s") as listener:
                self._executor.run(jobs, listener)
        statuses = pending.study.read("trials", ["status"], pending.missing)["status"].to_pylist()
        succeeded = len(statuses) - statuses.count("failed")
        self.trained += succeeded
        self.failed += len(jobs) - succeeded
