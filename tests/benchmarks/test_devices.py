"""The GPU path: traced on the meta device everywhere, and run where there is a GPU."""

import io
from contextlib import contextmanager, nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from benchmarks.runtime import Runtime
from benchmarks.training import backpropagation, conclude
from benchmarks.training.graphs import Graphs
from benchmarks.training.scaling import LossScaling

aten = torch.ops.aten
IMAGES = (
    "{use: digits, epochs: 7, batch_size: 600, model: {name: resnet, depth: 8, width: 4},"
    " augment: {crop: 1, flip: true, jitter: 0.1, cutout: 2}}"
)
MODES = [
    "adamw-cosine",
    "{use: sgd, average: 0.5}",
    "{use: roulette, args: {warmup_epochs: 1, replace_failing: false}}",
    "roulette-fast",
    "ror-sp",
    "one-shot",
]


@pytest.fixture
def around_steps(monkeypatch):
    """Opens a block around each interval's steps and the reading of their batches."""

    def around_steps(block):
        interval = LossScaling.interval

        @contextmanager
        def watched(*arguments):
            with interval(*arguments), block():
                yield

        monkeypatch.setattr(LossScaling, "interval", watched)

    return around_steps


class Trace(TorchDispatchMode):
    """The meta device has no values, so the host reads ones from it."""

    def __init__(self):
        super().__init__()
        self.in_steps, self.faults, self.operations = False, set(), 0

    @contextmanager
    def steps(self):
        self.in_steps = True
        yield
        self.in_steps = False

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [one for one in tree_leaves((args, kwargs)) if torch.is_tensor(one)]
        if not any(one.is_meta for one in tensors):
            return func(*args, **kwargs)
        self.operations += self.in_steps
        is_copy = func is aten.copy_.default
        if any(one.is_cpu and one.ndim for one in tensors) and not is_copy:
            self.faults.add(f"{func} mixes devices")
        is_scalar = func is aten._local_scalar_dense.default
        is_move = func is aten._to_copy.default and kwargs.get("device") == torch.device("cpu")
        if not (is_scalar or is_move or (is_copy and args[0].is_cpu)):
            return func(*args, **kwargs)
        if self.in_steps:
            self.faults.add(f"{func} waits for the device")
        ones = torch.ones(args[0].shape, dtype=kwargs.get("dtype", args[0].dtype))
        return ones.item() if is_scalar else args[0] if is_copy else ones


@pytest.fixture
def traced(monkeypatch, around_steps, begin):
    def traced(mode, task=IMAGES):
        monkeypatch.setattr(Runtime, "device", torch.device("meta"))
        with Trace() as trace:
            around_steps(trace.steps)
            strategy = begin(mode, task)
            while not strategy.done:
                strategy.advance()
        assert trace.operations > 100
        return trace.faults

    return traced


@pytest.mark.parametrize("mode", MODES)
def test_no_step_waits_for_the_device_or_mixes_devices(traced, mode):
    assert traced(mode) == set()


def test_the_trace_notices_a_host_sync(write, traced):
    write("def loss(logits, labels):\n    return logits.mean() / logits.max().item()", "loss.py")
    faults = traced("sgd", "{use: digits, epochs: 1, loss: 'loss.py:loss'}")
    assert faults == {"aten._local_scalar_dense.default waits for the device"}


@pytest.mark.gpu
@pytest.mark.parametrize("mode", MODES)
def test_no_step_waits_for_a_gpu(around_steps, train, mode):
    @contextmanager
    def refusing_syncs():
        torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")

    around_steps(refusing_syncs)
    assert not train(mode, IMAGES, gpus=1, precision="bf16").diverged


def losses(strategy):
    return [(epoch.train_loss, epoch.val_loss) for epoch in strategy.history.epochs]


CARELESS = """
    import torch

    class Rebinding(torch.optim.SGD):
        '''It rebinds the weights, and keeps the last gradients without copying them.'''

        def step(self):
            for weight in self.param_groups[0]["params"]:
                before = self.state[weight].get("before", weight.grad)
                weight.data = weight.data - 0.05 * (2 * weight.grad - before)
                self.state[weight]["before"] = weight.grad

    class Hooking(torch.optim.SGD):
        def __init__(self, params):
            super().__init__(params, lr=0.1)
            for weight in self.param_groups[0]["params"]:
                weight.register_hook(lambda gradient: gradient / 2)
"""


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("mode", "task", "precision", "replays"),
    [
        ("adamw", IMAGES, "fp32", True),
        ("adamw", IMAGES, "bf16", True),
        ("sgd", IMAGES, "fp16", True),
        ("sgd", "{use: digits, steps: 20, accumulate: 3}", "fp32", True),
        ("{use: sgd, closure: true}", IMAGES, "fp32", True),
        ("sgd", "{use: digits, epochs: 2, model: {name: efficientnet_b0}}", "fp32", True),
        ("{name: x, optimizer: 'careless.py:Rebinding'}", IMAGES, "fp32", True),
        ("{name: x, optimizer: 'careless.py:Hooking'}", IMAGES, "fp32", False),
    ],
)
def test_a_cuda_graph_gives_the_plain_passs_numbers(
    monkeypatch, write, train, mode, task, precision, replays
):
    write(CARELESS, "careless.py")
    # Compiled kernels round differently, so the graph records the plain ones.
    monkeypatch.setattr(backpropagation, "compiled_for_recording", nullcontext)
    replay, replayed = Graphs.replay, []
    monkeypatch.setattr(Graphs, "replay", lambda *given: replayed.append(1) or replay(*given))
    graphed = train(mode, task[:-1] + ", compile: true}", gpus=1, precision=precision)
    assert bool(replayed) == replays
    assert losses(graphed) == losses(train(mode, task, gpus=1, precision=precision))


@pytest.mark.gpu
@pytest.mark.parametrize("mode", MODES)
def test_resuming_on_a_gpu_changes_nothing(begin, train, mode):
    strategy = begin(mode, IMAGES, gpus=1, precision="bf16")
    strategy.advance()
    while not strategy.done:
        saved = io.BytesIO()
        torch.save(strategy.state_dict(), saved)
        strategy = begin(mode, IMAGES, gpus=1, precision="bf16")
        saved.seek(0)
        strategy.load_state_dict(torch.load(saved, "cpu", weights_only=True))
        strategy.advance()
    whole = train(mode, IMAGES, gpus=1, precision="bf16")
    assert losses(strategy) == losses(whole)
    assert conclude(strategy).metrics == conclude(whole).metrics


@pytest.mark.gpu
def test_fp32_on_a_gpu_follows_the_cpu(train):
    on_gpu, on_cpu = (train("sgd", IMAGES, gpus=gpus) for gpus in (1, 0))
    assert losses(on_gpu)[0] == pytest.approx(losses(on_cpu)[0], rel=1e-4)
