"""`run()`: the command `roulette run` as a function, for scripts and notebooks."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from analysis.errors import StudyError
from analysis.output.words import count
from analysis.study import Study
from benchmarks.plugins.importing import fresh_imports
from benchmarks.plugins.references import with_references
from ray_jobs.caller_state import caller_state_kept
from ray_jobs.cli import results
from ray_jobs.cli.preview import preview
from ray_jobs.cli.run import check_against, kept_in_history
from ray_jobs.study.driver import Request, Summary, run_study
from ray_jobs.terminal import say, stderr

type SuiteSource = str | os.PathLike[str] | Mapping[str, Any]


class RunError(RuntimeError):
    """The run has ended and its report is written, but trials failed or its check did not pass."""

    def __init__(self, message: str, study: Study, code: int) -> None:
        super().__init__(message)
        self.study = study
        """With all the results that there are."""
        self.code = code
        """What the command would exit with."""


def run(
    suite: SuiteSource,
    *,
    store: str | Path | None = None,
    study: str | None = None,
    fresh: bool = False,
    data_dir: str | Path | None = None,
    tracking_uri: str | None = None,
    dry_run: bool = False,
    replace: bool = False,
    no_ray: bool = False,
    against: str | None = None,
    reuse: str | Sequence[str] = (),
    only: str | Sequence[str] = (),
) -> Study | None:
    """Train the trials that a suite's study lacks, write its report, and return the study.

    `suite` is a file's path, a built-in suite's name, or a dict of what such a file holds. In a
    dict, a class or function may stand for an import path. The keywords are the command's options,
    with the same defaults and environment variables. A dry run returns None.

    Raises:
        InputError, StudyError: The suite, a plug-in or the store is at fault. Both are ValueErrors.
        RunError: Trials failed, or the check `against` a reference did not pass.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(caller_state_kept())
        content, objects = with_references(suite if isinstance(suite, Mapping) else {})
        stack.callback(objects.unload)
        request = Request.of(
            content if isinstance(suite, Mapping) else suite,
            store=store or os.environ.get("ROULETTE_STORE") or "results",
            study=study,
            fresh=fresh,
            data_dir=os.fspath(data_dir) if data_dir else os.environ.get("ROULETTE_DATA_DIR"),
            tracking_uri=tracking_uri or os.environ.get("MLFLOW_TRACKING_URI") or None,
            replace=replace,
            use_ray=not no_ray,
            reuse=reuse,
            only=only,
        )
        paths = dataclasses.replace(request.paths, objects=objects)
        request = dataclasses.replace(request, paths=paths)
        stack.enter_context(fresh_imports(paths.suite_dir))
        try:
            if dry_run:
                preview(request, against)
                return None
            return _train(request, against)
        except StudyError as error:
            if "--" in str(error):
                error.add_note("In Python, options are keywords: replace=True, study='name'.")
            raise


def _train(request: Request, against: str | None) -> Study:
    check = check_against(request, against) if against else None

    def conclude(summary: Summary) -> tuple[int, int]:
        # A notebook shows the study itself, as its cell's value.
        (results.refresh_report if stderr().is_jupyter else results.show_report)(request.study)
        say(f"Report: {request.study.files.location}/report/index.html")
        return summary.failed, check(summary.trained) if check else 0

    with kept_in_history(request, against):
        failed, code = run_study(request, conclude)
    study = Study.open(request.study)
    if failed:
        raise RunError(f"{count(failed, 'trial')} failed.{_first_failure(study)}", study, 1)
    if code:
        outcome = "found a regression" if code == 1 else "could not decide"
        raise RunError(f"the check of {request.name} against {against} {outcome}.", study, code)
    return study


def _first_failure(study: Study) -> str:
    for part in filter(None, [study, study.search]):
        for row in part.trials[part.trials["status"] == "failed"].to_dict("records"):
            return f" The first is {row['task']} / {row['mode']} / {row['seed']}: {row['error']}"
    return ""
