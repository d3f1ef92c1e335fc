"""Precision, batch-norm statistics and short budgets, where a fault gives a number and no error."""

import pytest
import torch
from torch import nn

from benchmarks.training import conclude

SMALL = "{use: digits, epochs: 3, batch_size: 32, model: {name: mlp, widths: [16]}}"


def val_losses(strategy):
    return [row.val_loss for row in strategy.history.epochs]


def test_a_diverging_scout_leaves_the_loss_scale_to_the_others(train):
    def with_rival(lr):
        rival = f"{{name: rival, optimizer: sgd, args: {{lr: {lr}}}}}"
        mode = f"{{use: ror-sp, args: {{candidates: [{rival}, ror-adam]}}}}"
        return train(mode, SMALL, precision="fp16")

    wild, idle = with_rival("1.0e+30"), with_rival(0)
    assert wild.history.scouts[0].scout_score is None
    assert val_losses(wild) == val_losses(idle)


def test_fp16_clips_an_optimizer_that_holds_some_weights_as_fp32_does(write, train):
    write(
        """
        import torch

        def head(model):
            return torch.optim.SGD(list(model.parameters())[-2:], lr=0.5)
        """,
        "head.py",
    )
    half, full = (
        train("{name: x, optimizer: 'head.py:head'}", SMALL, precision=precision)
        for precision in ("fp16", "fp32")
    )
    assert val_losses(half) == pytest.approx(val_losses(full), rel=0.02)
    assert val_losses(full)[-1] < 0.95 * val_losses(full)[0]


@pytest.mark.quick
def test_fp32_switches_tf32_off(begin, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    begin("sgd", precision="fp32")
    assert not torch.backends.cudnn.allow_tf32
    assert not torch.backends.cuda.matmul.allow_tf32


@pytest.mark.quick
def test_schedule_free_is_scored_with_the_statistics_of_its_scored_weights(write, train):
    write(
        """
        import torch
        from torch import nn

        class Normed(nn.Module):
            def __init__(self, shape, outputs):
                super().__init__()
                self.layer, self.norm = nn.Linear(64, outputs), nn.BatchNorm1d(outputs)
                self.register_buffer("inputs", torch.zeros(1150, 64))

            def forward(self, images):
                if self.training:
                    self.inputs.copy_(images.flatten(1))
                return self.norm(self.layer(images.flatten(1)))
        """,
        "normed.py",
    )
    strategy = train(
        "{name: x, optimizer: schedule-free, args: {lr: 0.1}}",
        "{use: digits, epochs: 6, batch_size: 1150, model: 'normed.py:Normed'}",
    )
    kept = conclude(strategy).weights
    outputs = nn.functional.linear(kept["inputs"], kept["layer.weight"], kept["layer.bias"])
    measured = kept["norm.running_var"], kept["norm.running_mean"]
    torch.testing.assert_close(measured, torch.var_mean(outputs, 0), rtol=1e-4, atol=1e-4)


@pytest.mark.quick
def test_the_roulette_draws_on_a_task_of_three_epochs(train):
    strategy = train("roulette", "{use: digits, epochs: 3}")
    switches = [event.member for event in strategy.history.events if event.kind == "switch"]
    assert switches[0] == "sgd"
    assert len(set(switches)) > 3
