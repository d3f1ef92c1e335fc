import io
import json
import math
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn import functional

from benchmarks.errors import InputError
from benchmarks.suite import load_suite
from benchmarks.training import conclude
from benchmarks.workloads.batches import Sampling
from benchmarks.workloads.text.gpt import Gpt, attend
from benchmarks.workloads.text.layout import TextLayout
from tests.benchmarks.test_devices import around_steps, traced  # noqa: F401

CPU = torch.device("cpu")
EXAMPLES = Path(__file__).parents[3] / "docs/examples"
TASK = """{name: t, dataset: {text: a.txt}, steps: 40, eval_every: 10, batch_size: 4,
    model: {name: gpt, layers: 1, heads: 2, width: 16, context: 8, dropout: 0.1}}"""
UNIFORM = """
    import torch

    class Uniform(torch.nn.Module):
        def __init__(self, input_shape, outputs, context):
            super().__init__()
            self.logits = torch.nn.Parameter(torch.zeros(outputs))

        def forward(self, tokens):
            return self.logits.expand(*tokens.shape, -1)

    def last_only(input_shape, outputs, context):
        return torch.nn.Sequential(torch.nn.Embedding(outputs, 1), torch.nn.Flatten())
"""


@pytest.fixture
def counting(tmp_path, open_text):
    """A text whose every token is its own position."""
    np.arange(1000, dtype="<u2").tofile(tmp_path / "a.bin")
    return lambda **dataset: open_text(text="a.bin", **dataset)


def drawn(workload, size, count, *, seed=1, start=0):
    batches = islice(workload.batches(Sampling(size, seed, True, CPU), start), count)
    return [torch.cat(part) for part in zip(*(batch for batch, _ in batches), strict=True)]


def nanogpt():
    torch.manual_seed(0)
    return Gpt().build(TextLayout((64,), 65))


@pytest.mark.quick
def test_training_windows_cover_the_training_split_and_no_more(counting):
    inputs, targets = drawn(counting(), 5000, 2)
    assert torch.equal(inputs, inputs[:, :1] + torch.arange(8))
    assert torch.equal(targets, inputs + 1)
    assert (inputs.min(), targets.max()) == (0, 899)


@pytest.mark.quick
def test_a_window_follows_from_the_seed_and_its_number(counting):
    inputs = drawn(counting(), 12, 3)[0]
    assert torch.equal(drawn(counting(), 4, 6, start=3)[0], inputs[12:])
    assert not torch.equal(drawn(counting(), 12, 3, seed=2)[0], inputs)


@pytest.mark.quick
@pytest.mark.parametrize(("size", "seed"), [(1, 1), (500, 2)])
def test_evaluation_covers_the_same_tokens_whatever_the_trial(counting, size, seed):
    def targets(**dataset):
        batches = counting(**dataset).splits["val"].evaluation(Sampling(size, seed, True, CPU))
        return torch.cat([batch[1] for batch, _ in batches])

    assert targets().flatten().tolist() == [*range(901, 949)]
    assert targets(eval_tokens=24)[:, 0].tolist() == [901, 917, 933]


@pytest.mark.quick
def test_guessing_among_four_letters_of_two_bytes_is_one_bit_a_byte(write, begin):
    write("äöüß" * 100, "a.txt")
    write(UNIFORM, "m.py")
    task = "{name: t, dataset: {text: a.txt}, steps: 1, model: {name: 'm.py:%s', context: 8}}"
    assert begin("sgd", task % "Uniform").trainer.evaluate("test").compute() == pytest.approx(
        {"loss": math.log(4), "perplexity": 4, "bits_per_byte": 1}
    )
    with pytest.raises(InputError, match="Return logits for each next token"):
        begin("sgd", task % "last_only").advance()


@pytest.mark.quick
def test_the_default_gpt_has_nanogpts_size_and_initial_weights():
    model = nanogpt()
    assert sum(weight.numel() for weight in model.parameters()) == 804_096
    deviations = {name: weight.std().item() for name, weight in model.state_dict().items()}
    for name in ("head", "position_embedding", "blocks.3.attention_in", "blocks.0.mlp_in"):
        assert deviations[f"{name}.weight"] == pytest.approx(0.02, rel=0.03)
    for name in ("blocks.0.attention_out", "blocks.3.mlp_out"):
        assert deviations[f"{name}.weight"] == pytest.approx(0.02 / math.sqrt(8), rel=0.03)


@pytest.mark.quick
def test_a_prediction_depends_on_earlier_tokens_alone():
    tokens = torch.arange(64).repeat(2, 1)
    tokens[1, 40] = 0
    one, other = nanogpt()(tokens)
    assert ((one - other).abs().amax(1) > 1e-6).tolist() == [False] * 40 + [True] * 24


@pytest.mark.quick
@pytest.mark.parametrize("time", [5, 300])
def test_attention_is_torchs(time):
    projected = torch.randn(3, 2, 2, time, 4, dtype=torch.float64)
    expected = functional.scaled_dot_product_attention(*projected, is_causal=True)
    torch.testing.assert_close(attend(projected, 0).float(), expected.float())


def test_a_gpt_learns_a_text_and_resumes_exactly(write, begin, train):
    write("the quick brown fox jumps over the lazy dog\n" * 20, "a.txt")
    mode = "{use: adamw, args: {lr: 0.02}}"
    stopped, saved = begin(mode, TASK), io.BytesIO()
    stopped.advance()
    torch.save(stopped.state_dict(), saved)
    resumed = begin(mode, TASK)
    resumed.load_state_dict(torch.load(io.BytesIO(saved.getvalue())))
    while not resumed.done:
        resumed.advance()
    assert conclude(resumed).metrics == conclude(train(mode, TASK)).metrics
    assert resumed.history.epochs[-1].val_loss < 2  # Letter frequencies alone give 3.07.


def test_the_suite_for_a_gpu_steps_without_a_host_sync(tmp_path, traced, monkeypatch):  # noqa: F811
    (tmp_path / "tokens").mkdir()
    for split in ("train", "val"):
        np.arange(47_000, 50_257, dtype="<u2").tofile(tmp_path / "tokens" / f"{split}.bin")
    build, sizes = Gpt.build, []

    def without_memory(*arguments):
        with torch.device("meta"):
            model = build(*arguments)
        sizes.append(sum(weight.numel() for weight in model.parameters()))
        return model

    monkeypatch.setattr(Gpt, "build", without_memory)
    task = load_suite(str(EXAMPLES / "gpt-124m.yaml")).suite.tasks[0]
    short = task.model_dump(mode="json", exclude_defaults=True) | {"steps": 1, "accumulate": 2}
    assert traced("adamw", json.dumps(short)) == set()
    assert sizes == [12 * 12 * 768**2 + (50_304 + 1024 + 25) * 768] == [124_373_760]
