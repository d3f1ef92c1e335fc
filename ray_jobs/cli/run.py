"""`roulette run`: its check, and what it prints at the end."""

import contextlib
import functools
import shlex
from collections.abc import Callable

from analysis.errors import StudyError
from ray_jobs.mirror.tracking import Tracking
from ray_jobs.study.driver import Request, Summary, run_study
from ray_jobs.study.tuned_suite import TUNED_SUITE
from ray_jobs.terminal import say, show


def train_and_report(request: Request, against: str | None) -> int:
    check = check_against(request, against) if against else None

    def conclude(summary: Summary) -> int:
        from ray_jobs.cli.results import show_report

        show_report(request.study)
        code = check(summary.trained) if check else 0
        show(_next_steps(request, summary))
        return 1 if summary.failed else code

    try:
        with kept_in_history(request, against):
            return run_study(request, conclude)
    except KeyboardInterrupt:
        say("Stopped. The same command takes the study up where it is.")
        return 130


def kept_in_history(
    request: Request, against: str | None
) -> contextlib.AbstractContextManager[None]:
    """A scheduled run shows in `roulette history` even if it ends before it has stored a study."""
    if not (against or request.is_fresh):
        return contextlib.nullcontext()
    from analysis.regression.starts import noted_in_history

    return noted_in_history(request.store, request.file.suite.name, request.name)


def check_against(request: Request, against: str) -> Callable[[int], int]:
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
