"""Fine-tune a pretrained text encoder on CSV files of texts and labels."""

import random
from pathlib import Path

import torch
from torch import nn
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, AutoTokenizer, logging

from benchmarks import Workload
from benchmarks.workloads.tables.reading import read_columns, reading

logging.disable_progress_bar()

PASS_IN_TOKENS = 64
"""One more pass through the encoder costs a CPU about as much as this many tokens."""


class Classifier(nn.Module):
    """A new linear head on the mean of the encoder's token vectors."""

    def __init__(self, checkpoint: str, classes: int) -> None:
        super().__init__()
        self.encoder = AutoModel.from_pretrained(checkpoint, dtype=torch.float32)
        self.head = nn.Linear(self.encoder.config.hidden_size, classes)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        # One look-up for all groups: each would fill a gradient as large as the vocabulary's table.
        embedded = self.encoder.get_input_embeddings()(input_ids)
        groups = like_lengths(attention_mask)
        means = [
            self.encode(embedded[rows, :length], attention_mask[rows, :length])
            for rows, length in groups
        ]
        order = torch.cat([rows for rows, _ in groups])
        return self.head(torch.cat(means)[order.argsort()])

    def encode(self, embedded: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        tokens = self.encoder(inputs_embeds=embedded, attention_mask=mask).last_hidden_state
        return (tokens * mask.unsqueeze(-1)).sum(1) / mask.sum(1, keepdim=True)


def like_lengths(mask: torch.Tensor) -> list[tuple[torch.Tensor, int]]:
    """A batch's rows in groups, each with the length of its longest text.

    Most of a batch can be padding, and a CPU pays for every token. A GPU gets the batch whole.
    """
    if not mask.is_cpu:
        return [(torch.arange(len(mask), device=mask.device), mask.shape[1])]
    lengths, order = mask.sum(1).sort(descending=True, stable=True)

    def split(start: int, end: int) -> list[tuple[torch.Tensor, int]]:
        rest = lengths[start:end]
        saved, cut = ((rest[0] - rest) * torch.arange(len(rest), 0, -1)).max(0)
        if saved <= PASS_IN_TOKENS:
            return [(order[start:end], int(rest[0]))]
        return split(start, start + int(cut)) + split(start + int(cut), end)

    return split(0, len(mask))


def read(file: Path, text: str, label: str) -> list[tuple[str, str]]:
    """Texts with their labels. This is the reader of tasks on tables, so Parquet works too."""
    with reading(file):
        columns = read_columns(file, [text, label], "utf-8")
        columns[label].refuse(columns[label].missing, "is no label. Fill it in or remove the row")
        numbers, names = columns[label].levels("merge", of_feature=False)
    return list(zip(columns[text].text.to_pylist(), [names[int(n)] for n in numbers], strict=True))


def loss(model: Classifier, batch: dict) -> torch.Tensor:
    logits = model(batch["input_ids"], batch["attention_mask"])
    return nn.functional.cross_entropy(logits, batch["labels"])


def metrics(model: Classifier, batch: dict) -> dict:
    """With `loss` among them, evaluation takes one forward pass and not two."""
    logits = model(batch["input_ids"], batch["attention_mask"])
    return {
        "loss": nn.functional.cross_entropy(logits, batch["labels"]),
        "accuracy": (logits.argmax(1) == batch["labels"]).float().mean(),
    }


def build(
    train: str,
    test: str,
    text: str = "text",
    label: str = "label",
    checkpoint: str = "sentence-transformers/all-MiniLM-L6-v2",
    max_tokens: int = 128,
    validation: float = 0.05,
) -> Workload:
    known, held_out = read(Path(train), text, label), read(Path(test), text, label)
    classes = {name: number for number, name in enumerate(sorted({name for _, name in known}))}
    if unseen := {name for _, name in held_out} - classes.keys():
        raise ValueError(f"{test} has the label {min(unseen)!r}, which {train} lacks")
    random.Random(0).shuffle(known)
    held = max(1, round(validation * len(known)))
    tokenizer = AutoTokenizer.from_pretrained(checkpoint)

    def examples(rows: list) -> list:
        encoded = tokenizer([words for words, _ in rows], truncation=True, max_length=max_tokens)
        return list(zip(encoded["input_ids"], [classes[name] for _, name in rows], strict=True))

    def by_length(rows: list) -> list:
        """Order does not change a score, and texts of like length need little padding."""
        return sorted(examples(rows), key=lambda example: len(example[0]))

    def collate(batch: list) -> dict:
        """Pad to this batch's longest text."""
        ids = [torch.tensor(tokens) for tokens, _ in batch]
        return {
            "input_ids": pad_sequence(ids, True, tokenizer.pad_token_id),
            "attention_mask": pad_sequence([torch.ones_like(one) for one in ids], True),
            "labels": torch.tensor([number for _, number in batch]),
        }

    return Workload(
        train=examples(known[held:]),
        val=by_length(known[:held]),
        test=by_length(held_out),
        collate_fn=collate,
        model=lambda: Classifier(checkpoint, len(classes)),
        loss=loss,
        metrics=metrics,
    )
