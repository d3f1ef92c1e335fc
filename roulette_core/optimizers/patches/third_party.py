"""Patches to torch-optimizer, lion-pytorch and adan-pytorch."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import adan_pytorch
import lion_pytorch.foreach
import torch
import torch_optimizer
from torch.optim.optimizer import ParamsT

from roulette_core.optimizers.patches.base import (
    Copyable,
    Group,
    Patched,
    count_step,
    evaluate,
    unhooked,
)
from roulette_core.optimizers.patches.flat_step import FlatStep
from roulette_core.optimizers.patches.plain_layout import in_plain_layout


class Lion(FlatStep, lion_pytorch.foreach.Lion):
    """The library copies each momentum by a launch of its own."""


class AdaBound(Copyable, torch_optimizer.AdaBound):
    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        if hasattr(self, "base_lrs"):  # a group without an entry here would never be stepped
            self.base_lrs.append(param_group["lr"])


class AdamP(torch_optimizer.AdamP):
    step = in_plain_layout(torch_optimizer.AdamP.step)


class SGDP(torch_optimizer.SGDP):
    step = in_plain_layout(torch_optimizer.SGDP.step)


class SWATS(torch_optimizer.SWATS):
    step = in_plain_layout(torch_optimizer.SWATS.step)


class _Quiet(Patched):
    """For libraries that call overloads which torch has deprecated."""

    _silenced = False

    def _update(self, group: Group) -> None:
        # torch warns once. Filtering at every step would make Python repeat all other warnings.
        if self._silenced:
            self._library_step(group)
            return
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This overload of .* is deprecated")
            self._library_step(group)
        self._silenced = any(self.state.values())


class AdaBelief(_Quiet, torch_optimizer.AdaBelief):
    pass


class RangerQH(_Quiet, torch_optimizer.RangerQH):
    pass


class _Ranger(_Quiet):
    def _update(self, group: Group) -> None:
        # The library caches step sizes across groups, whatever their betas.
        self.radam_buffer = [[None, None, None] for _ in range(10)]
        super()._update(group)


class RangerVA(_Ranger, torch_optimizer.RangerVA):
    pass


class Ranger(_Ranger, FlatStep, torch_optimizer.Ranger):
    """Ranger that calls its closure, and also takes `N_sma_threshold` spelt so."""

    def __init__(self, params: ParamsT, **args: Any) -> None:
        if "N_sma_threshold" in args:
            args["N_sma_threshhold"] = args.pop("N_sma_threshold")
        super().__init__(params, **args)


class Adan(FlatStep, adan_pytorch.Adan):
    """Adan with the published betas and the published first step."""

    def __init__(
        self, params: ParamsT, betas: Sequence[float] = (0.98, 0.92, 0.99), **args: Any
    ) -> None:
        if len(betas) != 3 or not all(0 <= beta < 1 for beta in betas) or max(betas) < 0.5:
            raise ValueError(
                f"betas must be three decay rates as published, such as (0.98, 0.92, 0.99), not "
                f"{betas}. adan-pytorch's own betas are one minus these."
            )
        adan_pytorch.Adan.__init__(self, params, betas=betas, **args)

    def _update(self, group: Group) -> None:
        betas = tuple(1 - beta for beta in group["betas"])
        # The library leaves its first gradient out of the moments, yet corrects their bias for it.
        for param, grad in self._unseen(group):
            self.state[param] = {
                "step": 0,
                "prev_grad": grad.clone(),
                "m": betas[0] * grad,
                "v": torch.zeros_like(grad),
                "n": betas[2] * grad.square(),
            }
        self._library_step(group, betas=betas)

    def _fits(self, param: torch.Tensor, group: Group) -> bool:
        # A restart is decided for each tensor.
        return group["restart_cond"] is None and super()._fits(param, group)


class Lamb(Patched, torch_optimizer.Lamb):
    """LAMB as published: no clamp on the weights' norm, and moments debiased.

    The library's own `debias` shrinks the step after the trust ratio has fixed its length. Inside
    the ratio the correction cancels, save in epsilon, in the decay, and for weights that are zero.
    `decoupled_weight_decay` takes the decay out of the ratio, as Keras does.
    """

    def __init__(
        self,
        params: Any,
        clamp_value: float = math.inf,
        debias: bool = True,
        decoupled_weight_decay: bool = False,
        **args: Any,
    ) -> None:
        super().__init__(params, clamp_value=clamp_value, **args)
        self._debias, self._decoupled = debias, decoupled_weight_decay

    def _update(self, group: Group) -> None:
        step, decay = count_step(group), group["weight_decay"]
        first, second = (1 - beta**step if self._debias else 1.0 for beta in group["betas"])
        correction = math.sqrt(second) / first
        for param, _ in self._unseen(group):
            self.state[param] = {key: torch.zeros_like(param) for key in ("exp_avg", "exp_avg_sq")}
        params = [param for param in group["params"] if param.grad is not None]
        if not params:
            return
        if self._decoupled and decay:
            torch._foreach_mul_(params, 1 - group["lr"] * decay)
        updates = self._adam_updates(params, group["betas"], group["eps"] * math.sqrt(second))
        if decay and not self._decoupled:
            torch._foreach_add_(updates, params, alpha=decay / correction)
        # The library reads each tensor's norms on the host, which this update is here to avoid.
        sizes = torch.stack(torch._foreach_norm(params)).clamp(max=self.clamp_value)
        lengths = torch.stack(torch._foreach_norm(updates))
        trust = torch.where((sizes == 0) | (lengths == 0) | self.adam, 1.0, sizes / lengths)
        if step == 1:
            trust = torch.where(sizes == 0, correction, trust)
        for param, update, factor in zip(params, updates, -group["lr"] * trust, strict=True):
            param.addcmul_(update, factor)

    def _adam_updates(self, params: list[Any], betas: Sequence[float], eps: float) -> Any:
        grads = [param.grad for param in params]
        means = [self.state[param]["exp_avg"] for param in params]
        squares = [self.state[param]["exp_avg_sq"] for param in params]
        torch._foreach_mul_(means, betas[0])
        torch._foreach_add_(means, grads, alpha=1 - betas[0])
        torch._foreach_mul_(squares, betas[1])
        torch._foreach_addcmul_(squares, grads, grads, value=1 - betas[1])
        roots = torch._foreach_sqrt(squares)
        torch._foreach_add_(roots, eps)
        return torch._foreach_div(means, roots)


class Adahessian(Copyable, torch_optimizer.Adahessian):
    """AdaHessian with probes from a generator of its own, for kernels of any shape."""

    def __init__(self, params: Any, seed: int | None = None, **args: Any) -> None:
        super().__init__(params, **args)
        self._seed = seed or 0

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = evaluate(closure)
        with torch.enable_grad():  # Hessian products need it, and the library works on `.data`
            for group in self.param_groups:
                for param in group["params"]:
                    if param.grad is not None and param.grad._is_view():
                        param.grad = param.grad.clone()  # it is about to be detached in place
            unhooked(torch_optimizer.Adahessian.step)(self)
        return loss

    def get_trace(self, params: Any, grads: Any) -> list[torch.Tensor]:
        if all(grad.grad_fn is None for grad in grads):
            raise RuntimeError("adahessian needs loss.backward(create_graph=True) before step()")
        generator = torch.Generator(params[0].device)
        generator.manual_seed(self._seed * 1_000_003 + count_step(self.param_groups[0]))
        probes = [torch.empty_like(p).bernoulli_(generator=generator) * 2 - 1 for p in params]
        slope = torch.stack([(g * v).sum() for g, v in zip(grads, probes, strict=True)]).sum()
        products = torch.autograd.grad(slope, params, retain_graph=True, materialize_grads=True)
        return [
            product.abs().mean(tuple(range(2, product.ndim)), keepdim=True)
            if product.ndim > 2
            else product.abs()
            for product in products
        ]


class Lookahead(Copyable, torch_optimizer.Lookahead):
    """Lookahead around Adam, which takes the other arguments, or around a built optimizer."""

    def __init__(self, params: Any, k: int = 5, alpha: float = 0.5, **args: Any) -> None:
        built = isinstance(params, torch.optim.Optimizer)
        inner = params if built else torch.optim.Adam(params, **args)
        torch_optimizer.Lookahead.__init__(self, inner, k, alpha)
        self.defaults["counter"] = 0
        self.__setstate__({})  # the library skips the constructor that sets up torch's hooks

    def state_dict(self) -> dict[str, Any]:
        slow = torch.optim.Optimizer.state_dict(self)["state"]
        return self.optimizer.state_dict() | {"slow": slow}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        torch.optim.Optimizer.load_state_dict(self, state_dict | {"state": state_dict["slow"]})
        self.optimizer.load_state_dict(state_dict)
        self.param_groups, self.fast_state = self.optimizer.param_groups, self.optimizer.state
