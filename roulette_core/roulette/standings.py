"""What validation scores say: each member's reward, who has failed, and whether they are flat."""

import math
import sys
from dataclasses import dataclass, field
from statistics import linear_regression

from roulette_core.scores import gain
from roulette_core.settings import RouletteSettings


@dataclass
class Standings:
    """The scores so far, as plain data that a checkpoint can hold."""

    recent: list[float] = field(default_factory=list)  # finite ones, as many as a plateau needs
    best: float | None = None
    last: dict[str, float] = field(default_factory=dict)
    low_rewards: dict[str, int] = field(default_factory=dict)  # in a row
    drops: dict[str, int] = field(default_factory=dict)  # in a row

    def reward(self, settings: RouletteSettings, member: str, score: float) -> float | None:
        """Eq. 4, clipped. None for the first score, which has nothing to be set against."""
        if not math.isfinite(score):
            return -1.0
        if not self.recent:
            return None
        previous, weight = self.recent[-1], settings.reward_own_weight
        own = self._gain(settings, score, self.last.get(member, previous))
        reward = weight * own + (1 - weight) * self._gain(settings, score, previous)
        return min(1.0, max(-1.0, reward))

    def failure(
        self, settings: RouletteSettings, member: str, score: float, reward: float, *, grace: bool
    ) -> str | None:
        """Count this epoch against `member` or clear its count; say why it should go, if so."""
        low = reward < settings.failure_threshold and not grace
        dropped = not math.isfinite(score) or (
            self.best is not None
            and self._gain(settings, score, self.best) < -settings.catastrophic_drop
        )
        self.low_rewards[member] = self.low_rewards.get(member, 0) + 1 if low else 0
        self.drops[member] = self.drops.get(member, 0) + 1 if dropped else 0
        if self.drops[member] >= settings.catastrophic_limit:
            return "catastrophic drop"
        if self.low_rewards[member] >= settings.failure_limit:
            return "low rewards"
        return None

    def record(self, settings: RouletteSettings, member: str, score: float) -> None:
        if not math.isfinite(score):
            return
        self.recent = [*self.recent, score][-settings.plateau_window :]
        self.last[member] = score
        if self.best is None or gain(score, self.best, settings.direction) > 0:
            self.best = score

    def forget(self, member: str) -> None:
        for table in (self.last, self.low_rewards, self.drops):
            table.pop(member, None)

    def on_plateau(self, settings: RouletteSettings) -> bool:
        if len(self.recent) < settings.plateau_window:
            return False
        needed = settings.plateau_score
        if needed is None and settings.direction == "max":
            needed = 0.5
        if needed is not None and gain(self.recent[-1], needed, settings.direction) < 0:
            return False
        slope = linear_regression(range(len(self.recent)), self.recent).slope
        return abs(self._gain(settings, slope, 0.0)) < settings.plateau_slope

    def _gain(self, settings: RouletteSettings, score: float, reference: float) -> float:
        # The thresholds were made for accuracies from 0 to 1. A loss or a percentage has no such
        # scale, so its changes count relative to the best score.
        floor = 1.0 if settings.direction == "max" else sys.float_info.epsilon
        return gain(score, reference, settings.direction) / max(abs(self.best or 0.0), floor)
