"""What each task and mode of a study will cost, from timing its steps on this machine."""

from collections.abc import Collection
from dataclasses import dataclass, field

from benchmarks.runtime import Runtime
from benchmarks.search import LR_KEYS
from benchmarks.training.pace import USUAL_SECONDS, Pace, measure_pace
from benchmarks.trial import Trial, canonical
from ray_jobs.study.plan import Pair, Plan

_SECONDS_IN_ALL = 30


@dataclass
class Forecast:
    paces: dict[Pair, Pace] = field(default_factory=dict)
    crashes: dict[Pair, str] = field(default_factory=dict)
    """Of the pairs that raised while they were timed."""


def forecast(plan: Plan, pairs: Collection[Pair], runtime: Runtime) -> Forecast:
    alike: dict[tuple[str, str], list[Pair]] = {}
    for pair in pairs:
        alike.setdefault((pair.task, _but_for_lr(_trial(plan, pair))), []).append(pair)
    seconds = min(USUAL_SECONDS, _SECONDS_IN_ALL / max(len(alike), 1))
    found, validations = Forecast(), dict[str, float]()
    for (task, _), group in alike.items():
        trial = _trial(plan, group[0])
        try:
            pace = measure_pace(trial, plan.paths, runtime, seconds, validations.get(task))
        except Exception as error:  # In the run too, it would fail only its own trials.
            cause = f"{type(error).__name__}: {error}".partition("\n")[0]
            found.crashes |= dict.fromkeys(group, cause)
        else:
            found.paces |= dict.fromkeys(group, pace)
            validations[task] = pace.validation_seconds
    return found


def _trial(plan: Plan, pair: Pair) -> Trial:
    return plan.trials(pair, {}, plan.seeds[:1])[0].trial


def _but_for_lr(trial: Trial) -> str:
    """Modes that differ only in their learning rates take as long."""
    args = {key: value for key, value in trial.mode.args.items() if key not in LR_KEYS}
    return canonical(trial.mode.model_dump(mode="json", exclude={"name"}) | {"args": args})
