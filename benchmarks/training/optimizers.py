"""Building a mode's optimizers over a trial's model, and setting their rates."""

from typing import Any

from torch import nn
from torch.optim import Optimizer

from benchmarks.errors import InputError
from benchmarks.mode import Mode
from benchmarks.paths import Paths
from benchmarks.streams import stream_seed
from benchmarks.trial import Trial
from roulette_core import Member, ResamplingSettings, Roulette, build_optimizer
from roulette_core.roulette.pool import NEUTRAL


def build_member(mode: Mode, member: Member, model: nn.Module) -> Optimizer:
    """A fixed mode's optimizer, or one of resampling's candidates."""
    optimizer = build_optimizer(member, _parameters(mode, model), model)
    is_scaled = mode.kind != "fixed" and "lr" in mode.scales()
    if (mode.schedule or is_scaled) and any(
        group.get("lr") is None for group in optimizer.param_groups
    ):
        raise InputError(
            f"{member.name} has no `lr` in its groups, so its rate cannot be scheduled or scaled"
        )
    if (
        not mode.decay_biases_and_norms
        and mode.kind == "fixed"
        and "weight_decay" not in optimizer.defaults
    ):
        raise InputError(
            f"{member.name} has no `weight_decay`, so `decay_biases_and_norms` would do nothing"
        )
    if is_scaled:
        for group in optimizer.param_groups:
            group["lr"] *= mode.scales()["lr"] / NEUTRAL["lr"]
    return optimizer


def build_roulette(trial: Trial, model: nn.Module, steps_per_epoch: int, paths: Paths) -> Roulette:
    settings: dict[str, Any] = dict(trial.mode.roulette_settings(paths)) | {
        "direction": trial.task.better
    }
    return Roulette(
        _parameters(trial.mode, model),
        steps_per_epoch=steps_per_epoch,
        seed=stream_seed(trial.seed, "draws"),
        model=model,
        # The loop ends a trial at a non-finite gradient, and does so for all modes alike.
        skip_nonfinite=False,
        **trial.mode.scales(),
        **settings,
    )


def resampling_settings(trial: Trial, paths: Paths) -> ResamplingSettings:
    task = trial.task
    of_the_task = {"direction": task.better, "min_delta": task.min_delta, "max_epochs": task.epochs}
    return trial.mode.resampling_settings(paths).model_copy(update=of_the_task)


def scale_rates(optimizer: Optimizer, multiplier: float) -> None:
    """Set each group's rate to a multiple of what it would be without a schedule."""
    for group in optimizer.param_groups:
        group.setdefault("initial_lr", group["lr"])
        if group["lr"] != group.get("scheduled_lr", group["lr"]):
            # The optimizer has changed its own rate, and the schedule scales that.
            group["initial_lr"] *= group["lr"] / group["scheduled_lr"]
        group["lr"] = group["scheduled_lr"] = group["initial_lr"] * multiplier


def _parameters(mode: Mode, model: nn.Module) -> list[Any]:
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    if mode.decay_biases_and_norms:
        return weights
    return [
        {"params": [weight for weight in weights if weight.ndim > 1]},
        {"params": [weight for weight in weights if weight.ndim <= 1], "weight_decay": 0.0},
    ]
