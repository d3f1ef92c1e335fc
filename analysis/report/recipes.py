"""The settings with which each mode trained on each task."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue

from analysis.output.words import setting
from analysis.report.tuning import SearchOutcome, is_learning_rate
from analysis.study import Study


@dataclass(frozen=True)
class ModeSettings:
    task: str
    mode: str
    values: dict[str, JsonValue]
    """What a search chose, a fixed optimizer's arguments, the schedule and the weight average."""
    searched: tuple[str, ...]
    """The names in `values` that a search chose."""


def mode_settings(study: Study, tuning: Sequence[SearchOutcome]) -> Iterator[ModeSettings]:
    """Read from the trials, since a mode's settings differ by task. Imported runs have none."""
    stored = study.trials.groupby(["task", "mode"])["settings"].first().dropna().to_dict()
    chosen = {(row.task, row.mode): row.chosen or {} for row in tuning}
    for task in study.manifest.tasks:
        for mode in study.manifest.modes:
            key = (task.name, mode.name)
            settings = json.loads(stored.get(key) or "{}").get("mode") or {}
            found = {name.removeprefix("args."): one for name, one in chosen.get(key, {}).items()}
            if values := _main(settings, mode.kind == "fixed") | found:
                ordered = dict(
                    sorted(values.items(), key=lambda item: not is_learning_rate(item[0]))
                )
                yield ModeSettings(*key, ordered, tuple(found))


def setting_name(key: str) -> str:
    return "learning rate" if is_learning_rate(key) else key


def in_words(values: dict[str, JsonValue]) -> str:
    return ", ".join(f"{setting_name(key)} {setting(value)}" for key, value in values.items())


def _main(settings: dict[str, Any], is_fixed: bool) -> dict[str, JsonValue]:
    """A mixture's arguments hold every member's, which is too much for a sentence."""
    args = settings.get("args") or {}
    values = {name: value for name, value in args.items() if is_fixed or name in ("lr", "preset")}
    values["schedule"] = (settings.get("schedule") or {}).get("name")
    values["average"] = settings.get("average")
    return {name: value for name, value in values.items() if value is not None}
