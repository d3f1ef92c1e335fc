"""The families of optimizers, and what a change between them does to the learning rate."""

from roulette_core.optimizers.members import Member
from roulette_core.settings import RouletteSettings

SGD_KINDS = frozenset({"sgd"})
ADAM_KINDS = frozenset(
    {"adam", "adamw", "nadam", "adan", "radam", "amsgrad", "adabelief", "keras-adam"}
)


def scaled_lr(settings: RouletteSettings, previous: Member, member: Member, own: float) -> float:
    """The rate of `member`, normally `own`, for a turn in which it takes over from `previous`."""
    if member.kind == "adahessian":
        return settings.adahessian_lr
    if member.kind == "lion":
        return min(own, settings.lion_max_lr)
    if previous.kind in SGD_KINDS and member.kind in ADAM_KINDS:
        return own * settings.high_to_low
    if previous.kind in ADAM_KINDS and member.kind in SGD_KINDS:
        return own * settings.low_to_high
    return own
