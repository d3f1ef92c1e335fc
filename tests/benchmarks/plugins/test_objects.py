import os
import subprocess
import sys
import textwrap
import threading
from dataclasses import replace

import pytest
import torch

from benchmarks.errors import InputError
from benchmarks.plugins import load_plugin
from benchmarks.plugins.object_digest import ObjectDigest
from benchmarks.plugins.references import with_references

CELL = """
import collections, dataclasses, enum, functools, logging, typing
import numpy as np, torch

RATE, UNUSED, NAMES = 0.1, 1, {"weight", "bias", "scale", "shift"}
TABLE, START, LOG = np.arange(6.0), torch.ones(3, dtype=torch.bfloat16), logging.getLogger("x")
Pair = collections.namedtuple("Pair", "a b")

class Kind(enum.Enum):
    FAST = 1

@dataclasses.dataclass
class Config[T]:
    beta: float = 0.9

@functools.cache
def halved(n):
    return halved(n - 1) / 2 if n else RATE

def scaled(factor):
    class Local:
        size = 3
    return lambda x, power=2: factor * x**power * Local.size

SCALE = scaled(5)

class Base(torch.optim.SGD):
    "A docstring."
    @torch.no_grad()
    def step(self):
        return [name in {"p", "q", "r"} for name in NAMES], super().step()

    @property
    def rate(self):
        return SCALE(halved(1)) * Config().beta, TABLE, START, LOG, Pair, Kind.FAST

class Mine(Base):
    pass
"""


def defined(source=CELL, file="<cell 1>"):
    namespace = {"__name__": "__main__"}
    exec(compile(source, file, "exec"), namespace)
    return namespace


def digest(source=CELL, file="<cell 1>"):
    return ObjectDigest(defined(source, file)["Mine"]).hex


@pytest.mark.quick
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("RATE, UNUSED, NAMES = 0.1", "RATE, UNUSED, NAMES = 0.2"),
        ('"shift"', '"drift"'),
        ("arange(6.0)", "arange(1, 7.0)"),
        ("ones(3", "zeros(3"),
        ("FAST = 1", "FAST = 2"),
        ("= 0.9", "= 0.8"),
        ("/ 2", "* 2"),
        ("scaled(5)", "scaled(6)"),
        ("size = 3", "size = 4"),
        ("power=2", "power=3"),
        ("no_grad", "enable_grad"),
        ("optim.SGD", "optim.Adam"),
        ('"r"', '"s"'),
    ],
)
def test_identity_changes_with_code_closures_and_globals(before, after):
    assert before in CELL
    assert digest(CELL.replace(before, after)) != digest()


@pytest.mark.quick
def test_identity_ignores_place_comments_other_globals_and_use():
    moved = "\n\n# A comment.\n" + CELL.replace("0.1, 1,", "0.1, 2,").replace("A docs", "Other")
    assert digest(moved, "/tmp/ipykernel_7/1234.py") == digest()
    used = defined()
    for name in ("Mine", "Base"):
        optimizer = used[name]([torch.ones(1, requires_grad=True)])
        optimizer.step(), optimizer.rate
        assert ObjectDigest(used["Mine"]).hex == digest()


def test_identity_is_the_same_in_another_process(tmp_path):
    ending = "from benchmarks.plugins.object_digest import *\nprint(ObjectDigest(Mine).hex)"
    (tmp_path / "script.py").write_text(CELL + ending)
    environment = os.environ | {"PYTHONHASHSEED": "123"}
    printed = subprocess.check_output([sys.executable, tmp_path / "script.py"], env=environment)
    assert printed.decode().strip() == digest()


@pytest.mark.quick
def test_training_gets_a_copy_and_the_original_still_sees_its_globals(suite_paths):
    cell = defined()
    suite, objects = with_references({"modes": [cell["Mine"], {"optimizer": cell["Base"]}]})
    assert suite["modes"][0] == {"name": "Mine", "optimizer": "<python>:Mine"}
    paths = replace(suite_paths, objects=objects)
    mine, base = (load_plugin(mode["optimizer"], paths) for mode in suite["modes"])
    assert mine is not cell["Mine"]
    assert issubclass(mine, base)
    cell["RATE"] = 1.0
    weights = [torch.ones(1, requires_grad=True)]
    assert mine(weights).rate[0] == pytest.approx(5 * 0.05**2 * 3 * 0.9)
    assert cell["Mine"](weights).rate[0] == pytest.approx(5 * 0.5**2 * 3 * 0.9)


@pytest.mark.quick
def test_two_lambdas_are_two_plug_ins(suite_paths):
    first, second = (lambda: 1), (lambda: 2)
    suite, objects = with_references({"modes": [{"args": {"pool": [first, second, first]}}]})
    paths = replace(suite_paths, objects=objects)
    pool = suite["modes"][0]["args"]["pool"]
    assert [load_plugin(reference, paths)() for reference in pool] == [1, 2, 1]


LOCK = threading.Lock()


def locked(params):
    return LOCK


@pytest.mark.quick
@pytest.mark.parametrize(
    ("suite", "message"),
    [
        ({"modes": [locked]}, "locked cannot be sent to a worker: cannot pickle '_thread.lock'"),
        ({"modes": [{"args": {"f": abs}}]}, r"modes\[0\].args.f: .*functools.partial"),
        ({"tasks": [{"model": torch.nn.Linear(1, 1)}]}, "each trial needs a new model"),
    ],
)
def test_an_object_that_cannot_be_used_is_named(suite, message):
    with pytest.raises(InputError, match=message):
        with_references(suite)


@pytest.mark.parametrize("start", ["forkserver", "fork"])
def test_a_files_classes_pass_to_and_from_a_loaders_workers(write, suite_paths, start):
    code = """
        import dataclasses, torch

        @dataclasses.dataclass
        class Batch:
            value: int

        class Squares(torch.utils.data.Dataset):
            def __getitem__(self, row):
                return Batch(row**2)
    """
    if start == "fork":
        squares = defined(textwrap.dedent(code))["Squares"]
        suite, objects = with_references({"tasks": [{"workload": squares}]})
        reference, paths = suite["tasks"][0]["workload"], replace(suite_paths, objects=objects)
    else:
        reference, paths = f"{write(code, 'my data.py')}:Squares", suite_paths
    loader = torch.utils.data.DataLoader(
        load_plugin(reference, paths)(),
        batch_size=None,
        sampler=[2, 3],
        num_workers=1,
        multiprocessing_context=start,
        timeout=300,
    )
    assert [batch.value for batch in loader] == [4, 9]
