"""A task on text, as a workload: predicting each next token."""

import math
from typing import TYPE_CHECKING, Any

import torch
from torch import nn
from torch.nn import functional

from benchmarks.errors import InputError
from benchmarks.paths import Paths
from benchmarks.plugins import is_plugin
from benchmarks.settings import refusal
from benchmarks.workloads.evaluation import Evaluation, Means
from benchmarks.workloads.factory import WorkloadFactory
from benchmarks.workloads.models import ModelSpec, build_model
from benchmarks.workloads.text.gpt import MOST_CONTEXT
from benchmarks.workloads.text.layout import TextLayout
from benchmarks.workloads.text.source import MOST_VOCABULARY, TextSource
from benchmarks.workloads.text.windows import TokenBatch, Windows
from benchmarks.workloads.workload import Workload
from roulette_core import Direction

if TYPE_CHECKING:
    from benchmarks.task import Task

_DIRECTIONS: dict[str, Direction] = {"loss": "min", "perplexity": "min", "bits_per_byte": "min"}


class TextFactory(WorkloadFactory):
    noun = "text"
    keys = frozenset({"dataset", "model"})

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        assert task.model is not None
        self._model = task.model
        if task.model.name != "gpt" and not is_plugin(task.model.name):
            raise refusal(f"{task.model.name} takes no text. Choose gpt, or your own", "model")
        context = task.model.args.get("context")
        if type(context) is not int or not 1 <= context <= MOST_CONTEXT:
            raise refusal(f"give `context`, the tokens in a window: 1 to {MOST_CONTEXT:,}", "model")

    @property
    def directions(self) -> dict[str, Direction]:
        return _DIRECTIONS

    @property
    def suits_half_precision(self) -> bool:
        return True

    def prepare(self, paths: Paths) -> str:
        return LanguageModelling(self.dataset, self._model, paths).fingerprint()

    def open(self, paths: Paths, seed: int, device: torch.device) -> Workload:
        return LanguageModelling(self.dataset, self._model, paths)


class LanguageModelling(Workload):
    lists_its_metrics = True

    def __init__(self, source: TextSource, model: ModelSpec, paths: Paths) -> None:
        corpus, context = source.open(paths), model.args["context"]
        spans = source.splits(corpus)
        for split, span in spans.items():
            if len(span) <= context:
                raise InputError(
                    f"{source.title} is too short: its {split} split has {len(span):,} of its "
                    f"{len(corpus.tokens):,} tokens, and a context of {context:,} needs "
                    f"{context + 1:,}. Give more text or a shorter `context`, or change the "
                    "shares `val` and `test`"
                )
        vocabulary = source.vocabulary or corpus.vocabulary
        if not 2 <= corpus.vocabulary <= min(vocabulary, MOST_VOCABULARY):
            raise InputError(
                f"{source.title} has a vocabulary of {corpus.vocabulary:,}, and the model takes 2 "
                f"to {source.vocabulary or MOST_VOCABULARY:,}. Check `text` and `vocabulary`"
            )
        self.fits_a_cuda_graph = not is_plugin(model.name)
        layout: Any = TextLayout((context,), vocabulary)
        train, val, test = (Windows(corpus, s, context, source.eval_tokens) for s in spans.values())
        super().__init__(
            train=train,
            val=val,
            test=test,
            model=lambda: build_model(model, layout, paths),
            loss=lambda model, batch: _next_token_loss(model, batch, vocabulary),
            directions=_DIRECTIONS,
            fingerprint=corpus.fingerprint,
        )

    def evaluation(self, only: str | None = None) -> Evaluation:
        return _TextScores(self.loss)


class _TextScores(Means):
    _tokens = 0
    _text_bytes: Any = 0

    def update(self, model: nn.Module, batch: TokenBatch, weight: float) -> None:
        super().update(model, batch, weight)
        _, targets, *text_bytes = batch
        self._tokens += targets.numel()
        self._text_bytes += sum(text_bytes)

    def compute(self) -> dict[str, float]:
        loss = super().compute()["loss"]
        scores = {"loss": loss, "perplexity": torch.tensor(loss, dtype=torch.float64).exp().item()}
        if self._text_bytes:
            scores["bits_per_byte"] = loss * self._tokens / int(self._text_bytes) / math.log(2)
        return scores


def _next_token_loss(model: nn.Module, batch: TokenBatch, vocabulary: int) -> torch.Tensor:
    inputs, targets, *_ = batch
    output = model(inputs)
    logits = getattr(output, "logits", output)  # As a model of transformers returns them.
    shape = tuple(getattr(logits, "shape", ()))
    if shape[:-1] != inputs.shape or shape[-1] < vocabulary:
        raise InputError(
            f"the model returned {f'shape {shape}' if shape else type(output).__name__}. Return "
            f"logits for each next token, of shape {(*inputs.shape, vocabulary)}"
        )
    return functional.cross_entropy(logits.flatten(0, 1).float(), targets.flatten())
