"""When warm-up and each turn end, given what is known of the run's length."""

from dataclasses import dataclass
from typing import Self

from roulette_core.settings import RouletteSettings

PAPER_TURNS = 100


@dataclass(frozen=True)
class Timetable:
    """A turn is an epoch or, if the run is `proportional`, a hundredth of it.

    >>> short = Timetable.of(RouletteSettings(), total_steps=3000, steps_per_epoch=1000)
    >>> short.proportional, short.earliest_warmup_end
    (True, 510)
    >>> long = Timetable.of(RouletteSettings(), total_steps=3000, steps_per_epoch=100)
    >>> long.proportional, long.earliest_warmup_end
    (False, 1700)
    """

    total_steps: int | None
    steps_per_epoch: int | None  # None: end_epoch() marks the epochs
    proportional: bool
    earliest_warmup_end: int  # in steps, where an epoch of unknown length takes at least one
    warmup_deadline: int | None  # the steps after which warm-up ends, whatever the epochs say

    @classmethod
    def of(
        cls, settings: RouletteSettings, *, total_steps: int | None, steps_per_epoch: int | None
    ) -> Self:
        """Raises a ValueError if the run might never leave its warm-up."""
        total = _count("total_steps", total_steps)
        per_epoch = _count("steps_per_epoch", steps_per_epoch)
        earliest = settings.earliest_warmup_end() * (per_epoch or 1)
        if settings.warmup_is_stated():
            if total is not None and earliest >= total:
                length = f" of {per_epoch} steps" if per_epoch else ""
                raise ValueError(
                    f"warm-up takes {settings.warmup_epochs} epochs{length} and the run has "
                    f"{total} steps, so no member would be drawn. Shorten the warm-up "
                    "(warmup_epochs), leave it to the default, or train for longer."
                )
            return cls(total, per_epoch, False, earliest, None)
        if total is None:
            raise ValueError(
                "Roulette needs the run's length, or a short run would never leave its warm-up. "
                "Write Roulette(model.parameters(), total_steps=epochs * len(loader), "
                "steps_per_epoch=len(loader)), or state warmup_epochs."
            )
        paper_warmup = RouletteSettings.model_fields["warmup_epochs"].default
        proportional = per_epoch is None or total <= paper_warmup * per_epoch
        if settings.warmup == "plateau":
            unit = 1 if proportional else per_epoch or 1
            half = total // (2 * unit) * unit
            return cls(total, per_epoch, proportional, min(earliest, half), half)
        if proportional:
            steps = total * paper_warmup // PAPER_TURNS
            return cls(total, per_epoch, True, steps, steps)
        return cls(total, per_epoch, False, earliest, None)

    def ends_a_share(self, steps: int) -> bool:
        """Whether a hundredth of a proportional run ends after that many steps."""
        if not (self.proportional and self.total_steps):
            return False
        share = -(-steps * PAPER_TURNS // self.total_steps)  # the first to end here or later
        return share * self.total_steps // PAPER_TURNS == steps


def _count(name: str, value: float | None) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not (value >= 1 and value % 1 == 0):
        raise ValueError(f"{name} must be a whole number of at least 1, not {value}")
    return int(value)
