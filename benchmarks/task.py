"""A task: a data set, a model, a recipe, a budget, and how its results are judged."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import torch
from pydantic import AfterValidator, Field, StrictBool, field_validator, model_validator

from benchmarks.errors import unknown
from benchmarks.paths import Paths
from benchmarks.plugins import is_plugin, plugin_identity
from benchmarks.runtime import Precision
from benchmarks.settings import Count, Name, Positive, Settings, refusal
from benchmarks.workloads.images.augment import Augmentation
from benchmarks.workloads.images.data import BUILT_IN_IMAGES, ImageSource
from benchmarks.workloads.models import ModelSpec
from benchmarks.workloads.supervised.data import Feed, Holdout
from benchmarks.workloads.supervised.objectives import DEFAULTS
from benchmarks.workloads.tables import BUILT_IN_TABLES, TableSource

MOST_EPOCHS = 100_000
_JUDGING_ONLY = {"name", "targets", "margin", "gate_target"}
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt")


def _plugin(reference: str) -> str:
    if not is_plugin(reference):
        raise ValueError("name it as file.py:function or package.module:function")
    return reference


Plugin = Annotated[str, AfterValidator(_plugin)]
Number = Annotated[float, Field(strict=True)]


class EarlyStopping(Settings):
    patience: Count = 5
    min_delta: float = Field(0, ge=0, strict=True)
    """An epoch, or a round of resampling, counts as better only by more than this."""


class Margin(Settings):
    """The largest difference that does not matter."""

    size: Positive
    relative: StrictBool = False


class Task(Settings):
    """The defaults are the OptiRoulette paper's protocol."""

    name: Name
    dataset: ImageSource | TableSource
    model: ModelSpec
    epochs: Annotated[Count, Field(le=MOST_EPOCHS)]
    batch_size: Count = 128
    clip_norm: Positive | None = 2.0
    validation: Holdout = Holdout()
    reshuffle: StrictBool = True
    augment: Augmentation = Augmentation()
    early_stopping: EarlyStopping | None = None
    precision: Literal["auto", Precision] = "auto"
    channels_last: StrictBool | None = None
    """The layout of the inputs. By default off for a plug-in model, whose view() it would break."""
    compile: StrictBool = False
    """Train through torch.compile, with CUDA graphs on a GPU."""
    loss: Plugin | None = None
    score: Plugin | None = None
    direction: Literal["max", "min"] | None = None
    """Whether a higher or a lower `score` is better."""
    margin: Margin | None = None
    targets: tuple[Number, ...] = Field((), max_length=100)
    gate_target: Number | None = None

    @field_validator("dataset", mode="before")
    @classmethod
    def _images_or_table(cls, block: Any) -> Any:
        """Choose here, so that an error speaks of one kind of source and not of both."""
        if isinstance(block, str):
            block = {"name": block}
        if not isinstance(block, Mapping):
            if isinstance(block, ImageSource | TableSource):
                return block
            raise refusal("give a built-in name, or a block such as {path: data/pets}")
        name, built_in = block.get("name"), [*BUILT_IN_IMAGES, *BUILT_IN_TABLES]
        if name is not None and name not in built_in:
            raise refusal(unknown("data set", name, built_in))
        is_table = name in list(BUILT_IN_TABLES) or "target" in block or "kind" in block
        is_table |= str(block.get("path")).lower().endswith(_TABLE_SUFFIXES)
        return (TableSource if is_table else ImageSource).model_validate(block)

    @field_validator("validation", mode="before")
    @classmethod
    def _size_alone(cls, block: Any) -> Any:
        return {"size": block} if isinstance(block, int | float) else block

    @field_validator("margin", mode="before")
    @classmethod
    def _number_or_percentage(cls, margin: Any) -> Any:
        if not isinstance(margin, str):
            return {"size": margin} if isinstance(margin, int | float) else margin
        if percentage := re.fullmatch(r"(\d*\.?\d+) *%", margin):
            return {"size": float(percentage[1]) / 100, "relative": True}
        raise refusal("give a number, or a percentage of the baseline's score such as 0.2%")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.score and (self.direction is None or self.margin is None):
            raise refusal(
                "a task with its own score needs `direction` (max or min) and `margin`", "score"
            )
        if self.metric == "loss":
            raise refusal("`loss` is a stored metric already. Rename the function", "score")
        usual = DEFAULTS[self.dataset.kind]
        if not self.score and self.direction not in (None, usual.direction):
            raise refusal(f"the direction of {usual.metric} is {usual.direction}", "direction")
        if isinstance(self.dataset, TableSource) and self.augment != Augmentation():
            raise refusal("a table cannot be augmented", "augment")
        targets = [*self.targets, self.gate_target or 0]
        if (
            not self.score
            and self.metric == "accuracy"
            and not all(0 <= target <= 1 for target in targets)
        ):
            raise refusal("accuracy runs from 0 to 1: write 0.95 for 95%", "targets")
        return self

    @property
    def metric(self) -> str:
        """The primary metric's name."""
        return self.score.rpartition(":")[2] if self.score else DEFAULTS[self.dataset.kind].metric

    @property
    def better(self) -> Literal["max", "min"]:
        return self.direction or DEFAULTS[self.dataset.kind].direction

    @property
    def evaluations(self) -> int:
        """How often a whole run is validated."""
        return self.epochs

    @property
    def step_budget(self) -> tuple[int, int] | tuple[None, None]:
        """`steps` and the steps between evaluations, for a task that is counted in steps."""
        return None, None

    @property
    def min_delta(self) -> float:
        return self.early_stopping.min_delta if self.early_stopping else 0

    @property
    def suits_half_precision(self) -> bool:
        """A table's scores differ in the fourth digit, which 16 bits cannot hold."""
        return isinstance(self.dataset, ImageSource) and self.dataset.name != "digits"

    def resolved_margin(self) -> Margin:
        usual = DEFAULTS[self.dataset.kind]
        return self.margin or Margin(size=usual.margin, relative=usual.relative)

    def needed(self, paths: Paths) -> str | None:
        """What `prepare` still has to download or decode. Writes and fetches nothing."""
        return self.dataset.needed(paths)

    def prepare(self, paths: Paths) -> str:
        """Fetch and cache the data, once on each node. Gives its fingerprint."""
        return self.dataset.prepare(paths)

    def open_feed(self, paths: Paths, seed: int, device: torch.device) -> Feed:
        if isinstance(self.dataset, TableSource):
            return self.dataset.open(paths, validation=self.validation, seed=seed, device=device)
        return self.dataset.open(
            paths, validation=self.validation, seed=seed, augmentation=self.augment, device=device
        )

    def plugins(self) -> list[str]:
        loader = self.dataset.loader if isinstance(self.dataset, ImageSource) else None
        named = (self.model.name, self.loss, self.score, loader)
        return [name for name in named if name and is_plugin(name)]

    def identity(self, paths: Paths) -> dict[str, Any]:
        """All that can change a trial's numbers, and nothing else."""
        settings = self.model_dump(mode="json", exclude=_JUDGING_ONLY | {"dataset"})
        settings |= {"dataset": self.dataset.identity(), "direction": self.better}
        for block, key in ((settings, "loss"), (settings, "score"), (settings["model"], "name")):
            if block[key] and is_plugin(block[key]):
                block[key] = plugin_identity(block[key], paths)
        return settings
