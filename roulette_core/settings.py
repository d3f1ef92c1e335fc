"""The settings of the roulette and of resampling. The defaults are the papers'."""

from collections.abc import Iterable
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from roulette_core.optimizers.members import MEMBERS, Member
from roulette_core.scores import Direction

_CHECKED = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
# What each preset changes. Every mixture that was tried did worse than Muon (docs/fast.md).
_PRESETS: dict[str, dict[str, Any]] = {"paper": {}, "fast": {"warmup_epochs": 1, "pool": ["muon"]}}


def _members(*names: str) -> tuple[Member, ...]:
    return tuple(MEMBERS[name] for name in names)


def _refuse_repeats(field: str, members: Iterable[Member]) -> None:
    names = [member.name for member in members]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"{field} lists {name!r} twice. Give each member its own name.")


def checked_window(window: float) -> float:
    """The share of the steps that a weight average spans."""
    # From 0.9 on it is surely an exponential average's decay, which means nearly the opposite.
    if not (0 < window < 0.9 or window == 1):
        raise ValueError(
            "an average's window is a share of the steps so far, such as 0.1, and not a decay. "
            f"Give a number above 0 and under 0.9, or 1 for all steps, not {window}"
        )
    return window


class RouletteSettings(BaseModel):
    """Everything that decides which member trains when. docs/optimizer.md explains each."""

    model_config = _CHECKED

    preset: Literal["paper", "fast"] = "paper"
    direction: Direction = "max"
    pool: tuple[Member, ...] = Field(
        default=_members("nadam", "adam", "adamw", "ranger", "adan", "lion"), min_length=1
    )
    backups: tuple[Member, ...] = _members("radam", "amsgrad", "adabelief")
    blocked: tuple[str, ...] = ()

    warmup: Literal["fixed", "plateau"] = "fixed"
    warmup_optimizer: Member = MEMBERS["sgd"]
    warmup_epochs: int = Field(default=17, ge=0)
    drop_after_warmup: bool = True
    plateau_min_epochs: int = Field(default=10, ge=1)
    plateau_window: int = Field(default=10, ge=2)
    plateau_slope: float = Field(default=0.001, gt=0)
    plateau_score: float | None = None  # 0.5 where higher is better, else no condition

    switch_every_steps: int | None = Field(default=None, ge=1)  # None: as the Timetable says
    switch_probability: float = Field(default=1.0, ge=0, le=1)
    avoid_repeat: bool = True

    reward_own_weight: float = Field(default=0.7, ge=0, le=1)
    failure_threshold: float = Field(default=-0.15, ge=-1, le=1)
    failure_limit: int = Field(default=3, ge=1)
    catastrophic_drop: float = Field(default=0.3, gt=0)
    catastrophic_limit: int = Field(default=2, ge=1)
    grace_epochs: int = Field(default=5, ge=0)
    eviction_limit: int = Field(default=2, ge=1)
    replace_failing: bool = True
    preferred_swaps: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    momentum_transfer: float = Field(default=0.5, ge=0, le=1)

    rate_scaling: Literal["replacements", "switches", "never"] = "replacements"
    high_to_low: float = Field(default=0.01, gt=0)
    low_to_high: float = Field(default=10.0, gt=0)
    lion_max_lr: float = Field(default=3e-4, gt=0)
    adahessian_lr: float = Field(default=0.15, gt=0)

    def warmup_is_stated(self) -> bool:
        """Whether a fixed warm-up was given in epochs, outright or by the fast preset."""
        return self.warmup == "fixed" and "warmup_epochs" in self.model_fields_set

    def earliest_warmup_end(self) -> int:
        """The fewest epochs that warm-up takes in a long run. `Timetable` fits it to any run."""
        if self.warmup == "plateau":
            return max(self.plateau_min_epochs, self.plateau_window)
        return self.warmup_epochs

    def members(self) -> dict[str, Member]:
        """Every member that can train, by name. The pool's settings win over a default's."""
        warmup = [self.warmup_optimizer] if self.earliest_warmup_end() else []
        return {member.name: member for member in (*self.backups, *warmup, *self.pool)}

    def active(self) -> list[str]:
        """The members in play when warm-up ends."""
        names = [member.name for member in self.pool]
        if self.earliest_warmup_end() and not self.drop_after_warmup:
            names.append(self.warmup_optimizer.name)
        return list(dict.fromkeys(names))

    def never_drawn(self) -> set[str]:
        """The blocked set of Eq. 1."""
        dropped = self.earliest_warmup_end() and self.drop_after_warmup
        return {*self.blocked, *([self.warmup_optimizer.name] if dropped else [])}

    @model_validator(mode="before")
    @classmethod
    def _start_from_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return _PRESETS.get(str(given.get("preset")), {}) | given

    @model_validator(mode="after")
    def _check_members(self) -> Self:
        _refuse_repeats("pool", self.pool)
        _refuse_repeats("backups", self.backups)
        members = self.members()
        for member in (*self.backups, self.warmup_optimizer):
            if members.get(member.name, member) != member and member != MEMBERS.get(member.name):
                raise ValueError(
                    f"two different members are named {member.name!r}. Rename one of them."
                )
        preferred = [name for names in self.preferred_swaps.values() for name in names]
        for field, names in (
            ("blocked", self.blocked),
            ("preferred_swaps", [*self.preferred_swaps, *preferred]),
        ):
            if unknown := [name for name in names if name not in members]:
                raise ValueError(
                    f"{field} names {unknown[0]!r}, which is not a member. "
                    f"The members are {', '.join(members)}."
                )
        if members.keys() <= self.never_drawn():
            raise ValueError(
                "every member is blocked or dropped after warm-up, so none could be drawn. "
                "Add one to pool, or set drop_after_warmup to false."
            )
        return self


class ResamplingSettings(BaseModel):
    """Repeated Optimizer Resampling. docs/resampling.md explains each setting."""

    model_config = _CHECKED

    candidates: tuple[Member, ...] = Field(
        default=_members(*(name for name in MEMBERS if name.startswith("ror-"))), min_length=1
    )
    scout_epochs: int = Field(default=1, ge=1)  # the paper's s
    round_epochs: int = Field(default=3, ge=1)  # the paper's b
    keep_state: bool = True  # state-preserving; False is cold-start
    min_delta: float = Field(default=0.0, ge=0)
    max_epochs: int | None = Field(default=None, ge=1)  # in the final run
    direction: Direction = "max"

    @model_validator(mode="after")
    def _check(self) -> Self:
        _refuse_repeats("candidates", self.candidates)
        if self.scout_epochs > self.round_epochs:
            raise ValueError(
                f"scout_epochs ({self.scout_epochs}) is more than round_epochs "
                f"({self.round_epochs}), which includes them. Lower one or raise the other."
            )
        return self
