"""What happens to an optimizer's state when the weights pass from one member to another."""

from typing import Any

import torch
from torch.optim import Optimizer

from roulette_core.optimizers.capabilities import class_names, set_mode

# State that is a copy of the weights, such as Lookahead's slow ones or Schedule-Free's iterate.
_WEIGHT_COPIES = {
    kind: key
    for key, kinds in {
        "slow_buffer": "Ranger RangerQH RangerVA",
        "slow_param": "Lookahead",
        "lookahead_params": "Ranger21",
        "z": "AdamWScheduleFree RAdamScheduleFree SGDScheduleFree"
        " ScheduleFreeAdamW ScheduleFreeRAdam ScheduleFreeSGD",
        "p0": "Prodigy",
        "prev_param": "AdaSmooth",
        "mov_avg_param": "SRMM",
        "shadow": "EmoFact EmoLynx EmoNavi",
    }.items()
    for kind in kinds.split()
}
# All the state of these describes one path through the weights, so it cannot outlive a pause.
_PATH_BOUND = {
    *("A2Grad", "A2GradExp", "A2GradInc", "A2GradUni", "AccSGD", "DAdaptAdaGrad", "DAdaptSGD"),
    *("FOCUS", "FTRL", "LBFGS", "MADGRAD", "SPlus"),
}

_FIRST_MOMENTS = ("exp_avg", "m")
_SECOND_MOMENTS = ("exp_avg_sq", "exp_avg_var", "n")


def outlives_a_pause(optimizer: Optimizer) -> bool:
    """Whether its state is still of use once others have moved the weights."""
    return not class_names(optimizer) & _PATH_BOUND


@torch.no_grad()
def rejoin(optimizer: Optimizer) -> None:
    """Ready a member for weights that others have moved, lest it pull them back."""
    for key in {_WEIGHT_COPIES[kind] for kind in class_names(optimizer) & _WEIGHT_COPIES.keys()}:
        for param, state in optimizer.state.items():
            if key in state:
                state[key].copy_(param)
        if key == "z":  # its running average starts again too
            for group in optimizer.param_groups:
                group["weight_sum"] = 0.0
    set_mode(optimizer, "train")


@torch.no_grad()
def inherit(heir: Optimizer, evicted: Optimizer, share: float) -> None:
    """Give a fresh Adam kind `share` of another's first moment. Needs the gradients in place.

    The second moment and step count come along, since a first moment divided by a fresh second
    one is unbounded wherever the new gradient is near zero.
    """
    _create_state(heir)
    old_betas = {p: group["betas"] for group in evicted.param_groups for p in group["params"]}
    for group in heir.param_groups:
        for param in group["params"]:
            old, new = evicted.state.get(param, {}), heir.state.get(param, {})
            if not _has_moments(old) or not _has_moments(new):
                continue
            steps = int(old["step"])
            rebias = (1 - group["betas"][-1] ** steps) / (1 - old_betas[param][-1] ** steps)
            _moment(new, _FIRST_MOMENTS).copy_(_moment(old, _FIRST_MOMENTS)).mul_(share)
            _moment(new, _SECOND_MOMENTS).copy_(_moment(old, _SECOND_MOMENTS)).mul_(rebias)
            new["step"] = new["step"] * 0 + steps  # an int or a tensor, as its library has it


def _has_moments(state: dict[str, Any]) -> bool:
    return all(state.keys() & set(names) for names in (["step"], _FIRST_MOMENTS, _SECOND_MOMENTS))


def _moment(state: dict[str, Any], names: tuple[str, ...]) -> torch.Tensor:
    return next(state[name] for name in names if name in state)


def _create_state(optimizer: Optimizer) -> None:
    """Each library lays out its state in its first step, so take one that moves nothing."""
    groups = optimizer.param_groups
    optimizer.param_groups = [group | {"lr": 0.0, "weight_decay": 0.0} for group in groups]
    try:
        optimizer.step()
    finally:
        optimizer.param_groups = groups
