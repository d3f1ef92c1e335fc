"""Patched optimizers against their published equations, worked in float64 on one tensor."""

import pytest
import torch
import torch_optimizer
from torch import nn

from roulette_core import Member, build_optimizer
from roulette_core.optimizers.layers import hidden_weights

pytestmark = pytest.mark.quick


def average(state, key, value, decay):
    state[key] = decay * state.get(key, 0) + (1 - decay) * value
    return state[key]


def keras_adam(w, g, t, s, decay=0.0):
    m, v = average(s, "m", g, 0.9), average(s, "v", g * g, 0.999)
    size = 1e-3 * (1 - 0.999**t) ** 0.5 / (1 - 0.9**t)
    return w * (1 - 1e-3 * decay) - size * m / (v.sqrt() + 1e-7)


def keras_nadam(w, g, t, s):
    now, then = (0.9 * (1 - 0.96**i / 2) for i in (t, t + 1))
    s["product"] = product = s.get("product", 1) * now
    m = then * average(s, "m", g, 0.9) / (1 - product * then) + (1 - now) * g / (1 - product)
    return w - 1e-3 * m / ((average(s, "v", g * g, 0.999) / (1 - 0.999**t)).sqrt() + 1e-7)


def keras_rmsprop(w, g, t, s):
    return w - 1e-3 * g / (average(s, "v", g * g, 0.9) + 1e-7).sqrt()


def keras_sgd(w, g, t, s):
    s["m"] = 0.9 * s.get("m", 0) - 0.05 * g
    return w + 0.9 * s["m"] - 0.05 * g


def keras_lion(w, g, t, s):
    direction = (0.9 * s.get("m", 0) + 0.1 * g).sign()
    average(s, "m", g, 0.99)
    return w * (1 - 3e-4 * 1e-4) - 3e-4 * direction


def lamb(w, g, t, s, eps, decay):
    m = average(s, "m", g, 0.9) / (1 - 0.9**t)
    v = average(s, "v", g * g, 0.999) / (1 - 0.999**t)
    update = m / (v.sqrt() + eps) + decay * w
    return w - 1e-3 * update * (w.norm() / update.norm() if w.any() else 1)


def adan(w, g, t, s):
    change, s["g"] = g - s.get("g", g), g
    m = average(s, "m", g, 0.98) / (1 - 0.98**t)
    v = average(s, "v", change, 0.92) / (1 - 0.92**t)
    n = average(s, "n", (g + 0.92 * change) ** 2, 0.99) / (1 - 0.99**t)
    return w - 1.2e-4 * (m + 0.92 * v) / (n.sqrt() + 1e-8)


def keras_muon(w, g, t, s):
    s["m"] = 0.95 * s.get("m", 0) + g
    left, values, right = torch.linalg.svd(g + 0.95 * s["m"], full_matrices=False)
    values = values / values.norm()
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return w * (1 - 1e-7) - 1e-3 * 0.2 * max(w.shape) ** 0.5 * (left * values) @ right


RULES = [
    ("ror-adam", keras_adam),
    ("ror-adamw", lambda *a: keras_adam(*a, decay=1e-4)),
    ("ror-muon", lambda *a: keras_adam(*a, decay=0.004)),  # a lone matrix is the output layer
    ("ror-nadam", keras_nadam),
    ("ror-rmsprop", keras_rmsprop),
    ("ror-sgd", keras_sgd),
    ("ror-lion", keras_lion),
    ("ror-lamb", lambda w, *a: lamb(w * (1 - 1e-7), *a, eps=1e-7, decay=0)),
    ({"name": "lamb", "args": {"weight_decay": 0.1}}, lambda *a: lamb(*a, eps=1e-6, decay=0.1)),
    ("adan", adan),
]


def relative_error(name, rule, weight_size, gradient_size, others=()):
    generator = torch.Generator().manual_seed(0)
    start = torch.randn(4, 9, dtype=torch.float64, generator=generator) * weight_size
    param, expected, state = nn.Parameter(start.clone()), start, {}
    optimizer = build_optimizer(name, [param, *others])
    for step in range(1, 21):
        grad = (torch.randn(4, 9, dtype=torch.float64, generator=generator) + 0.5) * gradient_size
        expected, param.grad = rule(expected, grad, step, state), grad.clone()
        optimizer.step()
    return (param - expected).norm() / (expected - start).norm()


