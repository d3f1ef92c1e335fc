"""Muon (Jordan and others, 2024) for a whole model, with matrices of one shape stepped together."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import batched
from typing import Any, Literal

import torch
from torch import nn
from torch.optim.optimizer import ParamsT

from roulette_core.optimizers.kernels import cpu_has_bf16, fast_kernels
from roulette_core.optimizers.layers import hidden_weights
from roulette_core.optimizers.patches.base import Group, Patched
from roulette_core.optimizers.patches.keras_forms import KerasAdam


class Muon(Patched):
    """torch's Muon for the hidden weight matrices, and AdamW at the same `lr` for the rest.

    With `convolutions`, a kernel counts as a matrix with a row for each output channel.
    `adamw_weight_decay` gives the rest a decay of its own, which follows a group's
    `weight_decay` in proportion. Other arguments are torch.optim.Muon's.
    """

    reads_model = True

    def __init__(
        self,
        params: ParamsT,
        model: nn.Module | None = None,
        convolutions: bool = True,
        adamw: Literal["adamw", "keras-adam"] = "adamw",
        adamw_weight_decay: float | None = None,
        **args: Any,
    ) -> None:
        if adamw not in ("adamw", "keras-adam"):
            raise ValueError(f"adamw must be 'adamw' or 'keras-adam', not {adamw!r}")
        defaults = dict(torch.optim.Muon([{"params": []}], **args).defaults)
        if len(defaults["ns_coefficients"]) != 3 or defaults["ns_steps"] not in range(100):
            raise ValueError("ns_coefficients must be three numbers, and ns_steps 0 to 99")
        super().__init__(params, defaults)
        everything = [param for group in self.param_groups for param in group["params"]]
        kind = KerasAdam if adamw == "keras-adam" else torch.optim.AdamW
        kernels = fast_kernels(kind, everything, model, {})
        self._adamw = kind([{"params": []}], weight_decay=adamw_weight_decay or 0.0, **kernels)
        self._adamw_decay = adamw_weight_decay
        self._hidden = {
            param for param in hidden_weights(everything, model) if convolutions or param.ndim == 2
        }
        for group in self.param_groups:
            group |= kernels  # loading reads this to put step counts on the right device

    def _update(self, group: Group) -> None:
        self._step_rest(group)
        alike = defaultdict(list)
        for param in group["params"]:
            if param in self._hidden and param.grad is not None and param.numel():
                alike[param.shape, param.device].append(param)
        for (shape, device), params in alike.items():
            for batch in batched(params, _batch_size(shape, device)):  # noqa: B911
                self._step_hidden(batch, group)

    def _step_rest(self, group: Group) -> None:
        decay, usual = group["weight_decay"], self.defaults["weight_decay"]
        if self._adamw_decay is not None:
            decay = self._adamw_decay * (decay / usual if usual else 1.0)
        rest = self._adamw.defaults | {
            "params": [param for param in group["params"] if param not in self._hidden],
            "lr": group["lr"],
            "weight_decay": decay,
            "steps": group.get("steps", 0),
        }
        self._adamw.state, self._adamw.param_groups = self.state, [rest]
        self._adamw.step()
        group["steps"] = rest["steps"]

    def _step_hidden(self, params: Sequence[Any], group: Group) -> None:
        grads = [param.grad.flatten(1) for param in params]
        for param, grad in zip(params, grads, strict=True):
            if not self.state[param]:
                self.state[param]["momentum_buffer"] = torch.zeros_like(grad)
        updates = [self.state[param]["momentum_buffer"] for param in params]
        torch._foreach_lerp_(updates, grads, 1 - group["momentum"])
        if group["nesterov"]:
            updates = list(torch._foreach_lerp(grads, updates, group["momentum"]))
        emulated = params[0].is_cpu and not cpu_has_bf16()  # and then about 20 times slower
        dtype = torch.float32 if emulated else torch.bfloat16
        stack = grads[0].new_empty(len(grads), *grads[0].shape, dtype=dtype)
        torch._foreach_copy_(list(stack), updates)
        stack = orthogonalized(stack, group["ns_coefficients"], group["ns_steps"], group["eps"])
        lr, scale = float(group["lr"]), _lr_scale(group["adjust_lr_fn"], *grads[0].shape)
        if group["weight_decay"]:
            torch._foreach_mul_(list(params), 1 - lr * group["weight_decay"])
        updates = list(stack.to(params[0].dtype).view(len(params), *params[0].shape))
        torch._foreach_add_(list(params), updates, alpha=-lr * scale)


def orthogonalized(
    stack: torch.Tensor, coefficients: Sequence[float], steps: int, eps: float
) -> torch.Tensor:
    """Newton-Schulz steps, X <- aX + (bG + cGG)X with G = XX', on each matrix. Spends `stack`."""
    a, b, c = coefficients
    tall = stack.size(1) > stack.size(2)
    x = stack.div_(torch.stack(torch._foreach_norm(list(stack))).clamp(min=eps).view(-1, 1, 1))
    add_product: Any = torch.baddbmm
    if len(stack) == 1:
        x, add_product = x[0], torch.addmm
    for _ in range(steps):
        gram = x.mT @ x if tall else x @ x.mT  # on the shorter side
        if gram.ndim == 3 and gram.is_cpu and gram.size(1) <= 16:
            # torch has another kernel for one product this small, and its rounding is kept.
            factor = torch.stack([torch.addmm(g, g, g, beta=b, alpha=c) for g in gram.unbind()])
        else:
            factor = add_product(gram, gram, gram, beta=b, alpha=c)
        # Transposing a tall matrix there and back would cost as much as one of its steps.
        x = add_product(x, x, factor.mT, beta=a) if tall else add_product(x, factor, x, beta=a)
    return x.view(stack.shape)


def _batch_size(shape: torch.Size, device: torch.device) -> int:
    if device.type != "cpu":
        return max(1, 2**26 // shape.numel())  # bounds the memory
    side = min(shape[0], shape[1:].numel())
    if side < 8 or side * shape.numel() <= 16**3:
        return 1  # in a batch, products this small would round otherwise than in torch's Muon
    return max(1, 2**18 // shape.numel())  # a batch gains only while it fits the cache


def _lr_scale(rule: str | None, rows: int, columns: int) -> float:
    """torch's `adjust_lr_fn`."""
    return {
        "original": math.sqrt(max(1, rows / columns)),
        "match_rms_adamw": 0.2 * math.sqrt(max(rows, columns)),
        "spectral_unclamped": math.sqrt(rows / columns),
    }[rule or "original"]
