"""Which member takes which step: a seeded state machine that knows nothing of tensors."""

import random
from collections import deque
from copy import deepcopy
from dataclasses import asdict, astuple, dataclass, field
from typing import Any, Literal

from roulette_core.roulette.standings import Standings
from roulette_core.roulette.timetable import Timetable
from roulette_core.settings import RouletteSettings

MAX_EVENTS = 100_000  # bounds memory and checkpoints in a loop that never collects them
REPLACEMENT = "replacement"
END_OF_WARMUP = "end of warm-up"


@dataclass(frozen=True)
class Event:
    """A switch, reward or replacement. `step` counts the steps taken before it."""

    epoch: int
    step: int
    kind: Literal["switch", "reward", "replacement"]
    member: str  # the one drawn, rewarded or brought in
    previous: str | None = None  # the one it follows or evicts
    value: float | None = None  # the reward
    reason: str | None = None


@dataclass
class Position:
    """Where a run stands, as plain data that a checkpoint can hold."""

    seed: int
    active: list[str]
    waiting: list[str]  # backups, in the order they are tried
    warming_up: bool
    current: str = ""
    step: int = 0
    epoch: int = 0  # closed so far
    scored_epoch: int = 0
    epoch_steps: int = 0
    warmup_steps: int = 0  # once it has ended
    turn_steps: int = 0
    due: str | None = None  # why the next step opens a new turn
    newcomer: str | None = None  # brought in, and owed the next turn
    scaled_after: str | None = None  # the member whose family scales this turn's learning rate
    joined: dict[str, int] = field(default_factory=dict)
    evictions: dict[str, int] = field(default_factory=dict)


class Policy:
    """Call `begin_step` and `end_step` around each step, and `end_epoch` with each score."""

    def __init__(self, settings: RouletteSettings, timetable: Timetable, seed: int) -> None:
        self.settings = settings
        self.timetable = timetable
        self.standings = Standings()
        self.events: deque[Event] = deque(maxlen=MAX_EVENTS)
        active = settings.active()
        waiting = [member.name for member in settings.backups if member.name not in active]
        self.at = Position(seed, active, waiting, warming_up=timetable.earliest_warmup_end > 0)
        if self.at.warming_up:
            self._switch(settings.warmup_optimizer.name, "warm-up")
        else:
            self._switch(self._draw(), "first draw")

    def candidates(self) -> list[str]:
        """Eq. 1: the active members that are not blocked, or else all that are not."""
        return self._unblocked(self.at.active) or self._unblocked(self.at.waiting)

    def upcoming(self) -> str:
        """The member that takes the next step. Asking changes nothing."""
        if self.at.due is None:
            return self.at.current
        return self.at.newcomer or self._draw()

    def begin_step(self) -> str | None:
        """Open a new turn if one is due, and return the reason for it."""
        at, reason = self.at, self.at.due
        if reason is None:
            return None
        member, scaling = self.upcoming(), self.settings.rate_scaling
        at.due = at.newcomer = at.scaled_after = None
        at.turn_steps = 0
        if member != at.current:
            if scaling == "switches" or (scaling == "replacements" and reason == REPLACEMENT):
                at.scaled_after = at.current
            self._switch(member, reason)
        return reason

    def end_step(self) -> None:
        at = self.at
        at.step += 1
        at.epoch_steps += 1
        at.turn_steps += 1
        timetable, turn = self.timetable, self.settings.switch_every_steps
        turn_is_over = at.turn_steps >= turn if turn else timetable.ends_a_share(at.step)
        if turn_is_over and not at.warming_up:
            at.due = "step"
        if timetable.steps_per_epoch and at.epoch_steps >= timetable.steps_per_epoch:
            self._close_epoch()
        if at.warming_up and timetable.warmup_deadline and at.step >= timetable.warmup_deadline:
            self._end_warmup(END_OF_WARMUP)

    def end_epoch(self, score: float | None) -> None:
        """Close the open epoch, if any. Only the first score after an epoch counts."""
        at, settings = self.at, self.settings
        if at.epoch_steps:
            self._close_epoch()
        if score is None or at.scored_epoch == at.epoch:
            return
        at.scored_epoch = at.epoch
        reward = self.standings.reward(settings, at.current, score)
        if reward is not None:
            self._judge(score, reward)
        self.standings.record(settings, at.current, score)
        may_end = settings.warmup == "plateau" and at.epoch >= settings.plateau_min_epochs
        if at.warming_up and may_end and self.standings.on_plateau(settings):
            self._end_warmup("plateau")

    def state_dict(self) -> dict[str, Any]:
        return {
            "position": asdict(self.at),
            "standings": asdict(self.standings),
            "events": [astuple(event) for event in self.events],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.at = Position(**deepcopy(state["position"]))
        self.standings = Standings(**deepcopy(state["standings"]))
        self.events = deque((Event(*event) for event in state["events"]), maxlen=MAX_EVENTS)

    def _unblocked(self, names: list[str]) -> list[str]:
        blocked = self.settings.never_drawn()
        return [name for name in names if name not in blocked]

    def _draw(self) -> str:
        # Seeding each draw by its step lets callers look ahead, and leaves no generator to save.
        generator = random.Random(f"{self.at.seed}/{self.at.step}")
        current, candidates = self.at.current, self.candidates()
        if generator.random() >= self.settings.switch_probability and current in candidates:
            return current
        if self.settings.avoid_repeat:  # Eq. 2
            candidates = [name for name in candidates if name != current] or candidates
        return candidates[int(generator.random() * len(candidates))]  # Eq. 3

    def _switch(self, member: str, reason: str) -> None:
        at = self.at
        previous, at.current = at.current or None, member
        self.events.append(Event(at.epoch + 1, at.step, "switch", member, previous, None, reason))

    def _close_epoch(self) -> None:
        at, settings = self.at, self.settings
        at.epoch += 1
        at.epoch_steps = 0
        if self.timetable.proportional:
            return
        if not at.warming_up:
            at.due = at.due or (None if settings.switch_every_steps else "epoch")
        elif settings.warmup == "fixed" and at.epoch >= settings.warmup_epochs:
            self._end_warmup(END_OF_WARMUP)

    def _end_warmup(self, reason: str) -> None:
        at = self.at
        at.warming_up, at.warmup_steps, at.due = False, at.step, reason

    def _judge(self, score: float, reward: float) -> None:
        at, settings, member = self.at, self.settings, self.at.current
        self.events.append(Event(at.epoch, at.step, "reward", member, None, reward, "score"))
        if at.warming_up or at.due == END_OF_WARMUP or not settings.replace_failing:
            return
        grace = member in at.joined and at.epoch - at.joined[member] <= settings.grace_epochs
        reason = self.standings.failure(settings, member, score, reward, grace=grace)
        preferred = [n for n in settings.preferred_swaps.get(member, ()) if n in at.waiting]
        backups = self._unblocked([*preferred, *at.waiting])
        if reason and backups and member in at.active:
            self._replace(member, backups[0], reason)

    def _replace(self, member: str, backup: str, reason: str) -> None:
        at = self.at
        at.active[at.active.index(member)] = backup
        at.waiting.remove(backup)
        at.evictions[member] = at.evictions.get(member, 0) + 1
        if at.evictions[member] < self.settings.eviction_limit:
            at.waiting.append(member)
        at.joined[backup] = at.epoch
        at.newcomer, at.due = backup, REPLACEMENT
        self.standings.forget(backup)
        self.events.append(Event(at.epoch, at.step, "replacement", backup, member, None, reason))
