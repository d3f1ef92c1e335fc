import copy
import io
import itertools
import math
import shutil

import pytest
import torch
from torch import nn

from benchmarks.runtime import Runtime
from benchmarks.training import conclude, start
from benchmarks.trial import Trial
from benchmarks.workloads.supervised.dense import use_onednn
from roulette_core import Roulette, WeightAverage

DEVICES = [
    0,
    pytest.param(1, marks=pytest.mark.gpu),
]
ROULETTE = "{use: roulette, args: {warmup_epochs: 1}}"
DROPOUT_TASK = "{use: digits, epochs: 6, model: 'model.py:build', augment: {crop: 1}}"
DROPOUT_MODEL = """
    from torch import nn

    def build(shape, outputs):
        layers = nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.Dropout(0.3), nn.Flatten()
        return nn.Sequential(*layers, nn.Linear(144, outputs))
"""
SPOILER = """
    import torch

    class Spoiler(torch.optim.SGD):
        steps = 0

        def step(self):
            self.steps += 1
            if self.steps > 20:
                self.param_groups[0]["params"][0].data.fill_(float("nan"))
            super().step()
"""


def epoch_of(trainer, epoch):
    numbers = trainer.budget.batches_of(epoch)
    batches = trainer.workload.batches(trainer.sampling, numbers.start)
    return [batch for batch, _ in itertools.islice(batches, len(numbers))]


def numbers(strategy):
    epochs = [
        (e.epoch, e.optimizer, e.lr, e.train_loss, e.val_loss, e.epoch_equivalents)
        for e in strategy.history.epochs
    ]
    return epochs, strategy.history.events, strategy.history.scouts, conclude(strategy).metrics


def test_the_loop_is_the_plain_pytorch_one(begin):
    strategy = begin("sgd-cosine", "{use: digits, epochs: 2, clip_norm: 0.5}")
    trainer = strategy.trainer
    model = copy.deepcopy(trainer.model)
    sgd = torch.optim.SGD(
        model.parameters(), lr=0.1, momentum=0.9, nesterov=True, weight_decay=5e-4
    )
    cosine = torch.optim.lr_scheduler.CosineAnnealingLR(sgd, 2 * trainer.budget.eval_every)
    for epoch in (1, 2):
        total = 0
        for batch in epoch_of(trainer, epoch):
            sgd.zero_grad()
            loss = nn.functional.cross_entropy(model(batch.inputs), batch.labels)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 0.5)
            sgd.step()
            cosine.step()
            total += loss.item() * len(batch.labels)
        strategy.advance()
        assert strategy.history.epochs[-1].train_loss == pytest.approx(
            total / trainer.workload.data.train_size
        )
    torch.testing.assert_close(trainer.model.state_dict(), model.state_dict())


def test_the_drop_in_recipe_is_the_mode_roulette_fast(begin):
    strategy = begin("roulette-fast", "{use: digits, epochs: 3, clip_norm: null}")
    trainer, model = strategy.trainer, copy.deepcopy(strategy.trainer.model)
    steps = trainer.budget.eval_every
    optimizer = Roulette(model.parameters(), steps_per_epoch=steps, preset="fast", model=model)
    decay = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, total_iters=3 * steps)
    average = WeightAverage(model)
    for epoch in (1, 2, 3):
        for batch in epoch_of(trainer, epoch):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch.inputs), batch.labels).backward()
            optimizer.step()
            decay.step()
            average.update()
        strategy.advance()
    assert [epoch.optimizer for epoch in strategy.history.epochs] == ["sgd", "muon", "muon"]
    with average.applied():
        # Muon rounds to bfloat16, which magnifies the last bit of a rate.
        torch.testing.assert_close(model.state_dict(), strategy.last_weights(), atol=1e-3, rtol=0)


def test_modes_that_share_a_seed_see_the_same_weights_batches_and_masks(write, train):
    write(DROPOUT_MODEL, "model.py")
    write(
        """
        import torch

        class Gambler(torch.optim.SGD):
            def step(self):
                torch.rand(7)
                super().step()
        """,
        "gambler.py",
    )
    plain = train("{name: a, optimizer: sgd, args: {lr: 0.1, fused: false}}", DROPOUT_TASK)
    gambler = train("{name: b, optimizer: 'gambler.py:Gambler', args: {lr: 0.1}}", DROPOUT_TASK)
    other_seed = train(
        "{name: b, optimizer: 'gambler.py:Gambler', args: {lr: 0.1}}", DROPOUT_TASK, seed=2
    )
    assert conclude(plain).metrics == conclude(gambler).metrics != conclude(other_seed).metrics


