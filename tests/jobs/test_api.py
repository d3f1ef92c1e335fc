import os
import random
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import torch

from analysis.errors import StudyError
from benchmarks import Workload
from benchmarks.errors import InputError
from ray_jobs import RunError, run

TASK = {"use": "digits", "epochs": 1}
HALVED = """
    import torch
    from rates import RATE

    def build(params):
        return torch.optim.SGD(params, lr=RATE / 2)
"""


def suite(*modes, task=TASK):
    return {"seeds": 1, "tuning": False, "tasks": [task], "modes": list(modes)}


def plain_sgd(rate):
    return {"name": "plain", "optimizer": "sgd", "args": {"lr": rate}}


def losses(study):
    return study.epochs.groupby("mode")["val_loss"].apply(list).to_dict()


@pytest.fixture(autouse=True)
def _without_report_files(no_report):
    pass


def test_a_closure_trains_as_the_optimizer_that_it_builds_and_resumes():
    def with_rate(rate):
        return {"name": "mine", "optimizer": lambda params: torch.optim.SGD(params, lr=rate)}

    study = run(suite(with_rate(0.1), plain_sgd(0.1)), no_ray=True)
    assert losses(study)["mine"] == pytest.approx(losses(study)["plain"])
    again = run(suite(with_rate(0.1), plain_sgd(0.1)), no_ray=True)
    assert list(again.trials["execution"]) == list(study.trials["execution"])
    with pytest.raises(StudyError, match=r"the source of .*lambda has changed"):
        run(suite(with_rate(0.2), plain_sgd(0.1)), no_ray=True)


def test_an_edited_file_and_its_neighbour_are_read_again(monkeypatch):
    monkeypatch.delitem(sys.modules, "rates", raising=False)
    Path("mine.py").write_text(textwrap.dedent(HALVED))
    for rate in (0.2, 0.4):
        Path("rates.py").write_text(f"RATE = {rate}")
        modes = {"name": "mine", "optimizer": "mine.py:build"}, plain_sgd(rate / 2)
        found = losses(run(suite(*modes), no_ray=True, replace=True))
        assert found["mine"] == pytest.approx(found["plain"])
    assert "rates" not in sys.modules


def test_the_process_is_left_as_it_was(monkeypatch):
    def careless(params):
        os.environ["LEFT_BEHIND"] = "1"
        torch.set_float32_matmul_precision("medium")
        torch.use_deterministic_algorithms(True)
        signal.signal(signal.SIGUSR1, lambda *_: None)
        return torch.optim.SGD(params)

    def state():
        return [
            *(dict(os.environ), list(sys.path), Path.cwd(), list(map(signal.getsignal, [10, 15]))),
            *(random.getstate(), np.random.get_state()[1].sum(), torch.get_rng_state().tolist()),  # noqa: NPY002
            *(torch.get_num_threads(), torch.get_float32_matmul_precision()),
            *(torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.benchmark),
            *(torch.backends.cudnn.allow_tf32, (torch.tensor(1e-40) * 1).item()),
        ]

    torch.set_num_threads(2)
    before = state()
    run(suite(careless, "adamw"), no_ray=True)
    assert state() == before


def test_failed_trials_raise_with_their_cause_and_the_other_results():
    class Broken(torch.optim.SGD):
        def step(self):
            raise RuntimeError("planted fault")

    with pytest.raises(RunError, match=r"1 trial failed.*Broken.*planted fault") as raised:
        run(suite(Broken, "adamw"), no_ray=True)
    statuses = raised.value.study.trials.set_index("mode")["status"].to_dict()
    assert statuses == {"Broken": "failed", "adamw": "finished"}


def test_bad_input_raises_and_a_dry_run_stores_nothing(capsys):
    with pytest.raises(InputError, match="Did you mean 'adamw'"):
        run(suite("adamww"), no_ray=True)
    assert run(suite("adamw"), dry_run=True, store=Path("elsewhere")) is None
    assert "1 to train" in capsys.readouterr().out
    assert not list(Path().iterdir())


@pytest.mark.quick
def test_importing_the_packages_needs_no_torch():
    code = "import sys, benchmarks, ray_jobs; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_workload_may_be_given_as_it_is_and_each_trial_gets_a_copy():
    inputs = torch.linspace(-1, 1, 16).unsqueeze(1)
    data, backbone = torch.utils.data.TensorDataset(inputs, 2 * inputs), torch.nn.Linear(1, 4)
    before = backbone.weight.clone()
    workload = Workload(
        train=data,
        val=data,
        test=data,
        model=lambda: torch.nn.Sequential(backbone, torch.nn.Linear(4, 1)),
        loss=lambda model, batch: torch.nn.functional.mse_loss(model(batch[0]), batch[1]),
    )
    task = {"name": "line", "workload": workload, "steps": 6, "eval_every": 3, "batch_size": 4}
    twins = plain_sgd(0.1), plain_sgd(0.1) | {"name": "twin"}
    found = losses(run(suite(*twins, task=task), no_ray=True))
    assert found["plain"] == found["twin"] == sorted(set(found["twin"]), reverse=True)
    assert backbone.weight.equal(before)


