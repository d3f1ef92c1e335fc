"""Measuring batch normalisation's statistics for weights other than those that trained."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm, _NormBase

MEASURED_BATCHES = 16
"""Batch normalisation's usual momentum of 0.1 averages over about as many."""


def tracking_norms(model: nn.Module) -> list[_NormBase]:
    """The layers that keep running statistics."""
    return [m for m in model.modules() if isinstance(m, _NormBase) and m.track_running_stats]


@torch.no_grad()
def measure_batch_statistics(
    model: nn.Module,
    batches: Iterable[Any],
    forward: Callable[[Any], Any] | None = None,
    *,
    norms: Sequence[_NormBase] | None = None,
) -> None:
    """Replace the running statistics by those of the model's present weights, with dropout off.

    It takes the first 16 batches. A batch is the model's input, or a sequence that starts with
    it; `forward(batch)` runs the model on any other kind. `norms` defaults to those in training
    mode, so frozen ones keep their statistics. Training never reads what this changes.

    >>> model = nn.BatchNorm1d(1)
    >>> measure_batch_statistics(model, [torch.tensor([[1.0], [5.0]])])
    >>> model.running_mean.item(), model.running_var.item()
    (3.0, 8.0)
    """
    if norms is None:
        norms = [norm for norm in tracking_norms(model) if norm.training]
        if not model.training and not norms and tracking_norms(model):
            raise ValueError(
                "in evaluation mode every norm looks frozen. Measure before calling model.eval()."
            )
    if not norms:
        return
    first = list(islice(batches, MEASURED_BATCHES))
    if not first:
        raise ValueError(
            "these weights need batch statistics of their own. Pass training batches, as in "
            "average.applied(loader) or measure_batch_statistics(model, loader)."
        )
    with _measuring(model, norms):
        for batch in first:
            (forward or partial(_forward, model, norms[0]))(batch)


@contextmanager
def recording_calls(model: nn.Module) -> Iterator[deque[Callable[[], Any]]]:
    """Collects the latest calls of the model in training mode, each ready to be made again."""
    calls: deque[Callable[[], Any]] = deque(maxlen=MEASURED_BATCHES + 1)
    device = next(model.parameters()).device.type

    def record(_: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        call = partial(model, *args, **kwargs)
        if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
            call = torch.autocast(device, torch.get_autocast_dtype(device))(call)
        if model.training:
            calls.append(call)

    with model.register_forward_pre_hook(record, prepend=True, with_kwargs=True):
        yield calls


def _forward(model: nn.Module, norm: Any, batch: Any) -> None:
    inputs = batch[0] if isinstance(batch, Sequence) else batch
    model(inputs.to(norm.running_mean.device))


@contextmanager
def _measuring(model: nn.Module, norms: Sequence[_NormBase]) -> Iterator[None]:
    """Batch norms take a plain mean over the batches. Instance norms keep their momentum."""
    calls: Counter[nn.Module] = Counter()

    def weigh_equally(norm: Any, _: Any) -> None:
        # momentum=None does the same, with a host sync for each layer and batch.
        calls[norm] += 1
        norm.momentum = 1 / calls[norm]

    with ExitStack() as undo:
        for module in model.modules():
            undo.callback(setattr, module, "training", module.training)
        model.eval()
        for norm in norms:
            norm.training = True
            if isinstance(norm, _BatchNorm):
                norm.reset_running_stats()
                undo.callback(setattr, norm, "momentum", norm.momentum)
                undo.enter_context(norm.register_forward_pre_hook(weigh_equally))
        yield
