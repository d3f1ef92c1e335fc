import importlib
import sys

import pytest

from benchmarks.errors import InputError
from benchmarks.paths import Paths
from benchmarks.plugins import plugin_identity
from benchmarks.preflight import check_plugins, preflight
from benchmarks.suite import load_suite

CODE = """
    import torch

    def optimizer(params, lr=0.1):
        if lr > 1:
            raise ValueError("lr is too high")
        return torch.optim.SGD(params, lr=lr)

    def of_model(model):
        return torch.optim.SGD(model.parameters(), weight_decay=0.1)

    def wide(input_shape, outputs):
        return torch.nn.Linear(999, outputs)

    def rateless(params):
        return torch.optim.Optimizer(params, {})

    def constant(logits, labels):
        return torch.tensor(1.0)

    NUMBER = 3
"""


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("optimizer: 'gone.py:f'", r"modes\[0\]: cannot import gone.py: there is no file"),
        ("optimizer: 'nowhere.at.all:f'", "No module named 'nowhere'"),
        (
            "optimizer: 'broken.py:f'",
            r"cannot import broken.py: ZeroDivisionError.*broken.py, line 2",
        ),
        ("optimizer: 'garbled.py:f'", r"cannot import garbled.py: SyntaxError.*line 1"),
        ("optimizer: 'mine.py:optimiser'", "Did you mean 'optimizer'"),
        ("optimizer: 'mine.py:NUMBER'", "not a class or function"),
        (
            "optimizer: 'mine.py:optimizer', args: {rate: 1}",
            "mine.py:optimizer.*unexpected keyword argument 'rate'",
        ),
        ("optimizer: 'mine.py:optimizer', args: {lr: 2}", "mine.py:optimizer.*lr is too high"),
        (
            "optimizer: 'mine.py:of_model', decay_biases_and_norms: false",
            "groups the weights itself",
        ),
        ("optimizer: 'mine.py:rateless', schedule: cosine", "has no `lr` in its groups"),
        ("optimizer: 'mine.py:rateless', decay_biases_and_norms: false", "has no `weight_decay`"),
        ("model: mlp, loss: 'torch.nn:CrossEntropyLoss'", "is a class. Name a function"),
        ("model: mlp, loss: 'mine.py:constant'", "loss mine.py:constant: the loss has no gradient"),
        ("optimizer: adamw, args: {eps: -1}", "Invalid epsilon"),
        ("optimizer: adamw, args: {weight_decy: 1}", "weight_decy"),
        (
            "model: 'mine.py:wide'",
            r"tasks\[0\]: trying a batch on model mine.py:wide.*cannot be multiplied",
        ),
    ],
)
def test_a_faulty_plug_in_is_named_before_any_trial(write, suite_paths, entry, message):
    write(CODE, "mine.py")
    write("import os\n1 / 0", "broken.py")
    write("def f(:", "garbled.py")
    task, mode = (entry, "use: adamw") if entry.startswith("model") else ("epochs: 1", entry)
    file = load_suite(write(f"tasks: [{{use: digits, {task}}}]\nmodes: [{{name: x, {mode}}}]"))

    def try_out():
        check_plugins(file, suite_paths)
        preflight(file, suite_paths)

    with pytest.raises(InputError, match=message):
        try_out()


def test_identity_follows_the_source_and_its_neighbours_but_not_the_path(
    write, tmp_path, monkeypatch
):
    def identity(folder, rate, newline="\n"):
        monkeypatch.setattr(sys, "path", [path for path in sys.path if str(tmp_path) not in path])
        sys.modules.pop("rates", None)
        write(f"def build():{newline}    from rates import RATE{newline}", f"{folder}/mine.py")
        write(f"RATE = {rate}", f"{folder}/rates.py")
        return plugin_identity("mine.py:build", Paths(tmp_path / folder, "", tmp_path))

    assert identity("here", 1) == identity("there", 1, "\r\n") != identity("edited", 2)


@pytest.fixture
def clean_imports():
    def forget():
        for name in [name for name in sys.modules if name.startswith(("plugin_", "kit"))]:
            del sys.modules[name]
        importlib.invalidate_caches()

    yield forget
    forget()


@pytest.mark.parametrize(
    ("reference", "edited"),
    [("mine.py:build", "kit/__init__.py"), ("kit.part:build", "site-packages/kit/other.py")],
)
def test_identity_covers_parent_packages_and_installed_ones(
    write, suite_paths, tmp_path, clean_imports, reference, edited
):
    package = edited.rpartition("/")[0]
    sys.path.append(str(tmp_path / "site-packages"))
    write("", f"{package}/__init__.py")
    write("def build(): pass", f"{package}/part.py")
    write("import kit.part\ndef build():\n    import garbled", "mine.py")
    write("def f(:", "garbled.py")
    identities = set()
    for rate in (1, 2):
        write(f"RATE = {rate}", edited)
        clean_imports()
        identities.add(plugin_identity(reference, suite_paths))
    assert len(identities) == 2


def test_plug_ins_whose_neighbours_share_a_name_are_refused(write, suite_paths, clean_imports):
    for version in ("v1", "v2"):
        write("from kit import RATE\ndef build(): pass", f"{version}/mine.py")
        write(f"RATE = {version!r}", f"{version}/kit.py")
    plugin_identity("v1/mine.py:build", suite_paths)
    with pytest.raises(InputError, match=r"v1/kit.py and not its neighbour .*v2/kit.py"):
        plugin_identity("v2/mine.py:build", suite_paths)


def test_every_point_of_a_search_is_tried_out(write, suite_paths):
    mode = "{use: sgd, search: {momentum: {choice: [0.9, 0.8, 0.7, 0]}}}"
    file = load_suite(write(f"tasks: [digits]\nmodes: [{mode}]\ntuning: {{trials: 4}}"))
    with pytest.raises(InputError, match="Nesterov momentum requires"):
        check_plugins(file, suite_paths)