@pytest.mark.parametrize(("weight_size", "gradient_size"), [(5, 1), (5, 1e-6), (0, 1e-3)])
@pytest.mark.parametrize(("name", "rule"), RULES)
def test_a_member_follows_its_equations(name, rule, weight_size, gradient_size):
    assert relative_error(name, rule, weight_size, gradient_size) < 1e-6


def test_muon_follows_keras_on_hidden_weights_to_the_precision_of_bfloat16():
    output_layer = nn.Parameter(torch.zeros(2, 4))
    assert relative_error("ror-muon", keras_muon, 1, 1, [output_layer]) < 0.03


def test_muon_leaves_out_embeddings_tables_and_the_output_layer():
    model = nn.Sequential(
        nn.Embedding(5, 4), nn.Conv2d(1, 1, 3), nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 5)
    )
    model.positions = nn.Parameter(torch.zeros(3, 4))
    model[-1].weight = model[0].weight
    assert set(hidden_weights([], model)) == {layer.weight for layer in model[1:4]}


def test_muon_knows_a_tied_head_wherever_it_is_defined():
    model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5), nn.Linear(4, 4), nn.LayerNorm(4))
    model[1].weight = model[0].weight
    assert set(hidden_weights([], model)) == {model[2].weight}


def test_muon_steps_a_backbone_that_is_called_embedder():
    body = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 4))
    model = nn.ModuleDict({"embedder": body, "head": nn.Linear(4, 2)})
    assert set(hidden_weights([], model)) == {body[1].weight}


@pytest.mark.parametrize("rule", [None, "match_rms_adamw", "spectral_unclamped"])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_muon_steps_each_kernel_as_torchs_muon_steps_its_matrix(layout, rule, monkeypatch):
    monkeypatch.setattr("roulette_core.optimizers.muon.cpu_has_bf16", lambda: True)
    generator = torch.Generator().manual_seed(0)
    shapes = [(5, 2, 3, 3), *[(16, 4, 3, 3)] * 3, *[(40, 3, 2, 2)] * 2, (12, 12, 1, 1)]
    kernels = [torch.zeros(shape).to(memory_format=layout) for shape in shapes]
    matrices = [torch.zeros(shape).flatten(1) for shape in shapes]
    args = {"lr": 0.1, "adjust_lr_fn": rule, "nesterov": rule is None}
    own = {"lr": 0.3, "weight_decay": 0.5}
    ours = build_optimizer(
        {"name": "plain", "optimizer": "muon", "args": args},
        [{"params": kernels[:3], **own}, {"params": [*kernels[3:], torch.zeros(2, 5)]}],
    )
    theirs = torch.optim.Muon([{"params": matrices[:3], **own}, {"params": matrices[3:]}], **args)
    for _ in range(3):
        for kernel, matrix in zip(kernels, matrices, strict=True):
            matrix.grad = torch.randn(matrix.shape, generator=generator)
            kernel.grad = matrix.grad.view(kernel.shape).clone(memory_format=layout)
        ours.step()
        theirs.step()
    for kernel, matrix in zip(kernels, matrices, strict=True):
        # Equal but for a last bit of bfloat16, where a CPU's batched kernel sums in another order.
        assert (kernel.flatten(1) - matrix).norm() < 0.01 * matrix.norm()


def test_muon_multiplies_in_fp32_on_a_cpu_without_bf16(monkeypatch):
    monkeypatch.setattr("roulette_core.optimizers.muon.cpu_has_bf16", lambda: False)
    weight = nn.Parameter(torch.zeros(4, 6))
    weight.grad = torch.randn(4, 6, generator=torch.Generator().manual_seed(0))
    args = {"lr": 1.0, "momentum": 0.0, "nesterov": False, "ns_steps": 1}
    member = {"name": "plain", "optimizer": "muon", "args": args}
    optimizer = build_optimizer(member, [weight, nn.Parameter(torch.zeros(2, 4))])
    optimizer.step()
    x = weight.grad / weight.grad.norm()
    gram = x @ x.T
    torch.testing.assert_close(-weight, 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x)
    torch.testing.assert_close(optimizer.state[weight]["momentum_buffer"], weight.grad)


def test_resamplings_muon_leaves_kernels_to_adam():
    kernel = nn.Parameter(torch.zeros(5, 2, 3, 3))
    kernel.grad = torch.rand(5, 2, 3, 3) + 1
    build_optimizer("ror-muon", [kernel, nn.Parameter(torch.zeros(2, 5))]).step()
    assert kernel.flatten().tolist() == pytest.approx([-1e-3] * 90, rel=1e-4)


