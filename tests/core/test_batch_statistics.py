import pytest
import torch
from torch import nn

from roulette_core import Resampling, ResamplingSettings, measure_batch_statistics

pytestmark = pytest.mark.quick

BATCHES = torch.randn(4, 32, 3, generator=torch.Generator().manual_seed(0)) + 2


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.Dropout(), nn.BatchNorm1d(4), nn.Linear(4, 1))


def test_opaque_batches_give_the_plain_mean_of_their_statistics_without_dropout():
    model = network()
    measure_batch_statistics(model, [{"x": x} for x in BATCHES], lambda batch: model(batch["x"]))
    hidden = model[0](BATCHES).detach()
    torch.testing.assert_close(model[2].running_mean, hidden.mean((0, 1)))
    torch.testing.assert_close(model[2].running_var, hidden.var(1).mean(0))
    assert (model[1].training, model[2].momentum) == (True, 0.1)


def test_frozen_norms_keep_their_statistics_and_a_model_in_evaluation_mode_is_refused():
    model = network()
    model[2].eval()
    measure_batch_statistics(model, BATCHES)
    assert not model[2].running_mean.any()
    with pytest.raises(ValueError, match="before calling"):
        measure_batch_statistics(model.eval(), BATCHES)


def test_resampling_scores_and_keeps_schedule_free_with_its_own_statistics():
    model, scored = network(), []

    def train_epoch(optimizer, epoch):
        model.train()
        for batch in BATCHES:
            optimizer.zero_grad()
            model(batch).square().mean().backward()
            optimizer.step()

    def score():
        model.eval()
        scored.append(model[2].running_mean.clone())
        return len(scored)

    settings = ResamplingSettings(candidates=[{"name": "schedule-free", "args": {"lr": 0.1}}])
    assert Resampling(model, settings, train_epoch=train_epoch, score=score).run_round().kept
    torch.testing.assert_close(scored[-1], model[0](BATCHES[:-1]).detach().mean((0, 1)))
    assert torch.equal(model[2].running_mean, scored[-1])
