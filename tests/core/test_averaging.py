import copy

import pytest
import torch
from torch import nn
from torch.optim.swa_utils import update_bn

from roulette_core import WeightAverage

pytestmark = pytest.mark.quick


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.5), nn.Linear(4, 2))


def wander(model, average, steps=5):
    """Move the weights at random, with a forward pass at each step. Gives the path."""
    path = []
    for _ in range(steps):
        model(torch.randn(8, 3, dtype=model[0].weight.dtype))
        for weight in model.parameters():
            weight.data += torch.randn_like(weight)
        average.update()
        path.append(model[0].weight.detach().clone())
    return torch.stack(path)


def batches():
    return list(torch.randn(4, 8, 3, generator=torch.Generator().manual_seed(1)))


@pytest.mark.parametrize(("window", "shares"), [(1, [1, 1, 1, 1, 1]), (0.5, [1, 2, 3, 4, 5])])
def test_the_average_weighs_step_t_by_a_power_of_t(window, shares):
    model = network()
    average = WeightAverage(model, window)
    path, shares = wander(model, average), torch.tensor(shares) / sum(shares)
    with average.applied(batches()):
        torch.testing.assert_close(model[0].weight, torch.einsum("t,tij->ij", shares, path))


def test_batch_statistics_are_those_that_torch_measures_for_the_averaged_weights():
    model = network()
    average = WeightAverage(model, 1)
    wander(model, average)
    with average.applied([(inputs, "labels") for inputs in batches()]):
        twin = copy.deepcopy(model)
        update_bn(batches(), twin)
        torch.testing.assert_close(model[1].running_mean, twin[1].running_mean)
        torch.testing.assert_close(model[1].running_var, twin[1].running_var)


def test_the_model_and_the_random_stream_come_back_untouched_even_after_an_error():
    model = network()
    average = WeightAverage(model)
    wander(model, average)
    before, random_state = copy.deepcopy(model.state_dict()), torch.get_rng_state()
    with pytest.raises(KeyError), average.applied(batches()):
        raise KeyError
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert all(module.training for module in model.modules())
    assert model[1].momentum == 0.1


def test_stale_batch_statistics_are_refused():
    model = network()
    average = WeightAverage(model)
    wander(model, average)
    with pytest.raises(ValueError, match="Pass training batches"), average.applied():
        pass


def test_a_frozen_norm_keeps_its_statistics():
    model = network()
    model[1].running_mean += 7
    model[1].eval()
    average = WeightAverage(model)
    wander(model, average)
    with average.applied(batches()):
        assert model[1].running_mean.tolist() == [7] * 4


def test_small_shares_of_half_precision_weights_are_not_rounded_away():
    model = nn.Linear(1, 1, bias=False).bfloat16()
    average = WeightAverage(model, 1)
    for value in [1.0] * 500 + [2.0] * 500:
        nn.init.constant_(model.weight, value)
        average.update()
    with average.applied():
        assert model.weight.item() == 1.5


def test_a_saved_average_goes_on_as_it_would_have(through_file):
    model = network()
    average = WeightAverage(model)
    wander(model, average)
    resumed = WeightAverage(model)
    resumed.load_state_dict(through_file(average.state_dict()))
    model[0].weight.data += 1
    average.update()
    resumed.update()
    torch.testing.assert_close(resumed.state_dict(), average.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("window", [0, -1, 0.999, 1.5, float("nan")])
def test_a_window_that_is_no_share_is_refused(window):
    with pytest.raises(ValueError, match="share of the steps"):
        WeightAverage(network(), window)
