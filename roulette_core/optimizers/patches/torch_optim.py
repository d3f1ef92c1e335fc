"""Patches to torch.optim."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any, Literal

import torch
from torch import nn
from torch.optim.optimizer import ParamsT
from torch.overrides import TorchFunctionMode

from roulette_core.optimizers.kernels import cpu_has_bf16, fast_kernels
from roulette_core.optimizers.patches.base import Copyable, Group, Patched
from roulette_core.optimizers.patches.keras_forms import KerasAdam


class AMSGrad(torch.optim.Adam):
    """Adam with its AMSGrad option, under a name of its own."""

    def __init__(self, params: ParamsT, amsgrad: bool = True, **args: Any) -> None:
        super().__init__(params, amsgrad=amsgrad, **args)


class LBFGS(Copyable, torch.optim.LBFGS):
    pass


class SGD(Patched, torch.optim.SGD):
    """SGD whose fused kernel finds every momentum buffer ready.

    By itself the kernel raises if a parameter gets its first gradient later than the others, and
    keeps uninitialised buffers if GradScaler skips the first step.
    """

    def _update(self, group: Group) -> None:
        if group["fused"] and group["momentum"] and not group["dampening"]:
            for param, _ in self._unseen(group):
                self.state[param]["momentum_buffer"] = torch.zeros_like(param)
        self._library_step(group)


class _Fp32OnCpu(TorchFunctionMode):
    """torch's Muon always multiplies in bfloat16, which is very slow where it is emulated."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.Tensor.bfloat16 and args[0].is_cpu:
            return args[0].to(torch.float32, copy=True)  # Muon goes on to change it in place
        return func(*args, **(kwargs or {}))


class Muon(Patched):
    """torch's Muon for the hidden weight matrices, and AdamW at the same `lr` for the rest.

    With `convolutions`, a kernel counts as a matrix with a row for each output channel.
    `adamw_weight_decay` gives the rest a decay of its own, which follows a group's
    `weight_decay` in proportion. Other arguments are torch.optim.Muon's.
    """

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
        self._muon = torch.optim.Muon([{"params": []}], **args)
        super().__init__(params, dict(self._muon.defaults))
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
        self._step_hidden(group)

    def _step_hidden(self, group: Group) -> None:
        matrices = {}
        for param in group["params"]:
            if param in self._hidden and param.grad is not None:
                matrices[param] = param.detach().flatten(1)
                matrices[param].grad = param.grad.flatten(1)
        self._muon.state.update({matrix: self.state[param] for param, matrix in matrices.items()})
        self._muon.param_groups = [group | {"params": list(matrices.values())}]
        emulated = not cpu_has_bf16() and any(param.is_cpu for param in matrices)
        try:
            with _Fp32OnCpu() if emulated else nullcontext():
                self._muon.step()
        finally:
            self._muon.state.clear()
            self._muon.param_groups = []
        for param, matrix in matrices.items():
            if matrix.data_ptr() != param.data_ptr():  # a channels-last kernel was copied
                param.copy_(matrix.view(param.shape))


def hidden_weights(params: Sequence[torch.Tensor], model: nn.Module | None) -> list[torch.Tensor]:
    """Matrices and kernels, less the last, which is the output layer's, and embeddings."""
    if model is None:
        return [param for param in params if param.ndim >= 2][:-1]
    weights, tables = [], set()
    for path, module in model.named_modules():
        is_table = isinstance(module, nn.Embedding | nn.EmbeddingBag) or "embed" in path.lower()
        for name, param in module.named_parameters(recurse=False):
            if is_table:
                tables.add(param)
            elif param.ndim >= 2 and "weight" in name and not isinstance(module, nn.LayerNorm):
                weights.append(param)
    return [param for param in weights[:-1] if param not in tables]
