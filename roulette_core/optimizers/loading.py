"""Loading an optimizer's state as it was saved."""

from collections.abc import Callable
from typing import Any

import torch
from torch.optim import Optimizer

from roulette_core.optimizers.capabilities import parameters_of


def map_tensors(change: Callable[[torch.Tensor], Any], state: Any) -> Any:
    """A copy of nested dicts, lists and tuples, with `change` applied to each tensor."""
    if isinstance(state, dict):
        return {key: map_tensors(change, value) for key, value in state.items()}
    if type(state) in (list, tuple):
        return type(state)(map_tensors(change, value) for value in state)
    return change(state) if isinstance(state, torch.Tensor) else state


def load_without_casting(optimizer: Optimizer) -> None:
    """From now on its `load_state_dict` keeps each tensor's type, and NAdam's scalar on the host.

    torch gives all state the type and device of its weight. That rounds float32 moments of
    bfloat16 weights, and makes NAdam sync twice for each tensor and step. State is still cast
    if the weights themselves have changed type since it was saved.
    """
    if hasattr(optimizer, "_optimizer_load_state_dict_pre_hooks"):  # a wrapper may have none
        kept = _Kept()
        optimizer.register_state_dict_post_hook(_note_types)
        optimizer.register_load_state_dict_pre_hook(kept.set_aside)
        optimizer.register_load_state_dict_post_hook(kept.put_back, prepend=True)


def _note_types(optimizer: Optimizer, saved: dict[str, Any]) -> None:
    saved["weight_types"] = sorted({str(param.dtype) for param in parameters_of(optimizer)})


class _Kept(list[tuple[torch.Tensor, str, torch.Tensor]]):
    def set_aside(self, optimizer: Optimizer, saved: dict[str, Any]) -> dict[str, Any]:
        self.clear()
        groups = saved["param_groups"]
        places = [(index, group) for group in groups for index in group["params"]]
        state, types = dict(saved["state"]), saved.get("weight_types", ())
        # If the counts differ, torch says so next.
        for (index, group), param in zip(places, parameters_of(optimizer), strict=False):
            for key, value in entry.items() if isinstance(entry := state.get(index), dict) else ():
                if key == "step" or not isinstance(value, torch.Tensor):
                    continue
                on_host = key == "mu_product" and not group.get("capturable")
                if on_host or (value.dtype != param.dtype and str(param.dtype) in types):
                    self.append((param, key, value.to("cpu" if on_host else param.device)))
                    state[index] = state[index] | {key: value.to(param.dtype)}
        return saved | {"state": state}

    def put_back(self, optimizer: Optimizer) -> None:
        while self:
            param, key, value = self.pop()
            optimizer.state[param][key] = value
