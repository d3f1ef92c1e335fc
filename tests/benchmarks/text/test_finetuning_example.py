"""docs/examples/finetune, on a small generated checkpoint in place of the hub's."""

import json
from importlib.metadata import version
from pathlib import Path

import pytest
import torch

from benchmarks.errors import InputError
from benchmarks.training import conclude
from ray_jobs import run

EXAMPLE = Path(__file__).parents[3] / "docs/examples/finetune/finetune.py"
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "card", "fee", "my", ","]
ROWS = "".join(f'"{"my " * (n % 5)},\n{word}",{word}s\n' for n in range(20) for word in WORDS[5:7])
ARGS = {"train": "train.csv", "test": "test.csv", "checkpoint": "bert"}
TASK = json.dumps(
    {"name": "t", "workload": f"{EXAMPLE}:build", "args": ARGS, "epochs": 6, "batch_size": 8}
)


@pytest.fixture(autouse=True)
def published(tmp_path, write):
    from transformers import BertConfig, BertModel, BertTokenizer

    for name in ("train.csv", "test.csv"):
        write(f"text,label\n{ROWS}", name)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    model = BertModel(BertConfig(vocab_size=len(WORDS), num_hidden_layers=1, **sizes))
    model.save_pretrained(tmp_path / "bert")
    vocabulary = {word: number for number, word in enumerate(WORDS)}
    BertTokenizer(vocabulary).save_pretrained(tmp_path / "bert")
    return model


def test_it_learns_the_labels(train):
    outcome = conclude(train("{use: adamw, args: {lr: 0.01}}", TASK))
    assert {(row.split, row.metric): row.value for row in outcome.metrics}[
        "test-last", "accuracy"
    ] == 1


def test_a_study_of_it_records_its_files_and_its_library(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    suite = {"seeds": 1, "tuning": False, "tasks": [json.loads(TASK)], "modes": ["adamw"]}
    inputs = json.loads(run(suite, no_ray=True).trials["inputs"][0])
    assert {"train.csv", "test.csv"} <= inputs["files"].keys()
    assert inputs["packages"]["transformers"].startswith(version("transformers"))


def test_a_seed_pairs_the_head_and_the_dropout(begin, published):
    def started(optimizer, seed):
        strategy = begin(f"{{use: {optimizer}, args: {{lr: 0}}}}", TASK, seed=seed)
        strategy.advance()
        return strategy.trainer.model, strategy.history.epochs[0].train_loss

    (one, loss), (same, same_loss), (other, _) = map(
        started, ["sgd", "adamw", "sgd"], [1, 1, 2], strict=True
    )
    assert loss == same_loss
    assert torch.equal(one.head.weight, same.head.weight)
    assert not torch.equal(one.head.weight, other.head.weight)
    torch.testing.assert_close(other.encoder.state_dict(), published.state_dict())


def test_a_batch_is_padded_to_its_own_longest_text(begin):
    trainer = begin("sgd", TASK).trainer
    batches = [batch for batch, _ in trainer.workload.splits["test"].evaluation(trainer.sampling)]
    assert [batch["input_ids"].shape[1] for batch in batches] == [4, 5, 6, 7, 8]


def test_grouping_texts_by_length_saves_padding_and_keeps_the_gradient(begin):
    model = begin("sgd", TASK).trainer.model.eval()
    lengths = torch.tensor([3, 60, 4, 2, 25, 3, 24, 4] * 2)
    mask = (torch.arange(60) < lengths[:, None]).long()
    tokens = torch.randint(1, len(WORDS), mask.shape) * mask

    def with_gradients(logits):
        model.zero_grad()
        torch.nn.functional.cross_entropy(logits, lengths % 2).backward()
        return logits, {name: weight.grad for name, weight in model.named_parameters()}

    states = model.encoder(tokens, attention_mask=mask).last_hidden_state
    whole = with_gradients(model.head((states * mask[..., None]).sum(1) / lengths[:, None]))
    shapes = []
    model.encoder.register_forward_hook(lambda _, __, out: shapes.append(out[0].shape[:2]))
    torch.testing.assert_close(with_gradients(model(tokens, mask)), whole)
    assert shapes == [(2, 60), (4, 25), (10, 4)]


@pytest.mark.parametrize(
    ("row", "message"), [("card,", "data row 41: '' is no label"), ("card,loans", "'loans', which")]
)
def test_a_faulty_test_file_is_refused(begin, write, row, message):
    write(f"text,label\n{ROWS}{row}\n", "test.csv")
    with pytest.raises(InputError, match=message):
        begin("sgd", TASK)
