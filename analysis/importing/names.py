"""What a column's name says: `val_acc` is a validation accuracy, so more is better."""

import re
from dataclasses import dataclass
from typing import Literal

Direction = Literal["max", "min"]

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "eval"], "val"),
    "test": "test",
}
_SYNONYMS = {"acc": "accuracy", "err": "error", "ppl": "perplexity"}
_LOWER = {
    *("loss", "error", "perplexity", "nll", "deviance"),
    *("mse", "rmse", "mae", "wer", "cer", "bpc", "bpb", "fid"),
}
_HIGHER = {"accuracy", "f1", "auc", "auroc", "precision", "recall", "bleu", "iou", "miou", "r2"}
_SUMMARIES = {"best", "max", "min", "std", "sd", "scale", "weight"}
"""A word that makes `loss_scale` or `best_accuracy` something else than a score."""


@dataclass(frozen=True)
class Meaning:
    split: str | None
    words: frozenset[str]

    @classmethod
    def of(cls, column: str) -> Meaning:
        words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", column).lower())
        split = next((_SPLITS[word] for word in words if word in _SPLITS), None)
        rest = (_SYNONYMS.get(word, word) for word in words if word not in _SPLITS)
        return cls(split, frozenset(rest))

    @property
    def direction(self) -> Direction | None:
        lower, higher = (bool(self.words & known) for known in (_LOWER, _HIGHER))
        if lower == higher or self.words & _SUMMARIES:
            return None
        return "min" if lower else "max"

    def measures_the_same_as(self, other: Meaning) -> bool:
        """A name such as `val` or `val_score` leaves the quantity to the other."""
        return self.words == other.words or any(one.words <= {"score"} for one in (self, other))
