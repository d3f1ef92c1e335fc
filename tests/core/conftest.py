import io

import pytest
import torch
from torch import nn

from roulette_core import needs_closure, needs_graph


class Problem:
    """A small network and a fixed stream of batches. Two of them start out identical."""

    def __init__(self):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            layers = nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 3)
            self.model = nn.Sequential(*layers)
            self.inputs = torch.randn(5, 16, 6)
        self.labels = self.inputs[..., :3].argmax(-1)
        self.steps = 0

    @property
    def params(self):
        return list(self.model.parameters())

    def groups(self, **for_biases):
        return [{"params": self.params[::2]}, {"params": self.params[1::2], **for_biases}]

    def weights(self):
        return nn.utils.parameters_to_vector(self.params).detach().clone()

    def loss(self):
        batch = self.steps % len(self.inputs)
        return nn.functional.cross_entropy(self.model(self.inputs[batch]), self.labels[batch])

    def backward(self, *, graph=False, factor=1.0):
        loss = self.loss() * factor
        grads = torch.autograd.grad(loss, self.params, create_graph=graph)
        for param, grad in zip(self.params, grads, strict=True):
            param.grad = grad
        return loss.detach()

    def train(self, optimizer, steps=1):
        for _ in range(steps):
            if needs_closure(optimizer):
                optimizer.step(self.backward)
            else:
                self.backward(graph=needs_graph(optimizer))
                optimizer.step()
            self.steps += 1
        return self.weights()

    def fork(self):
        twin = Problem()
        twin.model.load_state_dict(self.model.state_dict())
        twin.steps = self.steps
        return twin


@pytest.fixture
def new_problem():
    return Problem


@pytest.fixture
def problem():
    return Problem()


@pytest.fixture
def through_file():
    def save_and_load(state):
        file = io.BytesIO()
        torch.save(state, file)
        file.seek(0)
        return torch.load(file, weights_only=True)

    return save_and_load
