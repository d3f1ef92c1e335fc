"""A batch's forward and backward pass as a CUDA graph: one launch in place of thousands.

The graph reads its own copy of the weights and hands out fresh gradients. So an optimizer may
rebind `weight.data` or keep a gradient, as it may in a plain loop, and every mode gains alike.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import nn
from torch._utils import _unflatten_dense_tensors as unflatten
from torch.utils._pytree import tree_leaves, tree_map_only

type Forward = Callable[[Any], tuple[torch.Tensor, Any]]
"""From a batch to its loss, and any tensors to keep."""


class Graphs:
    """One graph for each shape of batch. They run in turn, so they share their memory."""

    def __init__(self, model: nn.Module) -> None:
        self._weights = [weight for weight in model.parameters() if weight.requires_grad]
        self._copies = [weight.detach().clone() for weight in self._weights]
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: dict[Any, _Graph] = {}

    def record(self, forward: Forward, batch: Any) -> None:
        """This runs the pass, which moves the model's buffers."""
        if not self.covers(batch):
            with _holding(self._weights, self._copies):
                self._graphs[_shapes(batch)] = _Graph(forward, batch, self._weights, self._pool)

    def covers(self, batch: Any) -> bool:
        return _shapes(batch) in self._graphs

    @torch.no_grad()
    def replay(self, batch: Any, factor: torch.Tensor) -> tuple[torch.Tensor, Any]:
        """Adds `factor` times the loss's gradient to the weights'. Gives what `forward` gives."""
        graph = self._graphs[_shapes(batch)]
        torch._foreach_copy_(self._copies, tuple(self._weights))
        for recorded, given in zip(_tensors(graph.batch), _tensors(batch), strict=True):
            recorded.copy_(given)
        graph.factor.copy_(factor)
        graph.graph.replay()
        for weight, new in zip(graph.used, unflatten(graph.flat.clone(), graph.used), strict=True):
            if weight.requires_grad:
                weight.grad = new if weight.grad is None else weight.grad.add_(new)
        return _cloned(graph.result)


class _Graph:
    def __init__(
        self, forward: Forward, batch: Any, weights: Sequence[nn.Parameter], pool: Any
    ) -> None:
        self.batch, self.factor = _cloned(batch), torch.ones((), device=weights[0].device)
        self.graph, stream = torch.cuda.CUDAGraph(), _recording_stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(2):  # Libraries choose kernels and allocate on their first calls.
                self._run(forward, weights)
        with torch.cuda.graph(self.graph, pool, stream, capture_error_mode="thread_local"):
            self._run(forward, weights)

    def _run(self, forward: Forward, weights: Sequence[nn.Parameter]) -> None:
        loss, kept = forward(self.batch)
        gradients = torch.autograd.grad(loss * self.factor, weights, allow_unused=True)
        pairs = [pair for pair in zip(weights, gradients, strict=True) if pair[1] is not None]
        self.used = [weight for weight, _ in pairs]
        self.flat = torch.cat([gradient.flatten() for _, gradient in pairs])
        self.result = loss.detach(), kept


@cache
def _recording_stream() -> torch.cuda.Stream:
    """One for all trials, since cuBLAS keeps a workspace for each stream that it has seen."""
    return torch.cuda.Stream()


@contextmanager
def _holding(weights: Sequence[nn.Parameter], values: Sequence[torch.Tensor]) -> Iterator[None]:
    own = [weight.data for weight in weights]
    for weight, value in zip(weights, values, strict=True):
        weight.data = value
    try:
        yield
    finally:
        for weight, value in zip(weights, own, strict=True):
            weight.data = value


def _tensors(batch: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(batch) if isinstance(leaf, torch.Tensor)]


def _shapes(batch: Any) -> tuple[torch.Size, ...]:
    return tuple(tensor.shape for tensor in _tensors(batch))


def _cloned[T](tree: T) -> T:
    return tree_map_only(torch.Tensor, torch.Tensor.clone, tree)