@pytest.mark.parametrize("member", ["sgd", "adamw", "ranger", "adan", "lion"])
def test_a_pool_of_one_is_the_fixed_mode(train, member):
    pool = f"{{use: roulette, args: {{pool: [{member}], warmup_epochs: 0, backups: []}}}}"
    assert numbers(train(pool))[::3] == numbers(train(member))[::3]


@pytest.mark.parametrize(
    "mode",
    [
        ROULETTE,
        "adamw-cosine",
        "ror-schedule-free",
        "ror-sp",
        "one-shot",
        "roulette-fast",
        "{use: ror-sp, average: 0.2}",
    ],
)
def test_resuming_at_every_checkpoint_changes_nothing(write, begin, train, mode):
    write(DROPOUT_MODEL, "model.py")
    strategy = begin(mode, DROPOUT_TASK)
    strategy.advance()
    while not strategy.done:
        saved = io.BytesIO()
        torch.save(strategy.state_dict(), saved)
        strategy = begin(mode, DROPOUT_TASK)
        strategy.load_state_dict(torch.load(io.BytesIO(saved.getvalue()), weights_only=True))
        strategy.advance()
    assert numbers(strategy) == numbers(train(mode, DROPOUT_TASK))


def test_averaging_changes_what_is_scored_and_nothing_that_is_trained(write, train):
    write(DROPOUT_MODEL, "model.py")
    plain, averaged = (train(mode, DROPOUT_TASK) for mode in ("sgd", "{use: sgd, average: 0.5}"))
    torch.testing.assert_close(
        averaged.trainer.model.state_dict(), plain.trainer.model.state_dict(), rtol=0, atol=0
    )
    for ours, theirs in zip(averaged.history.epochs, plain.history.epochs, strict=True):
        assert ours.train_loss == theirs.train_loss
        assert ours.val_loss != theirs.val_loss


@pytest.mark.parametrize("mode", ["sgd", "ror-schedule-free", "ror-sp", "one-shot"])
def test_the_kept_weights_are_the_average_that_was_validated(write, train, mode):
    write(DROPOUT_MODEL, "model.py")
    strategy = train(f"{{use: {mode}, average: 0.5}}", DROPOUT_TASK)
    outcome = conclude(strategy)
    scores = {(row.split, row.metric): row.value for row in outcome.metrics}
    assert scores["val", "loss"] == strategy.history.epochs[outcome.summary.best_epoch - 1].val_loss


def test_a_losing_scout_leaves_no_trace_in_the_average(write, train):
    write(DROPOUT_MODEL, "model.py")
    idle = "{name: idle, optimizer: sgd, args: {lr: 0}}"
    mixture = f"{{use: ror-sp, average: 0.5, args: {{candidates: [{idle}, sgd]}}}}"
    ours, alone = (train(mode, DROPOUT_TASK) for mode in (mixture, "{use: sgd, average: 0.5}"))
    assert [e.val_loss for e in ours.history.epochs] == [e.val_loss for e in alone.history.epochs]


def test_a_diverged_trial_ends_and_is_scored_at_its_best_weights(write, train):
    write(SPOILER, "spoiler.py")
    strategy = train(
        "{name: x, optimizer: 'spoiler.py:Spoiler', args: {lr: 0.1}}", "{use: digits, epochs: 9}"
    )
    outcome = conclude(strategy)
    scores = {(row.split, row.metric): row.value for row in outcome.metrics}
    assert (outcome.summary.status, outcome.summary.epochs, outcome.summary.best_epoch) == (
        "diverged",
        3,
        2,
    )
    assert scores["val", "accuracy"] == strategy.history.epochs[1].val_score
    assert scores["test", "accuracy"] > 0.5
    assert math.isnan(strategy.history.epochs[2].val_score)


