"""Optimizers and models as people really write them."""

import io

import numpy as np
import pytest
import torch

pytestmark = pytest.mark.quick

HIDING = {
    "a wrapper": """
        class Mine(torch.optim.SGD):
            def __init__(self, params):
                super().__init__(params)
                self.inner = torch.optim.Adam(self.param_groups[0]["params"])

            def step(self):
                self.inner.step()
    """,
    "an attribute": """
        class Mine(torch.optim.SGD):
            steps = 0

            def step(self):
                self.steps += 1
                super().step()
    """,
    "a generator": """
        class Mine(torch.optim.SGD):
            def __init__(self, params):
                super().__init__(params)
                self.noise = torch.Generator()

            def step(self):
                self.param_groups[0]["params"][0].data += torch.rand((), generator=self.noise)
    """,
    "an attribute of a weight": """
        class Mine(torch.optim.SGD):
            def step(self):
                for weight in self.param_groups[0]["params"]:
                    weight.total = getattr(weight, "total", 0) + weight.grad
    """,
}
MINE = "{name: mine, optimizer: 'mine.py:Mine'}"
SPARSE = """
    import torch
    from torch import nn

    class Bag(nn.EmbeddingBag):
        def forward(self, images):
            return super().forward((images.flatten(1) > 0) * 64 + torch.arange(64))

    def build(shape, outputs, sparse):
        return Bag(128, outputs, sparse=sparse)
"""


def resumed(begin, mode):
    strategy = begin(mode)
    strategy.advance()
    torch.save(strategy.state_dict(), saved := io.BytesIO())
    strategy = begin(mode)
    strategy.load_state_dict(torch.load(io.BytesIO(saved.getvalue()), weights_only=True))
    return strategy


def val_losses(strategy):
    while not strategy.done:
        strategy.advance()
    return [row.val_loss for row in strategy.history.epochs]


@pytest.mark.parametrize("hiding", HIDING)
@pytest.mark.parametrize(
    "mode",
    [MINE, "{use: roulette, args: {pool: ['mine.py:Mine'], warmup_epochs: 0, backups: []}}"],
    ids=["alone", "in the roulette"],
)
def test_a_checkpoint_that_lacks_an_optimizers_state_is_refused(write, begin, hiding, mode):
    write(f"\n        import torch\n{HIDING[hiding]}", "mine.py")
    with pytest.raises(ValueError, match="keeps state outside its state_dict"):
        resumed(begin, mode)


def test_an_optimizer_that_saves_its_state_resumes_exactly(write, begin):
    write("import torch\n\nclass Mine(torch.optim.Adam):\n    note = 1", "mine.py")
    assert val_losses(resumed(begin, MINE)) == val_losses(begin(MINE))


@pytest.mark.filterwarnings("ignore:Full backward hook")
def test_hooks_may_view_what_a_convolution_takes_and_its_gradient(write, begin, tmp_path):
    colours = np.random.default_rng(0).integers(0, 256, (40, 8, 8, 3), np.uint8)
    np.savez(tmp_path / "colours.npz", images=colours, labels=np.arange(40) % 2)
    write(
        """
        import torch

        def flatten(layer, *groups):
            for tensor in groups[-1]:
                tensor.view(len(tensor), -1)

        def hooked(model):
            for layer in model.modules():
                if isinstance(layer, torch.nn.Conv2d):
                    layer.register_forward_pre_hook(flatten)
                    layer.register_full_backward_hook(flatten)
            return torch.optim.SGD(model.parameters(), lr=0.1)
        """,
        "kfac.py",
    )
    task = (
        "{name: x, dataset: {path: colours.npz}, epochs: 1, model: {name: convnet, widths: [4, 4]}}"
    )
    hooked = val_losses(begin("{name: x, optimizer: 'kfac.py:hooked'}", task))
    plain = val_losses(begin("{name: x, optimizer: sgd, args: {lr: 0.1}}", task))
    assert hooked == pytest.approx(plain, rel=1e-4)


@pytest.mark.parametrize("mode", ["sgd", "adamw", "{use: roulette, args: {warmup_epochs: 1}}"])
def test_sparse_gradients_train_as_dense_ones_do(write, begin, mode):
    write(SPARSE, "bag.py")
    task = (
        "{{use: digits, epochs: 2, clip_norm: 0.01, model: {{name: 'bag.py:build', sparse: {}}}}}"
    )
    sparse, dense = (val_losses(begin(mode, task.format(flag))) for flag in ("true", "false"))
    assert sparse == pytest.approx(dense, rel=1e-5)
    assert sparse[1] < sparse[0]
