"""Runs made elsewhere as one long table, and how they are to be judged."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd

from analysis.errors import StudyError
from analysis.importing.names import Direction, Meaning
from analysis.store import TrialKey

MOST_ROWS = 2_000_000
MOST_RUNS = 10_000
MOST_NAMES = 200
"""Of tasks, and of modes."""
CLOCKS = ("epoch", "step")


@dataclass(frozen=True)
class Rules:
    metric: str
    direction: Direction
    baseline: str
    margin: float = 0.005
    relative_margin: bool = True
    validation: str | None = None
    validation_direction: Direction | None = None
    short_runs: Literal["stopped", "failed"] | None = None
    """What a run is that ends before others of its task and mode. Unless told, it is refused."""
    unpaired: bool = False
    zero_based: bool = False
    """Whether epoch or step 0 is the first one trained, and not the untrained model."""

    def __post_init__(self) -> None:
        if self.validation is None:
            return
        if self.validation == self.metric or Meaning.of(self.validation).split == "test":
            raise StudyError(
                f"--validation {self.validation}: choosing by the score that is reported would "
                "flatter curves that swing. Name a column of validation scores, or leave the "
                "option out to score each run's last evaluation."
            )
        if self.validation_better is None:
            raise StudyError(
                f"--validation {self.validation}: its name does not say whether more is better. "
                "Add --validation-direction max or min."
            )

    @property
    def validation_better(self) -> Direction | None:
        meaning = Meaning.of(self.validation or "")
        alike = meaning.measures_the_same_as(Meaning.of(self.metric))
        return self.validation_direction or meaning.direction or (self.direction if alike else None)

    def other_metrics(self, columns: Iterable[str]) -> dict[str, Direction]:
        """The columns that are on the metric's split, and whose names give their direction."""
        split = Meaning.of(self.metric).split
        meanings = {name: Meaning.of(name) for name in columns}
        return {
            name: meaning.direction
            for name, meaning in meanings.items()
            if meaning.direction and meaning.split == split
            if name not in (self.metric, self.validation)
        }

    def curves(self, columns: Iterable[str]) -> dict[str, str]:
        """For each curve that the store keeps, the column that holds it, if one does."""
        metric, curves = Meaning.of(self.metric), {}
        for name in columns:
            meaning = Meaning.of(name)
            chooses = name == self.validation
            if not (split := "val" if chooses else meaning.split) or split == "test":
                continue
            if meaning.words == {"loss"}:
                curves[f"{split}_loss"] = name
            if chooses:
                if self.validation_better == self.direction and meaning.measures_the_same_as(
                    metric
                ):
                    curves["val_score"] = name
            elif meaning.words == metric.words:
                curves.setdefault(f"{split}_score", name)
        return curves

    def needed(self, columns: Iterable[str]) -> list[str]:
        """Those of `columns` that are imported, the metric and the validation column first."""
        names = list(columns)
        named = filter(None, (self.metric, self.validation))
        return [*dict.fromkeys([*named, *self.other_metrics(names), *self.curves(names).values()])]


@dataclass(frozen=True)
class RunTable:
    """Both frames have a row for each of the source's, in its order."""

    source: str
    keys: pd.DataFrame
    """task, mode and seed, and those of CLOCKS that the source has."""
    numbers: pd.DataFrame
    """NaN is an empty cell, and infinity any number that is not finite."""
    where: Callable[[int], str]
    """What a message calls a row."""
    unfinished: Mapping[TrialKey, str] = field(default_factory=dict)
    """The runs that the source itself says did not finish, with its reason."""
    notes: tuple[str, ...] = ()
    """What a reader of the report should know about how the source was read."""
