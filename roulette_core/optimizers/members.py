"""An optimizer with its settings, and the ones that the two papers use."""

from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches
from types import MappingProxyType
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from roulette_core.optimizers.catalogue import optimizer_names

_built_in: dict[str, Member] = {}
MEMBERS: Mapping[str, Member] = MappingProxyType(_built_in)


class Member(BaseModel):
    """A known name, class or factory, with the arguments it is called with.

    Where settings take a member they also take a class, a factory, or a string: the entry of
    `MEMBERS`, else that library optimizer with its defaults. A mapping without `optimizer`
    starts from what its `name` means as a string.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = Field(min_length=1)
    optimizer: str | Callable[..., Any]
    args: dict[str, Any] = Field(default_factory=dict)

    @property
    def kind(self) -> str:
        """The lower-case name of its optimizer, by which scaling and state transfer know it."""
        return self.optimizer if isinstance(self.optimizer, str) else _name_of(self.optimizer)

    @model_validator(mode="before")
    @classmethod
    def _expand_short_forms(cls, value: Any) -> Any:
        if callable(value):
            return {"name": _name_of(value), "optimizer": value}
        if isinstance(value, str):
            value = {"name": value.lower()}
        if not isinstance(value, dict) or "optimizer" in value:
            return value
        name, args = value.get("name"), value.get("args", {})
        if not isinstance(name, str) or not isinstance(args, dict):
            return value
        if base := MEMBERS.get(_known(name, [*MEMBERS, *optimizer_names()])):
            return {**value, "optimizer": base.optimizer, "args": base.args | args}
        return {**value, "optimizer": name}

    @field_validator("optimizer")
    @classmethod
    def _check_name(cls, optimizer: Any) -> Any:
        return _known(optimizer, optimizer_names()) if isinstance(optimizer, str) else optimizer


def _name_of(factory: Callable[..., Any]) -> str:
    factory = getattr(factory, "func", factory)  # functools.partial
    return getattr(factory, "__name__", type(factory).__name__).lower()


def _known(name: str, names: Collection[str]) -> str:
    if name.lower() in names:
        return name.lower()
    if ":" in name:
        raise ValueError(f"{name!r} is an import path, which only a suite reads. Pass the class.")
    nearest = get_close_matches(name.lower(), names, n=1)
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"Known: {', '.join(sorted({*names}))}."
    raise ValueError(f"unknown optimizer {name!r}. {hint}")


def _define(name: str, optimizer: str, **args: Any) -> None:
    _built_in[name] = Member(name=name, optimizer=optimizer, args=args)


# OptiRoulette's preset.
_define("sgd", "sgd", lr=0.1, weight_decay=5e-4, momentum=0.9, nesterov=True)
_define("nadam", "nadam", lr=1e-3, weight_decay=1e-4)
_define("adam", "adam", lr=1e-3, weight_decay=1e-4)
_define("adamw", "adamw", lr=1e-3, weight_decay=0.06)
_define("ranger", "ranger", lr=7e-4, betas=(0.95, 0.999), alpha=0.5, k=5, eps=1e-5)
_define("adan", "adan", lr=1.2e-4, betas=(0.98, 0.92, 0.99))
_define("lion", "lion", lr=1e-5, betas=(0.9, 0.99))

# Its backups.
_define("radam", "radam", lr=1e-3)
_define("amsgrad", "amsgrad", lr=1e-3)
_define("adabelief", "adabelief", lr=1e-5)

# The fast preset's. Three Newton-Schulz steps train about as well as five, for less.
_define("muon", "muon", lr=1e-2, weight_decay=0.1, adjust_lr_fn="match_rms_adamw", ns_steps=3)

# Today's rivals on language models, with their libraries' defaults.
_define("soap", "soap", lr=3e-3)
_define("ademamix", "ademamix", lr=1e-3)
_define("prodigy", "prodigy", lr=1.0)
_define("schedule-free", "schedule-free")

# Resampling's candidates. What the study does not state is Keras 3.15's default.
_define("ror-adam", "keras-adam", lr=1e-3)
_define("ror-adamw", "keras-adam", lr=1e-3, weight_decay=1e-4)
_define("ror-lion", "lion", lr=3e-4, weight_decay=1e-4)
_define(
    "ror-muon",
    "muon",
    lr=1e-3,
    weight_decay=1e-4,
    adjust_lr_fn="match_rms_adamw",
    convolutions=False,
    adamw="keras-adam",
    adamw_weight_decay=0.004,
)
_define("ror-sgd", "sgd", lr=0.05, momentum=0.9, nesterov=True)
_define("ror-nadam", "nadam", lr=1e-3, eps=1e-7, momentum_decay=1.0)
_define("ror-rmsprop", "keras-rmsprop", lr=1e-3)
_define("ror-lamb", "lamb", lr=1e-3, eps=1e-7, weight_decay=1e-4, decoupled_weight_decay=True)
_define("ror-schedule-free", "schedule-free", lr=2.5e-3, weight_decay=1e-4)
