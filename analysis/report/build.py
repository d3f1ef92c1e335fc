"""The report's record, and how it is put together."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from analysis.errors import StudyError, suggestion
from analysis.output.records import to_json
from analysis.output.words import listing
from analysis.provenance import Origin, origins
from analysis.report.budgets import BudgetSpeedup, budget_speedups
from analysis.report.catch_ups import catch_ups
from analysis.report.caveats import caveats
from analysis.report.comparisons import Comparison, compare_all
from analysis.report.failures import FailureCause, failure_causes
from analysis.report.grids import GridScore, grid_scores
from analysis.report.leaders import Leader, leaders
from analysis.report.recipes import ModeSettings, mode_settings
from analysis.report.resampling import Tradeoff, against_hindsight, against_longest_scouts
from analysis.report.series import TaskSeries, task_series
from analysis.report.standings import Profile, Rank, mean_ranks, profiles
from analysis.report.summaries import Cost, Reward, Score, costs, rewards, scores
from analysis.report.targets import Speedup, TimeToTarget, speedups, times_to_target
from analysis.report.tuning import SearchOutcome, SearchPoint, TaskAndMode, searches
from analysis.report.verdicts import Verdict, judge
from analysis.results import Layout, TaskResults, split_by_task, task_results
from analysis.store import Manifest
from analysis.study import SCORED, Study

MOST_TARGETS = 50


@dataclass(frozen=True)
class Report:
    """Everything that the terminal, the page and the files show. None is a number not known."""

    study: str
    baseline: str
    provisional: bool
    leaders: tuple[Leader, ...]
    verdicts: tuple[Verdict, ...]
    caveats: tuple[str, ...]
    comparisons: tuple[Comparison, ...]
    scores: tuple[Score, ...]
    time_to_target: tuple[TimeToTarget, ...]
    speedups: tuple[Speedup, ...]
    budget_speedups: tuple[BudgetSpeedup, ...]
    catch_ups: tuple[Speedup, ...]
    grid_scores: tuple[GridScore, ...]
    costs: tuple[Cost, ...]
    rewards: tuple[Reward, ...]
    ranks: tuple[Rank, ...]
    profiles: tuple[Profile, ...]
    hindsight: tuple[Tradeoff, ...]
    scouts: tuple[Tradeoff, ...]
    tuning: tuple[SearchOutcome, ...]
    search_points: tuple[SearchPoint, ...]
    settings: tuple[ModeSettings, ...]
    failures: tuple[FailureCause, ...]
    provenance: tuple[Origin, ...]
    manifest: Manifest = field(repr=False)
    """The study's, with the baseline and targets that this report uses."""
    series: Mapping[str, TaskSeries] = field(repr=False, compare=False)

    def to_json(self) -> str:
        """Strict JSON of every field but `manifest` and `series`."""
        hidden = ("manifest", "series")
        return to_json({name: value for name, value in vars(self).items() if name not in hidden})


