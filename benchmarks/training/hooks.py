"""Contiguous tensors for an optimizer's hooks, which like K-FAC's often call `view()` on them."""

from typing import Any

import torch
from torch import nn
from torch.utils.hooks import RemovableHandle


class HookLayout:
    """Only layers that gain a hook after the model is built give up the channels-last layout."""

    def __init__(self, model: nn.Module) -> None:
        self._untouched = {layer: _hooks_on(layer) for layer in model.modules()}
        self._weights, self._seen = list(model.parameters()), RemovableHandle.next_id
        self.were_added = False
        """Whether a layer or a weight has gained a hook."""

    def update(self) -> None:
        """Cheap enough for each step: a roulette builds its members in the middle of a run."""
        if self._seen == RemovableHandle.next_id:  # It counts every hook ever registered.
            return
        for layer in [one for one, count in self._untouched.items() if _hooks_on(one) != count]:
            del self._untouched[layer]
            self.were_added = True
            layer.register_forward_pre_hook(_contiguous_arguments, prepend=True)
            layer.register_forward_hook(_contiguous_output, prepend=True)
            if layer._is_full_backward_hook or layer._backward_pre_hooks:
                layer.register_full_backward_pre_hook(_contiguous_arguments, prepend=True)
        self.were_added |= any(
            weight._backward_hooks or weight._post_accumulate_grad_hooks for weight in self._weights
        )
        self._seen = RemovableHandle.next_id


def _hooks_on(layer: nn.Module) -> int:
    kinds = "_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks"
    return sum(len(getattr(layer, kind)) for kind in kinds)


def _contiguous(value: Any) -> Any:
    return value.contiguous() if torch.is_tensor(value) and not value.is_sparse else value


def _contiguous_arguments(layer: nn.Module, arguments: Any) -> Any:
    return tuple(map(_contiguous, arguments))


def _contiguous_output(layer: nn.Module, arguments: Any, output: Any) -> Any:
    output = _contiguous(output)
    if torch.is_tensor(output) and output.requires_grad:
        output.register_hook(_contiguous)
    return output
