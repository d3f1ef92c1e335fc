"""`roulette run`: its request, its preview, and what it prints at the end."""

import functools
import shlex
from collections import Counter
from collections.abc import Callable

from analysis.errors import StudyError
from analysis.output.console import show_table
from analysis.output.table import Column, Table
from benchmarks.preflight import check_plugins
from ray_jobs.mirror.tracking import Tracking
from ray_jobs.study.driver import Request, Summary, run_study
from ray_jobs.study.pending import PendingTrials
from ray_jobs.study.plan import Plan
from ray_jobs.study.tuning import TUNED_SUITE, choose_winners
from ray_jobs.terminal import say, show


def train_and_report(request: Request, against: str | None) -> int:
    check = _check_against(request, against) if against else None

    def conclude(summary: Summary) -> int:
        from ray_jobs.cli.results import show_report

        show_report(request.study)
        code = check(summary.trained) if check else 0
        show(_next_steps(request, summary))
        return 1 if summary.failed else code

    try:
        return run_study(request, conclude)
    except KeyboardInterrupt:
        say("Stopped. The same command takes the study up where it is.")
        return 130


def _check_against(request: Request, against: str) -> Callable[[int], int]:
    """The reference is looked up now, so that a wrong name costs no training."""
    from ray_jobs.cli.regression import check_after_run, reference_for

    reference = reference_for(request.store, against, request.file.suite.name)
    if reference.files.root == request.study.files.root:
        raise StudyError(
            f"{request.name} is the reference itself. Give another --study, or --fresh."
        )
    return functools.partial(check_after_run, request.study, reference)


def _next_steps(request: Request, summary: Summary) -> str:
    store = ["--store", request.store.files.location + request.store.files.options]
    steps = {"Report": f"{request.study.files.location}/report/index.html"}
    steps["Results"] = shlex.join(["roulette", "report", request.name, *store])
    if request.tracking is None:
        uri = [] if request.store.files.is_local else ["--tracking-uri", "URI"]
        steps["MLflow"] = shlex.join(["roulette", "sync", request.name, *store, *uri])
    elif request.tracking == Tracking.choose(request.store, None):
        steps["MLflow"] = shlex.join(["roulette", "ui", *store])
    else:
        steps["MLflow"] = request.tracking.shown
    if request.study.files.read(TUNED_SUITE):
        steps["Tuned suite"] = f"{request.study.files.location}/{TUNED_SUITE}"
    if summary.failed:
        steps["Failures"] = shlex.join(["roulette", "status", request.name, *store])
    width = max(map(len, steps)) + 2
    return "\n" + "\n".join(f"{name:<{width}}{step}" for name, step in steps.items())


def preview(request: Request, against: str | None) -> int:
    """Downloads nothing, starts nothing, and leaves the store as it is."""
    suite, paths, study = request.file.suite, request.paths, request.study
    check_plugins(request.file, paths)
    if against:
        _check_against(request, against)
    earlier = study.find_manifest()
    assumed = {task.name: task.data for task in earlier.tasks} if earlier else {}
    needs = {task.name: task.needed(paths) for task in suite.tasks}
    fingerprints = {
        task.name: assumed.get(task.name, "") if needs[task.name] else task.prepare(paths)
        for task in suite.tasks
    }
    plan = Plan(
        suite,
        paths,
        request.name,
        earlier=earlier,
        fingerprints=fingerprints,
        fastest_precision=lambda: "fp32",
    )
    search = PendingTrials.of(study.search, plan.search())
    paired = PendingTrials.of(study, plan.paired(choose_winners(plan.manifest({}), search)))
    if search.stage:
        show(show_table(_counts("Search trials", search)))
    show(show_table(_counts("Trials", paired)))
    show(f"Seeds: {', '.join(map(str, suite.seeds))}")
    for task, need in needs.items():
        show(f"Data for {task}: {need or 'ready'}")
    if not request.replace:
        search.refuse_changes()
        paired.refuse_changes()
    return 0


def _counts(title: str, pending: PendingTrials) -> Table:
    def group(task: str, mode: str) -> tuple[str, str]:
        return task, mode.rpartition(" #")[0] if title != "Trials" else mode

    planned, stored, changed = (
        Counter(group(*key[:2]) for key in keys)
        for keys in (pending.stage, pending.stored, pending.changed)
    )
    columns = [
        Column("task", lambda pair: pair[0], numeric=False),
        Column("mode", lambda pair: pair[1], numeric=False),
        Column("trials", planned.__getitem__),
        Column("stored", stored.__getitem__),
        Column("stored with other settings", changed.__getitem__),
        Column("to train", lambda pair: planned[pair] - stored[pair]),
    ]
    to_train = planned.total() - stored.total()
    return Table.of(f"{title}: {planned.total()}, of which {to_train} to train", planned, columns)