def test_a_non_finite_gradient_is_divergence_even_where_the_weights_survive_it(write, train):
    write("def loss(logits, labels):\n    return (logits - logits).sqrt().mean()", "loss.py")
    outcome = conclude(
        train("lion", "{use: digits, epochs: 3, clip_norm: null, loss: 'loss.py:loss'}")
    )
    assert (outcome.summary.status, outcome.summary.epochs, outcome.summary.best_epoch) == (
        "diverged",
        1,
        0,
    )


def test_early_stopping_waits_for_patience_epochs_after_the_best(train):
    summary = conclude(
        train("sgd", "{use: digits, early_stopping: {patience: 2, min_delta: 0.01}}")
    ).summary
    assert summary.epochs == summary.best_epoch + 2 < 50


def test_resampling_counts_every_scout_and_the_rejected_round(train):
    mode = "{use: ror-sp, args: {candidates: [ror-adam, ror-sgd, ror-lion]}}"
    strategy = train(mode, "{use: digits, early_stopping: {min_delta: 0.001}}")
    rounds = len(strategy.history.scouts) // 3
    assert [scout.kept for scout in strategy.history.scouts[::3]] == [True] * (rounds - 1) + [False]
    assert conclude(strategy).summary.epoch_equivalents == 5 * rounds
    assert [epoch.epoch_equivalents for epoch in strategy.history.epochs[:4]] == [3, 4, 5, 8]
    seconds = [epoch.train_seconds for epoch in strategy.history.epochs]
    assert seconds == sorted(set(seconds))


def test_the_roulette_leaves_warm_up_and_records_why_it_switched(train):
    strategy = train(ROULETTE, "{use: digits, epochs: 6}")
    members = [epoch.optimizer for epoch in strategy.history.epochs]
    assert members[0] == "sgd" not in members[1:]
    switches = [event for event in strategy.history.events if event.kind == "switch"]
    assert [(event.epoch, event.member) for event in switches] == list(enumerate(members, 1))
    assert all(event.reason for event in switches)


def test_biases_can_be_exempt_from_decay(write, train):
    write("def loss(logits, labels):\n    return logits.sum() * 0", "loss.py")
    task = "{use: digits, epochs: 1, loss: 'loss.py:loss', model: 'model.py:build'}"
    write(DROPOUT_MODEL, "model.py")
    for decays in ("true", "false"):
        strategy = train(f"{{use: adamw, decay_biases_and_norms: {decays}}}", task)
        gain = strategy.trainer.model[1].weight[0].item()
        assert gain == pytest.approx((1 - 1e-3 * 0.06) ** 9 if decays == "true" else 1, abs=1e-6)


@pytest.mark.parametrize(
    "mode",
    [
        "{name: x, optimizer: lbfgs, args: {max_iter: 2, lr: 0.1}}",
        "{name: x, optimizer: adahessian, args: {lr: 0.05}}",
        "{name: x, optimizer: schedule-free, args: {lr: 0.02}}",
        "{name: x, optimizer: 'sam.py:Sam', closure: true, args: {lr: 0.2}}",
        "{use: roulette, args: {warmup_epochs: 1, pool: [adahessian, 'sam.py:plain', lbfgs], lr: 5.0e-4}}",
    ],
)
@pytest.mark.filterwarnings("ignore:Using backward")
def test_optimizers_with_closures_graphs_or_modes_learn(write, train, mode):
    write(
        """
        import torch

        class Sam(torch.optim.SGD):
            @torch.no_grad()
            def step(self, closure=None):
                nudges = {p: 0.05 * p.grad for p in self.param_groups[0]["params"]}
                for p, nudge in nudges.items():
                    p += nudge
                closure()
                for p, nudge in nudges.items():
                    p -= nudge
                super().step()

        def plain(model):
            return torch.optim.SGD(model.parameters(), lr=0.1)
        """,
        "sam.py",
    )
    assert train(mode).best.score > 0.6


def test_a_lower_score_can_be_the_better_one(write, train):
    write("def errors(logits, labels):\n    return (logits.argmax(1) != labels).sum()", "score.py")
    strategy = train(
        ROULETTE, "{use: digits, epochs: 4, score: 'score.py:errors', direction: min, margin: 1}"
    )
    assert strategy.best.score == min(epoch.val_score for epoch in strategy.history.epochs)
    assert ("test", "errors") in {(row.split, row.metric) for row in conclude(strategy).metrics}


