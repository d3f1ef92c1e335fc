"""`roulette check`, `pin` and `history`."""

from dataclasses import replace

from analysis import regression
from analysis.regression import RegressionCheck, pins
from analysis.store import Store, StudyFolder
from analysis.study import Study
from ray_jobs.cli.dashboard import fill
from ray_jobs.mirror.tracking import Tracking
from ray_jobs.terminal import as_warning, say, show

PINNED = "pinned"


def check(
    name: str,
    against: str,
    store_uri: str,
    tracking_uri: str | None,
    *,
    as_json: bool,
    markdown: bool,
) -> int:
    store = Store(store_uri)
    study = Study.open(store.study(name))
    result = regression.check(
        study, Study.open(reference_for(store, against, study.manifest.suite))
    )
    if as_json or markdown:
        print(result.to_json() if as_json else result.to_markdown())
    else:
        show(result)
    with as_warning("the verdict was not recorded"):
        _record(result, study.folder)
        tracking = Tracking.choose(store, tracking_uri)
        if tracking and (tracking_uri or (tracking.database and tracking.database.exists())):
            fill(study.folder, tracking)
    return result.exit_code


def check_after_run(folder: StudyFolder, reference: StudyFolder, trained: int) -> int:
    """A run that found its results in the store has not measured today's code."""
    study = Study.open(folder)
    result = regression.check(study, Study.open(reference))
    mixed = len(study.trials[["versions", "commit"]].drop_duplicates()) > 1
    if mixed or not trained:
        cause = "Some results are from other code" if trained else "This run trained nothing"
        result = replace(
            result,
            outcome="cannot decide" if result.outcome == "pass" else result.outcome,
            obstacles=(f"{cause}. Train a new study, with --fresh.", *result.obstacles),
        )
    show("")
    show(result)
    _record(result, folder)
    return result.exit_code


def reference_for(store: Store, against: str, suite: str) -> StudyFolder:
    return pins.pinned_study(store, suite) if against == PINNED else store.study(against)


def pin(name: str, store_uri: str) -> None:
    show(f"{name} is now the reference of the suite {pins.pin(Store(store_uri), name)}.")


def history(suite: str, store_uri: str, as_json: bool) -> None:
    store = Store(store_uri)
    found = regression.history(store, suite)
    if as_json:
        print(found.to_json())
    else:
        show(found)
    with as_warning("the chart was not written"):
        store.files.write(pins.suite_file(suite, "svg"), found.to_svg().encode())
        say(f"Chart: {store.files.location}/{pins.suite_file(suite, 'svg')}")


def _record(result: RegressionCheck, folder: StudyFolder) -> None:
    folder.files.write("report/check.md", result.to_markdown().encode())
    folder.files.write("report/check.json", result.to_json().encode())
