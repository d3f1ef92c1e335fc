import torch
from torch.optim.optimizer import ParamsT


class MyOptimizer(torch.optim.Optimizer):
    """Momentum, scaled so that each tensor's update has a root mean square of `lr`."""

    def __init__(self, params: ParamsT, lr: float = 1e-3, beta: float = 0.9) -> None:
        super().__init__(params, {"lr": lr, "beta": beta})

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 1 - group["beta"])
                weight -= group["lr"] * momentum / (momentum.square().mean().sqrt() + 1e-12)
