"""Building an optimizer over a trial's parameter groups, and setting its learning rates."""

from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.optim import Optimizer

from benchmarks.errors import InputError
from benchmarks.recipe import ParameterGroup


class _Treatment(NamedTuple):
    lr_scale: float = 1.0
    weight_decay: float | None = None


class Grouping:
    """The trainable weights, sorted by the task's `groups` and the mode's exemption from decay."""

    def __init__(
        self, model: nn.Module, groups: Sequence[ParameterGroup], *, decays_vectors: bool
    ) -> None:
        matched = _matches(model, groups)
        self._treatments: dict[torch.Tensor, _Treatment] = {}
        for weight in model.parameters():
            if weight.requires_grad:
                group = matched.get(weight)
                one = _Treatment(group.lr_scale, group.weight_decay) if group else _Treatment()
                is_exempt = not decays_vectors and weight.ndim <= 1
                self._treatments[weight] = one._replace(weight_decay=0.0) if is_exempt else one

    def parameters(self) -> list[Any]:
        """What an optimizer is built over. Weights that get no special treatment come first."""
        sorted_out: dict[_Treatment, list[torch.Tensor]] = {_Treatment(): []}
        for weight, treatment in self._treatments.items():
            sorted_out.setdefault(treatment, []).append(weight)
        if len(sorted_out) == 1:
            return list(self._treatments)
        return [
            {"params": weights} | ({} if decay is None else {"weight_decay": decay})
            for (_, decay), weights in sorted_out.items()
            if weights
        ]

    def apply(self, optimizer: Optimizer, name: str) -> None:
        """Scale the learning rates, which only the built optimizer knows, and check the decay."""
        for group in optimizer.param_groups:
            found = {self._treatments[one] for one in group["params"] if one in self._treatments}
            scales = {treatment.lr_scale for treatment in found}
            decays = {treatment.weight_decay for treatment in found} - {None}
            if len(scales) > 1 or (
                decays - {group.get("weight_decay")} and "weight_decay" in group
            ):
                raise InputError(
                    f"{name} groups the weights itself, so `groups` and `decay_biases_and_norms` "
                    "cannot reach it. Let it take the parameter groups that it is given"
                )
            if scales - {1.0}:
                require_learning_rates(optimizer, name)
                group["lr"] *= scales.pop()


def _matches(
    model: nn.Module, groups: Sequence[ParameterGroup]
) -> dict[torch.Tensor, ParameterGroup]:
    names = defaultdict(list)
    for name, weight in model.named_parameters(remove_duplicate=False) if groups else ():
        names[weight].append(name)
    matched: dict[torch.Tensor, ParameterGroup] = {}
    for group in groups:
        own = [one for one in names if any(fnmatchcase(name, group.match) for name in names[one])]
        if not own:
            some = ", ".join(found[0] for found in list(names.values())[:4])
            raise InputError(
                f"the group {group.match!r} matches no parameter. A pattern covers a whole name, "
                f"with * for any text, and the names begin {some}"
            )
        if taken := [weight for weight in own if weight in matched]:
            raise InputError(
                f"the groups {matched[taken[0]].match!r} and {group.match!r} both match "
                f"{' and '.join(names[taken[0]])}. Give each parameter one group"
            )
        matched |= dict.fromkeys(own, group)
    return matched


def require_learning_rates(optimizer: Optimizer, name: str) -> None:
    if any(group.get("lr") is None for group in optimizer.param_groups):
        raise InputError(
            f"{name} has no `lr` in its groups, so its learning rate cannot be scheduled or scaled"
        )


def scale_learning_rates(optimizer: Optimizer, multiplier: float) -> None:
    """Set each group's learning rate to a multiple of what it would be without a schedule."""
    for group in optimizer.param_groups:
        group.setdefault("initial_lr", group["lr"])
        if group["lr"] != group.get("scheduled_lr", group["lr"]):
            # The optimizer has changed its own learning rate, and the schedule scales that.
            group["initial_lr"] *= group["lr"] / group["scheduled_lr"]
        group["lr"] = group["scheduled_lr"] = group["initial_lr"] * multiplier