def build_report(
    study: Study, baseline: str | None = None, targets: Mapping[str, Sequence[float]] | None = None
) -> Report:
    """The report on `study` as it stands.

    `baseline` names the mode to compare with, and `targets` gives tasks their targets, in place
    of the suite's. Raises StudyError for a name that the study lacks or a target that is no number.
    """
    manifest = _as_asked(study.manifest, baseline, targets or {})
    baseline = manifest.baseline
    searched = list(searches(study))
    tuning, failures = tuple(outcome for outcome, _ in searched), failure_causes(study)
    failed_searches = {(row.task, row.mode) for row in tuning if row.status == "failed"}
    scored = split_by_task(study.trials[study.trials["status"].isin(SCORED)], manifest)
    stored = [
        Layout(manifest, rows, task=task.name)
        for rows, task in zip(scored, manifest.tasks, strict=True)
    ]
    tasks = [
        _on_own_machines(_after_searches(replace(results, task=task), failed_searches), rows)
        for results, task, rows in zip(task_results(study), manifest.tasks, stored, strict=True)
    ]
    verdicts = judge(tasks, baseline, failed_searches)
    roulettes = {mode.name for mode in manifest.modes if mode.kind == "roulette"}
    waiting = sum(int(results.count("missing").sum()) for results in tasks)
    return Report(
        study=study.name,
        baseline=baseline,
        provisional=bool(waiting),
        leaders=leaders(tasks, verdicts),
        verdicts=verdicts,
        caveats=caveats(study, manifest, tuning, failures, waiting),
        comparisons=compare_all(tasks, baseline),
        scores=tuple(row for results in tasks for row in scores(results)),
        time_to_target=tuple(row for results in tasks for row in times_to_target(results)),
        speedups=tuple(row for results in tasks for row in speedups(results, baseline)),
        budget_speedups=budget_speedups(tasks, baseline),
        catch_ups=tuple(row for results in tasks for row in catch_ups(results, baseline)),
        grid_scores=tuple(grid_scores(tasks, manifest.modes)),
        costs=tuple(
            row
            for results, rows in zip(tasks, stored, strict=True)
            for row in costs(results, baseline, rows, failed_searches)
        ),
        rewards=tuple(rewards(study.read("events", ["kind", "member", "value"], roulettes))),
        ranks=mean_ranks(tasks),
        profiles=profiles(tasks),
        hindsight=against_hindsight(tasks, manifest.modes),
        scouts=against_longest_scouts(tasks, manifest.modes),
        tuning=tuning,
        search_points=tuple(point for _, points in searched for point in points),
        settings=tuple(mode_settings(study, tuning)),
        failures=failures,
        provenance=origins(study.trials),
        manifest=manifest,
        series={
            results.task.name: task_series(manifest, results, roc)
            for results, roc in zip(tasks, split_by_task(study.roc, manifest), strict=True)
        },
    )


def _after_searches(results: TaskResults, failed: Collection[TaskAndMode]) -> TaskResults:
    """The trials of a mode whose search failed will never start, so they have failed with it."""
    lost = np.array([[(results.task.name, mode) in failed] for mode in results.modes])
    blocked = lost & (results.status == "missing")
    return replace(results, status=np.where(blocked, "failed", results.status))


def _on_own_machines(results: TaskResults, stored: Layout) -> TaskResults:
    """Seconds on a shared GPU depend on what ran beside, so that machine is like no other."""
    share = stored.numbers("gpu_share")
    own = np.arange(share.size).reshape(share.shape).astype(str)
    return replace(results, machines=np.where((share > 0) & (share < 1), own, results.machines))


def _as_asked(
    manifest: Manifest, baseline: str | None, targets: Mapping[str, Sequence[float]]
) -> Manifest:
    baseline = manifest.baseline if baseline is None else baseline
    _require(manifest, "mode", baseline, [mode.name for mode in manifest.modes])
    for name in targets:
        _require(manifest, "task", name, [task.name for task in manifest.tasks])
    tasks = tuple(
        task.model_copy(update={"targets": _targets(task.name, targets[task.name])})
        if task.name in targets
        else task
        for task in manifest.tasks
    )
    return manifest.model_copy(update={"baseline": baseline, "tasks": tasks})


def _require(manifest: Manifest, noun: str, name: str, names: list[str]) -> None:
    if name not in names:
        hint = suggestion(name, names, f"It has {listing(names, most=20)}.")
        raise StudyError(f"the study {manifest.name!r} has no {noun} {name!r}. {hint}")


def _targets(task: str, values: Sequence[float]) -> tuple[float, ...]:
    try:
        if len(values) <= MOST_TARGETS and all(map(math.isfinite, values)):
            return tuple(dict.fromkeys(map(float, values)))
    except TypeError:
        pass
    raise StudyError(
        f"the targets of {task!r} must be a list of at most {MOST_TARGETS} finite numbers, "
        f"not {values!r:.200}"
    )
