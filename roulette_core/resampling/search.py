"""Repeated Optimizer Resampling (Richman and Wüthrich, 2026) for any training loop."""

import math
import operator
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, SupportsFloat

from torch import nn
from torch.optim import Optimizer

from roulette_core.batch_statistics import measure_batch_statistics, recording_calls, tracking_norms
from roulette_core.finite import all_finite
from roulette_core.optimizers.building import build_optimizer, check_arguments
from roulette_core.optimizers.capabilities import (
    evaluation_weights,
    has_evaluation_weights,
    set_mode,
)
from roulette_core.optimizers.members import Member
from roulette_core.resampling.rounds import Round, RoundEpoch
from roulette_core.resampling.snapshot import Snapshot, restore, take_snapshot
from roulette_core.scores import improves
from roulette_core.settings import ResamplingSettings


@dataclass(frozen=True)
class _Point:
    """Where an optimizer has brought the model, with the weights as they were scored."""

    member: str | None
    score: float | None
    snapshot: Snapshot
    optimizer_state: dict[str, Any] | None


class Resampling[T]:
    """Runs one round per call of `run_round`, until `done`.

    `train_epoch(optimizer, epoch)` trains one epoch; `epoch` is the place in the final run, from
    1, and must alone decide the batches. `score()` validates the model; a result that is not
    finite means that it diverged. `build(member)` makes a candidate's optimizer. Between rounds
    the model holds the incumbent's weights as they were scored.
    """

    def __init__(
        self,
        model: nn.Module,
        settings: ResamplingSettings,
        *,
        train_epoch: Callable[[Optimizer, int], T],
        score: Callable[[], SupportsFloat],
        build: Callable[[Member], Optimizer] | None = None,
    ) -> None:
        self.model, self.settings = model, settings
        self._train_epoch, self._score = train_epoch, score
        self._build = build or (lambda member: build_optimizer(member, model.parameters(), model))
        self._candidates = {member.name: member for member in settings.candidates}
        for member in settings.candidates if build is None else ():
            check_arguments(member, model)
        self.rounds = 0
        self.kept_epochs = 0
        self.epoch_equivalents = 0
        self.done = False
        self._incumbent: _Point | None = None

    @property
    def best_score(self) -> float | None:
        """The incumbent's score; None before the first round."""
        return self._incumbent.score if self._incumbent else None

    def run_round(self) -> Round[T]:
        """Scout, train the winner on, and keep the result if it beats the incumbent."""
        return self._run_round(self.settings.round_epochs, must_improve=True)

    def state_dict(self) -> dict[str, Any]:
        """All that the next round needs, the model's weights included."""
        return {
            "candidates": list(self._candidates),
            "counts": (self.rounds, self.kept_epochs, self.epoch_equivalents, self.done),
            "incumbent": dict(vars(self._incumbent)) if self._incumbent else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Resume between rounds. This also puts the incumbent's weights in the model."""
        if state["candidates"] != list(self._candidates):
            raise ValueError(
                f"this state is of the candidates {state['candidates']}, not "
                f"{list(self._candidates)}. Resume with the settings it was saved with."
            )
        self.rounds, self.kept_epochs, self.epoch_equivalents, self.done = state["counts"]
        self._incumbent = _Point(**state["incumbent"]) if state["incumbent"] else None
        if self._incumbent:
            restore(self.model, self._incumbent.snapshot)

    def _run_round(self, length: int, *, must_improve: bool) -> Round[T]:
        if self.done:
            raise RuntimeError("resampling has ended. Check `done` before calling run_round().")
        settings, spent = self.settings, self.epoch_equivalents
        if self._incumbent is None:
            self._incumbent = _Point(None, self._checked_score(), take_snapshot(self.model), None)
        if settings.max_epochs:
            length = min(length, settings.max_epochs - self.kept_epochs)
        places = range(self.kept_epochs + 1, self.kept_epochs + length + 1)
        try:
            scores, leader, epochs = self._scout(self._incumbent, places[: settings.scout_epochs])
            if leader and leader.member and (rest := places[settings.scout_epochs :]):
                leader, later = self._train(leader.member, leader, rest)
                epochs += later
            rival = self._incumbent if must_improve else None
            kept = self._beats(leader, rival, settings.min_delta)
            if kept and leader:
                state = leader.optimizer_state if settings.keep_state else None
                self._incumbent = _Point(leader.member, leader.score, leader.snapshot, state)
                self.kept_epochs += length
        finally:
            restore(self.model, self._incumbent.snapshot)
        self.rounds += 1
        self.done = not kept or self.kept_epochs == settings.max_epochs
        return Round(
            number=self.rounds,
            scout_scores=scores,
            winner=leader.member if leader else None,
            score=leader.score if leader else None,
            kept=kept,
            epochs_trained=self.epoch_equivalents - spent,
            epoch_equivalents=self.epoch_equivalents,
            epochs=tuple(epochs),
        )

    def _scout(
        self, start: _Point, places: range
    ) -> tuple[dict[str, float | None], _Point | None, list[RoundEpoch[T]]]:
        """Each candidate's score, and the leader with its epochs. The first listed wins a tie."""
        scores: dict[str, float | None] = {}
        leader: _Point | None = None
        leading: list[RoundEpoch[T]] = []
        for name in self._candidates:
            scout, epochs = self._train(name, start, places)
            scores[name] = scout.score
            if self._beats(scout, leader, 0.0):
                leader, leading = scout, epochs
            del scout  # a loser's state is freed before the next scout builds its own
        return scores, leader, leading

    def _train(self, name: str, start: _Point, places: range) -> tuple[_Point, list[RoundEpoch[T]]]:
        restore(self.model, start.snapshot)
        optimizer = self._build(self._candidates[name])
        if name == start.member and start.optimizer_state is not None:
            optimizer.load_state_dict(deepcopy(start.optimizer_state))
        set_mode(optimizer, "train")
        epochs = []
        for place in places:
            result = self._train_and_measure(optimizer, place)
            self.epoch_equivalents += 1
            with evaluation_weights(optimizer):
                score = self._checked_score()
            epochs.append(RoundEpoch(place, result, score))
            if score is None:
                break
        set_mode(optimizer, "eval")
        return _Point(name, score, take_snapshot(self.model), optimizer.state_dict()), epochs

    def _train_and_measure(self, optimizer: Optimizer, place: int) -> T:
        """One epoch, after which the model's batch statistics fit the weights to be scored."""
        if not (has_evaluation_weights(optimizer) and tracking_norms(self.model)):
            return self._train_epoch(optimizer, place)
        with recording_calls(self.model) as calls:
            result = self._train_epoch(optimizer, place)
        if calls and self.model.training:
            # The last batch may be tiny, and would count like a full one.
            with evaluation_weights(optimizer):
                measure_batch_statistics(self.model, list(calls)[:-1] or calls, operator.call)
        return result

    def _checked_score(self) -> float | None:
        score = float(self._score())
        # An accuracy stays finite when the weights are not.
        return score if math.isfinite(score) and all_finite(self.model.parameters()) else None

    def _beats(self, point: _Point | None, rival: _Point | None, delta: float) -> bool:
        if point is None or point.score is None:
            return False
        if rival is None or rival.score is None:
            return True
        direction = self.settings.direction
        return improves(point.score, rival.score, direction=direction, min_delta=delta)


def one_shot[T](
    model: nn.Module,
    settings: ResamplingSettings,
    *,
    train_epoch: Callable[[Optimizer, int], T],
    score: Callable[[], SupportsFloat],
    build: Callable[[Member], Optimizer] | None = None,
) -> tuple[Round[T], Member | None]:
    """Run one round of scouts, and return it with its winner (None if all diverged).

    The model is left with the winning scout's weights, for a fresh instance of the winner to
    train on from epoch `len(round.epochs) + 1`. The arguments are those of `Resampling`.
    """
    search = Resampling(model, settings, train_epoch=train_epoch, score=score, build=build)
    scouting = search._run_round(settings.scout_epochs, must_improve=False)
    return scouting, next((m for m in settings.candidates if m.name == scouting.winner), None)