@pytest.mark.parametrize("name", ["adan", "ranger", "lion"])
def test_flat_step_tensors_step_as_they_would_alone(name, through_file):
    generator = torch.Generator().manual_seed(0)
    shapes = [(), (3,), (4, 5), (2, 3, 2, 2), (7,), (200, 100)]
    together = [nn.Parameter(torch.randn(shape, generator=generator)) for shape in shapes]
    together[3].data = together[3].data.to(memory_format=torch.channels_last)
    apart = [nn.Parameter(param.detach().clone()) for param in together]
    flat, singles = build_optimizer(name, together), [build_optimizer(name, [p]) for p in apart]
    for step in range(30):
        for index, (ours, theirs) in enumerate(zip(together, apart, strict=True)):
            # Two tensors skip steps, so that buckets split and join again.
            idle = (step, index) in {(0, 1), (9, 2), (10, 2), (14, 1)}
            theirs.grad = None if idle else torch.randn(ours.shape, generator=generator)
            ours.grad = None if idle else theirs.grad.clone()
        if step == 20:
            state, flat = through_file(flat.state_dict()), build_optimizer(name, together)
            flat.load_state_dict(state)
        for optimizer in (flat, *singles):
            optimizer.step()
    torch.testing.assert_close(together, apart, rtol=1e-6, atol=1e-7)
    assert set(flat.state) == set(together)


def test_a_group_without_decay_spares_muons_adamw_part_too():
    spared, decayed = nn.Parameter(torch.ones(3)), nn.Parameter(torch.ones(3))
    groups = [{"params": spared, "weight_decay": 0}, {"params": decayed}]
    spared.grad, decayed.grad = torch.zeros(3), torch.zeros(3)
    build_optimizer("ror-muon", groups).step()
    assert (spared[0].item(), decayed[0].item()) == pytest.approx((1, 1 - 4e-6), abs=1e-7)


@pytest.mark.filterwarnings("ignore:This overload")
def test_ranger_calls_its_closure_and_keeps_each_groups_betas_apart(new_problem):
    ours, theirs = new_problem(), new_problem()
    ranger = Member(name="ranger", optimizer="ranger", args={"N_sma_threshold": 4})
    optimizer = build_optimizer(ranger, ours.groups(betas=(0.5, 0.9)))
    separate = [
        torch_optimizer.Ranger([group], N_sma_threshhold=4)
        for group in theirs.groups(betas=(0.5, 0.9))
    ]
    for _ in range(12):
        assert optimizer.step(ours.backward) == theirs.backward()
        for part in separate:
            part.step()
    assert torch.equal(ours.weights(), theirs.weights())


def test_adabound_steps_a_group_that_is_added_later(problem):
    optimizer, late = build_optimizer("adabound", problem.params), nn.Parameter(torch.zeros(1))
    optimizer.add_param_group({"params": late})
    late.grad = torch.ones(1)
    optimizer.step()
    assert late.item() == pytest.approx(-1e-3, rel=0.01)


def test_sgd_takes_a_parameter_whose_first_gradient_comes_late():
    early, late = nn.Parameter(torch.zeros(1)), nn.Parameter(torch.zeros(1))
    optimizer = build_optimizer("ror-sgd", [early, late])
    for param in (early, late):
        param.grad = torch.ones(1)
        optimizer.step()
    assert late.item() == pytest.approx(-0.05 * 1.9)


def test_adahessian_takes_a_newton_step_on_any_kernel_and_spares_the_global_generator():
    kernel = nn.Parameter(torch.ones(2, 2, 3))
    optimizer = build_optimizer({"name": "adahessian", "args": {"hessian_power": 1}}, [kernel])
    before = torch.get_rng_state()
    (kernel.grad,) = torch.autograd.grad(7 * kernel.square().sum(), kernel, create_graph=True)
    optimizer.step()
    torch.testing.assert_close(kernel.detach(), torch.full((2, 2, 3), 1 - 0.15))
    assert torch.equal(torch.get_rng_state(), before)


def test_a_hook_runs_once_a_step_on_a_patched_optimizer(problem):
    torch.optim.SGD(problem.params)  # torch now wraps the library's step in hooks as well
    optimizer, calls = build_optimizer("sgd", problem.groups()), []
    optimizer.register_step_post_hook(lambda *_: calls.append(1))
    problem.train(optimizer, 2)
    assert len(calls) == 2
