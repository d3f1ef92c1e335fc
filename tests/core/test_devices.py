"""What a step and a load cost on a GPU, counted on the meta device."""

import os
import subprocess
import sys
from collections import Counter

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from roulette_core import Member, Roulette, build_optimizer
from roulette_core.optimizers.loading import map_tensors
from roulette_core.roulette.parking import lacks_room

PAPER = ["sgd", "adam", "adamw", "nadam", "ranger", "adan", "lion"]


class Launches(TorchDispatchMode):
    """Counts kernels. A host sync raises, since a meta tensor has no value to read."""

    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves(args) if isinstance(leaf, torch.Tensor)]
        if any(tensor.is_meta for tensor in tensors) and not operation.is_view:
            assert all(tensor.is_meta or tensor.ndim == 0 for tensor in tensors), operation
            lists = [arg for arg in args if isinstance(arg, list) and torch.is_tensor(arg[0])]
            # CUDA takes a list in one launch only if its operands lie alike in memory.
            alike = all(len({layout(t) for t in row}) == 1 for row in zip(*lists, strict=True))
            self.counts[str(operation)] += 1 if alike else len(lists[0])
        return operation(*args, **(kwargs or {}))


def layout(tensor):
    return tuple(step for step, size in zip(tensor.stride(), tensor.shape, strict=True) if size > 1)


def resnet_110():
    """Its 335 tensors at width 64, channels-last, with gradients."""
    kernels = [(64, 3, 3, 3), (128, 64, 1, 1), (256, 128, 1, 1)]
    kernels += [(width, width, 3, 3) for width in (64, 128, 256) for _ in range(36)]
    shapes = [shape for kernel in kernels for shape in (kernel, kernel[:1], kernel[:1])]
    params = []
    for shape in [*shapes, (100, 256), (100,)]:
        order = torch.channels_last if len(shape) == 4 else torch.contiguous_format
        params.append(nn.Parameter(torch.empty(shape, device="meta", memory_format=order)))
        params[-1].grad = torch.empty_like(params[-1])
    assert len(params) == 335
    return params


def small(dtype=torch.float32, device="meta"):
    params = list(nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)).to(device, dtype).parameters())
    for param in params:
        param.grad = torch.ones_like(param)
    return params


@pytest.mark.parametrize("name", PAPER)
def test_a_step_of_the_papers_pool_takes_few_launches_and_no_sync(name):
    optimizer = Roulette(
        resnet_110(), steps_per_epoch=9, pool=[name], warmup_epochs=0, skip_nonfinite=False
    )
    for _ in range(2):
        optimizer.step()
    with Launches() as launches:
        optimizer.step()
    assert 0 < launches.counts.total() <= 30, launches.counts


@pytest.mark.quick
@pytest.mark.parametrize("name", [*PAPER, "ror-lamb", "ror-muon", "ror-rmsprop", "ademamix"])
def test_no_step_syncs_at_the_start_or_after_a_load(name):
    optimizer, resumed = (build_optimizer(name, small()) for _ in range(2))
    with Launches():
        optimizer.step()
    on_host = map_tensors(lambda t: torch.ones_like(t, device="cpu"), optimizer.state_dict())
    resumed.load_state_dict(on_host)
    with Launches() as launches:
        resumed.step()
    assert launches.counts.total() > 0


@pytest.mark.quick
@pytest.mark.filterwarnings("error")
def test_loading_keeps_float32_state_of_bfloat16_weights(through_file):
    class Exact(torch.optim.SGD):
        def step(self):
            for param in self.param_groups[0]["params"]:
                self.state[param]["sum"] = torch.full(param.shape, 1.001)

    for member, key in ((Member.model_validate(Exact), "sum"), ("nadam", "mu_product")):
        saved, loaded = (build_optimizer(member, small(torch.bfloat16, "cpu")) for _ in range(2))
        saved.step()
        loaded.load_state_dict(through_file(saved.state_dict()))
        for before, after in zip(saved.state.values(), loaded.state.values(), strict=True):
            assert after[key].dtype == torch.float32
            assert torch.equal(after[key], before[key])


@pytest.mark.quick
@pytest.mark.filterwarnings("ignore:Optimizer.load_state_dict currently casts")
def test_state_follows_weights_whose_type_has_changed(through_file):
    saved = build_optimizer("adamw", small(torch.float32, "cpu"))
    saved.step()
    loaded = build_optimizer("adamw", small(torch.float64, "cpu"))
    loaded.load_state_dict(through_file(saved.state_dict()))
    loaded.step()
    assert {state["exp_avg"].dtype for state in loaded.state.values()} == {torch.float64}


def test_a_cpu_that_onednn_is_held_to_avx2_on_has_no_bf16():
    code = "from roulette_core.optimizers.kernels import cpu_has_bf16; print(cpu_has_bf16())"
    capped = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    assert subprocess.check_output([sys.executable, "-c", code], env=capped) == b"False\n"


@pytest.mark.quick
def test_idle_state_leaves_only_a_gpu_that_could_not_hold_another_member():
    gigabyte = 2**30
    assert not lacks_room(weights=gigabyte // 9, peak=5 * gigabyte, available=16 * gigabyte)
    assert lacks_room(weights=gigabyte // 2, peak=10 * gigabyte, available=16 * gigabyte)


@pytest.mark.quick
def test_idle_state_otherwise_stays_on_its_device():
    optimizer = Roulette(small(), total_steps=30, skip_nonfinite=False)
    for _ in range(30):
        optimizer.step()
    members = optimizer.member_optimizers().values()
    held = tree_leaves([list(member.state.values()) for member in members])
    assert len(members) == 6
    assert all(tensor.is_meta for tensor in held if getattr(tensor, "ndim", 0))


@pytest.mark.quick
@pytest.mark.parametrize("name", ["ranger", "adan", "lion"])
def test_the_flat_step_gives_channels_last_kernels_the_plain_layouts_weights(name, through_file):
    def trained(order):
        generator = torch.Generator().manual_seed(0)
        shapes = [(4, 3, 3, 3), (4,), (5, 4, 1, 1), (2, 5, 3, 2)]

        def drawn(shape):
            tensor = torch.randn(shape, generator=generator)
            return tensor.contiguous(memory_format=order) if len(shape) == 4 else tensor

        params = [nn.Parameter(drawn(shape)) for shape in shapes]
        optimizer = build_optimizer(name, params)
        for step in range(12):
            for param in params:
                param.grad = drawn(param.shape)
            optimizer.step()
            if step == 6:
                optimizer.load_state_dict(through_file(optimizer.state_dict()))
        return params

    expected = trained(torch.contiguous_format)
    torch.testing.assert_close(trained(torch.channels_last), expected, atol=0, rtol=0)