def test_a_last_batch_of_one_joins_the_one_before(begin):
    trainer = begin("adamw", "{use: digits, epochs: 1, batch_size: 383}").trainer
    assert [len(batch.labels) for batch in epoch_of(trainer, 1)] == [383, 383, 384]


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
@pytest.mark.parametrize("gpus", DEVICES)
def test_half_precision_learns_as_full_precision_does(train, precision, gpus):
    half, full = train(ROULETTE, precision=precision, gpus=gpus), train(ROULETTE)
    assert half.history.epochs[-1].val_loss == pytest.approx(
        full.history.epochs[-1].val_loss, rel=0.05
    )
    assert half.history.epochs[-1].val_loss != full.history.epochs[-1].val_loss


def test_onednn_layers_give_torchs_first_and_second_derivatives():
    model = nn.Sequential(nn.Linear(300, 200), nn.Tanh(), nn.Linear(200, 100, bias=False))
    inputs, weights = torch.randn(256, 300), list(model.parameters())

    def derivatives():
        first = torch.autograd.grad(model(inputs).square().mean(), weights, create_graph=True)
        return first + torch.autograd.grad(sum(one.square().sum() for one in first), weights)

    expected = derivatives()
    use_onednn(model)
    torch.testing.assert_close(derivatives(), expected, rtol=1e-4, atol=1e-8)


@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler")
@pytest.mark.parametrize("gpus", DEVICES)
def test_a_compiled_model_trains_as_the_plain_one_does(train, gpus):
    task = "{{use: digits, epochs: 2, batch_size: 115, model: {{name: convnet, widths: [4]}}, compile: {}}}"
    compiled, plain = (train("sgd", task.format(flag), gpus=gpus) for flag in ("true", "false"))
    torch.testing.assert_close(compiled.best.weights, plain.best.weights, rtol=1e-2, atol=1e-3)


def test_odd_models_train_and_start_alike_each_time(write, train, suite_paths):
    write(
        """
        from torch import nn

        class Odd(nn.Sequential):
            def get_extra_state(self):
                return {"note": 1}

            def set_extra_state(self, state):
                pass

        def build(shape, outputs, widths):
            widths.append(outputs)
            return Odd(nn.Flatten(), *map(nn.LazyLinear, widths))
        """,
        "odd.py",
    )
    strategy = train("sgd", "{use: digits, epochs: 2, model: {name: 'odd.py:build', widths: [16]}}")
    task, mode = strategy.trainer.recipe, strategy.trainer.mode
    again = start(Trial(task, mode, 1, task.prepare(suite_paths)), suite_paths, Runtime())
    while not again.done:
        again.advance()
    assert numbers(again) == numbers(strategy)
    assert conclude(again).summary.parameters == 65 * 16 + 17 * 10


def test_an_optimizer_keeps_its_hooks_and_its_own_changes_of_rate(write, train):
    write(
        """
        import torch

        class Halving(torch.optim.SGD):
            def __init__(self, model):
                layers = [layer for layer in model.modules() if type(layer) is torch.nn.Linear]
                super().__init__(layers[0].parameters(), lr=1.0)

            def zero_grad(self):
                self.param_groups[0]["lr"] /= 2
                super().zero_grad()
        """,
        "halving.py",
    )
    strategy = train(
        "{name: x, optimizer: 'halving.py:Halving', schedule: linear}", "{use: digits, epochs: 1}"
    )
    assert strategy.history.epochs[0].lr == pytest.approx(0.5**9 / 9)


def test_a_closure_leaves_running_statistics_alone(write, train):
    write(DROPOUT_MODEL, "model.py")
    plain, closed = (
        train(f"{{use: sgd, closure: {flag}}}", DROPOUT_TASK) for flag in ("false", "true")
    )
    assert numbers(plain) == numbers(closed)


def test_early_stopping_waits_for_the_roulettes_warm_up(train):
    strategy = train(
        "{use: roulette, args: {warmup_epochs: 8}}",
        "{use: digits, early_stopping: {patience: 2, min_delta: 0.5}}",
    )
    assert [epoch.optimizer == "sgd" for epoch in strategy.history.epochs] == [True] * 8 + [
        False
    ] * 2
