"""`roulette report`."""

from analysis.errors import StudyError
from analysis.report import Report, build_report
from analysis.report.files import write_report
from analysis.report.terminal import render
from analysis.store import Store, StudyFolder
from analysis.study import Study
from ray_jobs.terminal import as_warning, say, show


def report(name: str, store: str, as_json: bool, baseline: str | None, targets: list[str]) -> None:
    folder = Store(store).study(name)
    study = Study.open(folder)
    built = build_report(study, baseline, _targets(study, targets) or None)
    if as_json:
        print(built.to_json())
    else:
        show(render(built))
    with as_warning("the report's files were not written"):
        say(f"Report: {write_report(built, folder)}")


def side_by_side(first: str, second: str, store: str, as_json: bool) -> None:
    from analysis.report import side_by_side as two

    both = two.side_by_side(*(Study.open(Store(store).study(name)) for name in (first, second)))
    if as_json:
        print(both.to_json())
    else:
        show(both.render())
    with as_warning("the report's files were not written"):
        say(f"Report: {both.write()}")


def refresh_report(folder: StudyFolder) -> Report:
    """Leaves the PDFs to `roulette report`: they take longer than all the other files."""
    built = build_report(Study.open(folder))
    write_report(built, folder, pdf=False)
    return built


def show_report(folder: StudyFolder) -> None:
    show(render(refresh_report(folder), detail=False))


def _targets(study: Study, given: list[str]) -> dict[str, list[float]]:
    targets: dict[str, list[float]] = {}
    for text in given:
        named, _, number = text.rpartition("=")
        try:
            value = float(number)
        except ValueError:
            raise StudyError(f"--target {text}: give a number, or TASK=NUMBER") from None
        for task in study.manifest.tasks:
            if (
                named in ("", task.name)
                and task.metric == "accuracy"
                and value > 1
                and not task.settings.get("score")
                and not study.manifest.imported_from
            ):
                raise StudyError(f"--target {text}: accuracy runs from 0 to 1. Write 0.95 for 95%")
        for name in [named] if named else [task.name for task in study.manifest.tasks]:
            targets.setdefault(name, []).append(value)
    return targets
