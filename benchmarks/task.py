"""A task: a workload with a recipe and a budget, and how its results are judged."""

import re
from typing import Annotated, Any, Self

import torch
from pydantic import AfterValidator, Field, JsonValue, StrictBool, field_validator, model_validator

from benchmarks.errors import unknown
from benchmarks.paths import Paths
from benchmarks.plugins import is_plugin, plugin_identity
from benchmarks.recipe import Recipe
from benchmarks.settings import Positive, Settings, refusal
from benchmarks.workloads.factory import Defaults, WorkloadFactory
from benchmarks.workloads.images.augment import Augmentation
from benchmarks.workloads.kinds import FACTORIES, Source, parse_source
from benchmarks.workloads.models import ModelSpec
from benchmarks.workloads.own import OwnFactory
from benchmarks.workloads.supervised.data import Holdout
from benchmarks.workloads.workload import Workload
from roulette_core import Direction

_NO_PART_OF_IDENTITY = {"name", "targets", "margin", "gate_target", "mixed_precision"}
_LEFT_OUT_WHEN_UNUSED = ("steps", "eval_every", "accumulate", "groups", "workload", "args")
"""So that a task has the identity that it had in a store of format 1."""
_OF_THE_WORKLOAD = (
    *("workload", "args", "dataset", "model", "validation", "augment", "channels_last"),
    *("loss", "score"),
)


def _plugin(reference: str) -> str:
    if not is_plugin(reference):
        raise ValueError("name it as file.py:function or package.module:function")
    return reference


Plugin = Annotated[str, AfterValidator(_plugin)]
Number = Annotated[float, Field(strict=True)]


class Margin(Settings):
    """The largest difference that does not matter."""

    size: Positive
    relative: StrictBool = False


class Task(Recipe):
    """Its workload is the user's own, or is put together from `dataset` and `model`."""

    workload: Plugin | None = None
    args: dict[str, JsonValue] = Field(default_factory=dict)
    dataset: Source | None = None
    model: ModelSpec | None = None
    validation: Holdout = Holdout()
    augment: Augmentation = Augmentation()
    channels_last: StrictBool | None = None
    """The layout of the inputs. By default off for a plug-in model, whose view() it would break."""
    mixed_precision: StrictBool | None = None
    """Whether `precision: auto` may choose 16 bits. By default that follows from the data."""
    loss: Plugin | None = None
    score: Plugin | None = None
    margin: Margin | None = None
    targets: tuple[Number, ...] = Field((), max_length=100)
    gate_target: Number | None = None

    @field_validator("dataset", mode="before")
    @classmethod
    def _of_one_kind(cls, block: Any) -> Any:
        return None if block is None else parse_source(block)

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
    def _keys_fit_the_workload(self) -> Self:
        for key in ("dataset", "model"):
            if self.workload is None and getattr(self, key) is None:
                raise refusal(f"`{key}` is missing. Give `dataset` and `model`, or a `workload`")
        for key in _OF_THE_WORKLOAD:
            if key not in self.factory.keys and not self._is_default(key):
                raise refusal(f"a task on {self.factory.noun} takes no `{key}`", key)
        return self

    @model_validator(mode="after")
    def _is_judged_by_one_metric(self) -> Self:
        if "metric" not in self.model_fields_set:
            vars(self)["metric"] = self._usual_metric
        known = self.factory.directions
        if self.score:
            if self.direction is None or self.margin is None:
                raise refusal(
                    "a task with its own score needs `direction` (max or min) and `margin`", "score"
                )
            if self.metric != self._usual_metric:
                raise refusal("`score` is the task's metric already. Give one of them", "metric")
            if self.metric == "loss":
                raise refusal("`loss` is a stored metric already. Rename the function", "score")
            return self
        if self.metric not in known and not self.workload:
            raise refusal(unknown("metric", self.metric, known), "metric")
        if self.direction not in (None, usual := known.get(self.metric, self.direction)):
            raise refusal(f"the direction of {self.metric} is {usual}", "direction")
        is_share = self.metric == "accuracy" and not self.workload
        if is_share and not all(0 <= one <= 1 for one in [*self.targets, self.gate_target or 0]):
            raise refusal("accuracy runs from 0 to 1: write 0.95 for 95%", "targets")
        return self

    @property
    def factory(self) -> WorkloadFactory:
        return (OwnFactory if self.workload else FACTORIES[type(self.dataset)])(self)

    @property
    def better(self) -> Direction:
        """A user's workload may declare it, and preflight then fills `direction` in."""
        return self.direction or self.factory.directions.get(self.metric, "min")

    @property
    def suits_half_precision(self) -> bool:
        if self.mixed_precision is None:
            return self.factory.suits_half_precision
        return self.mixed_precision

    @property
    def wants_channels_last(self) -> bool:
        if self.channels_last is None:
            return self.model is not None and not is_plugin(self.model.name)
        return self.channels_last

    def resolved_margin(self) -> Margin:
        usual = self.factory.defaults if self.metric == self._usual_metric else Defaults()
        return self.margin or Margin(size=usual.margin, relative=usual.relative)

    def needed(self, paths: Paths) -> str | None:
        """What `prepare` still has to download or decode. Writes and fetches nothing."""
        return self.factory.needed(paths)

    def prepare(self, paths: Paths) -> str:
        """Fetch and cache the data, once on each node. Gives its fingerprint."""
        return self.factory.prepare(paths)

    def open(self, paths: Paths, seed: int, device: torch.device) -> Workload:
        return self.factory.open(paths, seed, device)

    def plugins(self) -> list[str]:
        named = (self.workload, self.model and self.model.name, self.loss, self.score)
        return [name for name in (*named, *self.factory.plugins()) if name and is_plugin(name)]

    def identity(self, paths: Paths) -> dict[str, Any]:
        """Its share of a trial's identity: all that can change the numbers, and nothing else."""
        unused = {key for key in _LEFT_OUT_WHEN_UNUSED if self._is_default(key)}
        unused |= {"metric"} if self.metric == self._usual_metric else set()
        unused |= set(_OF_THE_WORKLOAD) - self.factory.keys if self.workload else set()
        settings = self.model_dump(mode="json", exclude=_NO_PART_OF_IDENTITY | unused | {"dataset"})
        settings["direction"] = self.better
        if self.steps:
            settings["eval_every"] = self.step_budget[1]
        if self.dataset:
            settings["dataset"] = self.dataset.identity()
        named = [(settings, key) for key in ("workload", "loss", "score")]
        for block, key in [*named, (settings.get("model", {}), "name")]:
            if block.get(key) and is_plugin(block[key]):
                block[key] = plugin_identity(block[key], paths)
        return settings

    @property
    def _usual_metric(self) -> str:
        return self.score.rpartition(":")[2] if self.score else self.factory.defaults.metric

    def _is_default(self, key: str) -> bool:
        return getattr(self, key) == Task.model_fields[key].get_default(call_default_factory=True)
