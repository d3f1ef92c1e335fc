"""The records that resampling gives back."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class RoundEpoch[T]:
    """One epoch of a round's winner."""

    epoch: int  # its place in the final run, from 1
    result: T  # what train_epoch returned
    score: float | None  # None if it diverged


@dataclass(frozen=True)
class Round[T]:
    """What happened in one round. A score of None means that the training diverged."""

    number: int  # from 1
    scout_scores: Mapping[str, float | None]
    winner: str | None  # None if every scout diverged
    score: float | None  # the winner's, at the end of the round
    kept: bool
    epochs_trained: int  # in this round, by all scouts and the winner
    epoch_equivalents: int  # the same, summed over all rounds so far
    epochs: tuple[RoundEpoch[T], ...]  # the winner's
