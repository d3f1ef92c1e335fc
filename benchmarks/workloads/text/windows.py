"""A split of a text as batches of windows: runs of tokens, each with the token that follows."""

import itertools
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch

from benchmarks.streams import stream_seed
from benchmarks.workloads.batches import Batches, Sampling, Weighted
from benchmarks.workloads.text.corpus import Corpus

_DRAWN_AT_ONCE = 4096
_EVALUATED_TOKENS = 2048
_EVALUATED_LOGITS = 1 << 24

type TokenBatch = tuple[torch.Tensor, ...]
"""Inputs, and each one's next token. An evaluation adds the targets' size as UTF-8, if known."""


class Windows(Batches):
    def __init__(self, corpus: Corpus, span: range, context: int, eval_tokens: int) -> None:
        self._corpus, self._span, self._context = corpus, span, context
        self._whole = (len(span) - 1) // context
        self._evaluated = min(self._whole, max(1, eval_tokens // context))

    def per_epoch(self, sampling: Sampling) -> int:
        return max(1, self._whole // sampling.batch_size)

    def training(self, sampling: Sampling, start: int) -> Iterator[Weighted]:
        """A window follows from its number, so batch size and accumulation only regroup them."""

        @lru_cache(maxsize=1)
        def starts(block: int) -> list[int]:
            # Unlike Generator's, RandomState's stream is frozen across NumPy releases.
            random = np.random.RandomState(stream_seed(sampling.seed, "order", block))
            ends = self._span.start, self._span.stop - self._context
            return random.randint(*ends, _DRAWN_AT_ONCE, np.int64).tolist()

        size = sampling.batch_size
        for number in itertools.count(start):
            first = size * (number if sampling.reshuffle else number % self.per_epoch(sampling))
            places = (divmod(window, _DRAWN_AT_ONCE) for window in range(first, first + size))
            yield self._batch([starts(block)[at] for block, at in places], sampling.device), size

    def evaluation(self, sampling: Sampling) -> Iterator[Weighted]:
        """Windows that do not overlap: all of them, or as many as allowed, evenly spread."""
        chosen = np.arange(self._evaluated) * self._whole // self._evaluated
        all_starts = (self._span.start + chosen * self._context).tolist()
        tokens = min(_EVALUATED_TOKENS, _EVALUATED_LOGITS // self._corpus.vocabulary)
        size = max(sampling.batch_size, tokens // self._context)
        for at in range(0, len(all_starts), size):
            starts = all_starts[at : at + size]
            batch = self._batch(starts, sampling.device)
            if text_bytes := self._corpus.bytes_in([start + 1 for start in starts], self._context):
                batch += (torch.full((), text_bytes, device=sampling.device),)
            yield batch, len(starts)

    def _batch(self, starts: list[int], device: torch.device) -> TokenBatch:
        windows = self._corpus.tokens.windows(starts, self._context + 1)
        both = torch.from_numpy(np.stack([windows[:, :-1], windows[:, 1:]]))
        if device.type == "cuda":
            both = both.pin_memory()  # A copy from ordinary memory makes the host wait.
        return both.to(device, non_blocking=True).unbind()
