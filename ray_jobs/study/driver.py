"""`roulette run`: check everything, then train what the store lacks, while MLflow follows."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from analysis.errors import StudyError
from analysis.store import Store, StudyFolder
from benchmarks.paths import Paths
from benchmarks.preflight import Prepared, check_plugins, preflight
from benchmarks.runtime import Precision
from benchmarks.suite import SuiteFile, load_suite
from benchmarks.suite.searching import with_default_searches
from ray_jobs.executors.in_process import InProcess
from ray_jobs.executors.tune.executor import OnRay
from ray_jobs.job import Executor, Job
from ray_jobs.locations import in_job_folder, paths_for
from ray_jobs.mirror.process import MirrorProcess
from ray_jobs.mirror.tracking import Tracking
from ray_jobs.study import guards
from ray_jobs.study.agenda import Agenda
from ray_jobs.study.dispatch import Dispatcher
from ray_jobs.study.lease import Lease, lease
from ray_jobs.study.manifests import Manifests
from ray_jobs.study.plan import Plan, Planned
from ray_jobs.study.selection import Selection
from ray_jobs.study.tuned_suite import TUNED_SUITE, tuned_suite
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
    reuse: tuple[str, ...] = ()
    only: Selection = dataclasses.field(default_factory=Selection)
    is_named: bool = False
    """Whether the user chose `name`, and did not leave it to the suite."""
    is_fresh: bool = False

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
        reuse: str | Sequence[str] = (),
        only: str | Sequence[str] = (),
    ) -> Request:
        """The options are those of `roulette run`."""
        file, opened = suite if isinstance(suite, SuiteFile) else load_suite(suite), Store(store)
        name = file.suite.name if study is None else study
        if fresh:
            name += f"-{datetime.now(UTC):%Y%m%d-%H%M%S}"
        tracking = Tracking.choose(opened, tracking_uri) if use_ray else None
        return cls(
            file,
            paths_for(file.folder, data_dir),
            opened,
            name,
            tracking,
            replace=replace,
            use_ray=use_ray,
            reuse=(reuse,) if isinstance(reuse, str) else tuple(reuse),
            only=Selection.of(file, [only] if isinstance(only, str) else only),
            is_named=study is not None,
            is_fresh=fresh,
        )

    @property
    def study(self) -> StudyFolder:
        return self.store.folder(self.name)


@dataclass(frozen=True)
class Summary:
    trained: int
    failed: int


def run_study[T](request: Request, conclude: Callable[[Summary], T]) -> T:
    """`conclude` writes the report, before the mirror's last pass. Its answer is returned."""
    study, resources = request.study, request.file.suite.resources
    if in_job_folder(study.files.root):
        raise StudyError(
            f"{request.store.files.location} lies in the job's temporary folder, and would be "
            "lost with it. Give --store a URI such as s3://bucket/results, or a shared "
            "folder's absolute path."
        )
    executor: Executor = OnRay(resources, say) if request.use_ray else InProcess(resources)
    with contextlib.closing(executor), contextlib.ExitStack() as stack:
        executor.warm_up()
        request = checked(request)
        prepared = preflight(request.file, request.paths)
        held = stack.enter_context(lease(study, say))
        # Workers stop before the lease is given up.
        stack.callback(executor.close)
        manifests = planned(request, prepared, functools.cache(executor.fastest_precision))
        agenda = manifests.agenda
        refuse_changes(request, manifests)
        mirror = request.tracking and stack.enter_context(MirrorProcess(study, request.tracking))
        if agenda.has_a_lone_trial:
            executor = executor.for_one_trial()
        if agenda.first_trials:
            executor.check(held)
        _adopt(request, manifests)
        if mirror:
            mirror.begin()
        trained = Dispatcher(manifests, _job_maker(request, held)).run(executor)
        agenda.refuse_edited_inputs()
        _write_tuned_suite(request, manifests)
        failed = sum(map(agenda.counts_as_failure, trained))
        succeeded = sum(not agenda.has_failed(trial) for trial in trained)
        answer = conclude(Summary(succeeded, failed))
        if mirror:
            mirror.finish()
        return answer


def checked(request: Request) -> Request:
    """Refuses all that it can without data. Gives the request with its default searches."""
    store, name = request.store, request.name
    earlier = request.study.find_manifest()
    guards.refuse_imported(earlier, name, "Give another --study.")
    if not request.is_named:
        guards.refuse_another_suites(earlier, request.file, store)
    if request.replace:
        guards.refuse_changing_a_pin(store, name, earlier, None)
    for lender in request.reuse:
        if lender == name:
            raise StudyError(f"--reuse {name} names this study itself. Give another --study.")
        guards.refuse_imported(store.study(lender).manifest(), lender, "They cannot be reused.")
    file = with_default_searches(request.file, request.paths)
    check_plugins(file, request.paths)
    return dataclasses.replace(request, file=file)


def planned(
    request: Request, prepared: Mapping[str, Prepared], fastest: Callable[[], Precision]
) -> Manifests:
    """The study as the suite and the stored results define it. Writes nothing."""
    plan = Plan(
        request.file,
        request.paths,
        request.name,
        earlier=request.study.find_manifest(),
        prepared=prepared,
        fastest_precision=fastest,
    )
    lenders = {name: request.store.study(name) for name in request.reuse}
    agenda = Agenda(plan, request.study, request.only, lenders)
    return Manifests(agenda, *guards.origin(request.file, request.store))


def refuse_changes(request: Request, manifests: Manifests) -> None:
    agenda = manifests.agenda
    if not request.replace:
        agenda.refuse_changes()
    guards.refuse_changing_a_pin(
        request.store, request.name, agenda.plan.earlier, agenda.plan.manifest()
    )


def _adopt(request: Request, manifests: Manifests) -> None:
    """Make the stored study this suite's."""
    agenda, files = manifests.agenda, request.study.files
    if agenda.first_trials or "reused" in agenda.states.values():
        for outdated in ("report/check.json", "report/check.md"):
            files.remove(outdated)
        for folder in (request.study, request.study.search):
            folder.add_missing_columns()
    agenda.apply()
    for stored in (agenda.searched, agenda.paired):
        remove_checkpoints(stored.folder, list(stored.ended()))
    manifests.write()
    _write_tuned_suite(request, manifests)


def _write_tuned_suite(request: Request, manifests: Manifests) -> None:
    searches = manifests.agenda.searches.values()
    if searches and all(search.winner for search in searches):
        request.study.files.write(TUNED_SUITE, tuned_suite(request.file, manifests.of_study()))
    else:
        request.study.files.remove(TUNED_SUITE)


def _job_maker(request: Request, held: Lease) -> Callable[[Planned], Job]:
    suite, commit = request.file.suite, provenance.commit(request.paths.suite_dir)
    study = request.study
    return lambda planned: Job(
        planned.trial,
        planned.settings,
        study.search if planned.is_search else study,
        held,
        request.paths,
        suite.checkpoints,
        commit,
        suite.stall_seconds,
    )