def test_what_a_workload_reads_and_imports_keeps_old_results_from_new_ones(write, monkeypatch):
    write("Name: scaler\nVersion: 1.0", "site-packages/scaler.dist-info/METADATA")
    write("SCALE = 1", "site-packages/scaler/__init__.py")
    write("SHIFT = 1", "lazy.py")
    write("1", "read_by_a_worker.txt")
    write(
        """
        import importlib, torch
        from benchmarks import Workload

        class Rows(torch.utils.data.Dataset):
            def __len__(self):
                return 2

            def __getitem__(self, row):
                return torch.tensor([float(open("read_by_a_worker.txt").read())])

        def loss(model, batch):
            import scaler
            return scaler.SCALE * model(batch).mean() + importlib.import_module("la" + "zy").SHIFT

        def build():
            data = dict.fromkeys(["train", "val", "test"], Rows())
            return Workload(**data, model=lambda: torch.nn.Linear(1, 1), loss=loss, workers=1)
        """,
        "job.py",
    )
    monkeypatch.syspath_prepend(Path("site-packages").absolute())
    mine = suite("sgd", task={"name": "mine", "workload": "job.py:build", "steps": 1})
    first = run(mine, no_ray=True).trials["execution"].item()
    assert run(mine, no_ray=True).trials["execution"].item() == first
    write("Name: scaler\nVersion: 2.0", "site-packages/scaler.dist-info/METADATA")
    write("SHIFT = 20", "lazy.py")
    write("1.0", "read_by_a_worker.txt")
    with pytest.raises(StudyError, match="replace") as refused:
        run(mine, no_ray=True)
    for cause in r"scaler was 1\.0.*is now 2\.0", r"lazy\.py", r"read_by_a_worker\.txt":
        refused.match(cause)


NOTEBOOK = """
    import os, shutil, signal, sys, torch
    sys.path.insert(0, "only_here")
    import helper
    from benchmarks import Workload
    from ray_jobs import run

    shutil.rmtree("only_here")
    open("starts", "a").write("x")

    class Rows(torch.utils.data.Dataset):
        def __len__(self):
            return 8

        def __getitem__(self, row):
            return {"x": torch.randn(2) + row}

    def build():
        data = dict.fromkeys(["train", "val", "test"], Rows())
        loss = lambda model, batch: model(batch["x"]).square().mean()
        return Workload(**data, model=lambda: torch.nn.Linear(2, 1), loss=loss, workers=1)

    class Mine(torch.optim.SGD):
        def __init__(self, params):
            super().__init__(params, lr=helper.halve(RATE))

    before = dict(os.environ), signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT)
    for RATE in (0.02, 0.04):
        plain = {"name": "plain", "optimizer": "sgd", "args": {"lr": RATE / 2}}
        task = {"name": "mine", "workload": build, "epochs": 1, "batch_size": 4}
        suite = {"seeds": 1, "tuning": False, "tasks": [task], "modes": [Mine, plain]}
        study = run(suite, study=f"at-{RATE}", no_ray=NO_RAY)
        mine, plain = study.epochs["val_loss"]
        assert abs(mine - plain) < 1e-5, (mine, plain)
    assert before == (os.environ, signal.getsignal(signal.SIGTERM), signal.getsignal(signal.SIGINT))
    assert "plain against Mine" in study._repr_html_()
"""


@pytest.mark.parametrize("no_ray", [True, False], ids=["no Ray", "on Ray"])
def test_a_notebooks_cell_runs_twice_and_sees_its_globals_of_the_moment(write, no_ray):
    write("def halve(rate):\n    return rate / 2", "only_here/helper.py")
    # As in Jupyter, `__main__` has no file, and the code names one that does not exist.
    kernel = f"NO_RAY = {no_ray}; exec(compile(open(0).read(), '/ipykernel_1/2.py', 'exec'))"
    done = subprocess.run(
        [sys.executable, "-c", kernel],
        input=textwrap.dedent(NOTEBOOK),
        capture_output=True,
        text=True,
        timeout=1800,
    )
    assert done.returncode == 0, done.stderr
    assert Path("starts").read_text() == "x"
