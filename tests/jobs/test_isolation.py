"""Careless and crashing plug-ins: each trial has a process of its own, and fails alone."""

import contextlib
import json
import os
from pathlib import Path

import psutil
import pytest

from tests.jobs.studies import numbers, rows, wait_for

pytestmark = pytest.mark.usefixtures("no_report")

RUN = ("run", "suite.yaml", "--no-ray")
OWN_WORKLOAD = (
    "name: tiny\nseeds: 1\ntuning: false\nmodes: [sgd]\n"
    "tasks: [{name: t, workload: 'own.py:build', epochs: 1, batch_size: 8}]\n"
)
CRASHING = """
    import ctypes, os, signal, sys, time, torch

    class Raises(torch.optim.SGD):
        def step(self):
            raise torch.AcceleratorError("CUDA error: device-side assert triggered\\nSome advice.")

    class Exits(torch.optim.SGD):
        def step(self):
            os._exit(7)

    class Segfaults(torch.optim.SGD):
        def step(self):
            ctypes.string_at(0)

    class Hangs(torch.optim.SGD):
        def step(self):
            ctypes.PyDLL(None).sleep(1000)  # It holds the GIL.

    class Killed(torch.optim.SGD):
        def step(self):
            os.kill(os.getpid(), signal.SIGKILL)
"""
CAUSES = {
    "Raises": "torch.AcceleratorError: CUDA error: device-side assert triggered",
    "Exits": "its process exited with code 7",
    "Segfaults": "its process died of SIGSEGV",
    "Hangs": "hung: it made no progress for 3 s",
    "Killed": "its process died of SIGKILL",
}
LEAKING = """
    import os, torch

    class Leaks(torch.optim.SGD):
        steps = 0

        def step(self):
            Leaks.steps += 1
            self.param_groups[0]["lr"] = 1 / (10 + Leaks.steps)
            if Leaks.steps == 1:
                found = torch.get_default_dtype(), torch.is_anomaly_enabled()
                with open({log!r}, "a") as log:
                    print(os.getpid(), *found, torch.get_float32_matmul_precision(), file=log)
            super().step()
            torch.set_default_dtype(torch.float64)
            torch.set_anomaly_enabled(True)
            torch.set_float32_matmul_precision("medium")
"""


def suite(*modes, seeds=1, epochs=2, extra=""):
    """A mode that starts with a capital is a class in own.py."""
    listed = [
        {"name": mode, "optimizer": f"own.py:{mode}", "args": {"lr": 0.1}}
        if mode[0].isupper()
        else mode
        for mode in modes
    ]
    return (
        f"name: tiny\nseeds: {seeds}\ntuning: false\nmodes: {json.dumps(listed)}\n"
        f"tasks: [{{use: digits, epochs: {epochs}, batch_size: 600, precision: fp32}}]\n{extra}"
    )


def assert_each_failed_alone(causes=CAUSES):
    trials = {row["mode"]: row for row in rows("trials")}
    assert trials.pop("adamw")["status"] == "finished"
    assert trials.keys() == causes.keys()
    for mode, row in trials.items():
        assert row["status"] == "failed"
        assert row["error"].startswith(causes[mode]), row["error"]
        if mode in ("Raises", "Segfaults", "Hangs"):
            assert 'own.py", line' in row["error"], row["error"]


def losses(store, mode, seed):
    own = [row for row in rows("epochs", store=store) if (row["mode"], row["seed"]) == (mode, seed)]
    assert own
    return [(row["train_loss"], row["val_loss"]) for row in own]


def test_each_kind_of_crash_fails_alone_with_its_cause_and_stack(write, roulette):
    write(CRASHING, "own.py")
    write(suite(*CAUSES, "adamw", extra="stall_seconds: 3"))
    assert roulette(*RUN).code == 1
    assert_each_failed_alone()


def test_a_kill_for_memory_is_named(write, roulette, monkeypatch):
    write(CRASHING, "own.py")
    write(suite("Killed", "adamw"))
    # No test may really use up the machine's memory, so the kernel's count is made to rise.
    monkeypatch.setattr("ray_jobs.worker.supervisor._oom_kills", iter(range(100)).__next__)
    assert roulette(*RUN).code == 1
    assert_each_failed_alone({"Killed": "out of memory"})


def test_nothing_that_a_plugin_does_reaches_the_next_trial(write, roulette, tmp_path):
    write(LEAKING.format(log=str(tmp_path / "log")), "own.py")
    write(suite("Leaks", "adamw", seeds=[1, 2]))
    assert roulette(*RUN).code == 0
    found = [line.split(maxsplit=1) for line in Path("log").read_text().splitlines()]
    assert len({pid for pid, _ in found}) == 2
    assert {state for _, state in found} == {"torch.float32 False highest"}
    for mode in ("Leaks", "adamw"):
        write(suite(mode, seeds=[2]))
        assert roulette(*RUN, "--store", mode).code == 0
        assert losses(mode, mode, 2) == losses("results", mode, 2)


@pytest.mark.parametrize("cores", [1, 2])
def test_a_plugins_numpy_gets_the_trials_cores(write, spawn, tmp_path, monkeypatch, cores):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    write(
        f"""
        import pathlib, threadpoolctl, torch

        class Counts(torch.optim.SGD):
            def step(self):
                pools = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
                threads = {{pool["num_threads"] for pool in pools}}
                pathlib.Path("{tmp_path}/threads").write_text(str(threads))
        """,
        "own.py",
    )
    write(suite("Counts", extra=f"resources: {{cpus: {cores}}}"))
    assert spawn("run", "suite.yaml", "--no-ray").code == 0
    assert (tmp_path / "threads").read_text() == str({cores})


def test_slow_start_up_and_compiling_and_long_epochs_are_no_stall(write, roulette):
    write(
        f"""
        import os, time, torch

        def slow_backend(graph, inputs):
            time.sleep(2.5)
            return graph

        doubled = torch.compile(lambda x: 2 * x, backend=slow_backend)

        class Slow(torch.optim.SGD):
            def __init__(self, params, lr):
                time.sleep(0 if os.getpid() == {os.getpid()} else 2.5)
                super().__init__(params, lr)

            def step(self):
                doubled(torch.ones(1))
                time.sleep(0.4)
        """,
        "own.py",
    )
    write(suite("Slow", epochs=1, extra="stall_seconds: 1.5").replace("600", "200"))
    result = roulette(*RUN)
    assert result.code == 0, rows("trials")[0]["error"]


KILLED_AT = """
    import os, pathlib, signal, torch

    def kill_once(step):
        if (mark := pathlib.Path({folder!r}, f"kill-{{step}}")).exists():
            mark.unlink()
            os.kill(os.getpid(), signal.SIGKILL)

    class Sound(torch.optim.SGD):
        def step(self):
            self.param_groups[0]["n"] = self.param_groups[0].get("n", 0) + 1
            kill_once(self.param_groups[0]["n"])
            super().step()

    class Wrapper(Sound):
        built = 0

        def __init__(self, params, lr):
            super().__init__(params, lr)
            Wrapper.built += 1
            self.inner = torch.optim.Adam(self.param_groups[0]["params"], 0.01 * Wrapper.built)

        def step(self):
            super().step()
            self.inner.step()
"""


@pytest.mark.parametrize(
    ("mode", "steps", "note"),
    [
        ("Sound", range(3, 15, 2), "resumes after epoch 6"),
        ("Wrapper", [7], "state outside its state_dict()"),
    ],
)
def test_a_killed_trial_ends_as_an_undisturbed_one(
    write, roulette, tmp_path_factory, mode, steps, note
):
    """Kills after new progress use up no restart, and hidden state makes a trial start over."""
    marks = tmp_path_factory.mktemp("marks")
    write(KILLED_AT.format(folder=str(marks)), "own.py")
    write(suite(mode, epochs=8, extra="checkpoints: {every_seconds: 0}"))
    assert roulette(*RUN, "--store", "calm").code == 0
    for step in steps:
        (marks / f"kill-{step}").touch()
    result = roulette(*RUN)
    assert (result.code, list(marks.iterdir())) == (0, [])
    assert note in result.err
    assert numbers() == numbers(store="calm")


def test_a_trial_starts_loader_workers_and_its_inputs_are_recorded(write, roulette):
    write("0.5", "scale.txt")
    write(
        """
        import pathlib, torch
        from benchmarks import Workload

        LOG = open(pathlib.Path(__file__).with_name("log"), "a")

        class Rows(torch.utils.data.Dataset):
            def __len__(self):
                return 16

            def __getitem__(self, index):
                return torch.tensor([index / 16, torch.utils.data.get_worker_info() is not None])

        def build():
            import jsonschema

            scale = float(pathlib.Path(__file__).with_name("scale.txt").read_text())

            def loss(model, batch):
                if model.training:
                    print("in a worker:", bool(batch[:, 1].all()), file=LOG)
                return (model(batch) - scale).square().mean()

            data = {"train": Rows(), "val": Rows(), "test": Rows()}
            return Workload(**data, model=lambda: torch.nn.Linear(2, 1), loss=loss, workers=2)
        """,
        "own.py",
    )
    write(OWN_WORKLOAD)
    assert roulette(*RUN).code == 0
    assert Path("log").read_text() == "in a worker: True\n" * 2
    inputs = json.loads(rows("trials")[0]["inputs"])
    assert list(inputs["files"]) == ["scale.txt"]
    assert "jsonschema" in inputs["packages"]


def test_a_loader_worker_that_hangs_is_ended_with_its_trial(write, roulette):
    write(
        """
        import os, pathlib, time, torch
        from benchmarks import Workload

        here = pathlib.Path(__file__).parent

        class Rows(torch.utils.data.Dataset):
            def __len__(self):
                return 160

            def __getitem__(self, index):
                if (here / "stepped").exists():
                    (here / "pid").write_text(str(os.getpid()))
                    time.sleep(100)
                return torch.ones(1)

        class Noting(torch.optim.SGD):
            def step(self):
                (here / "stepped").touch()

        def build():
            data = {"train": Rows(), "val": Rows(), "test": Rows()}
            loss = lambda model, batch: model(batch).mean()
            return Workload(**data, model=lambda: torch.nn.Linear(1, 1), loss=loss, workers=1)
        """,
        "own.py",
    )
    mode = "{name: m, optimizer: 'own.py:Noting'}"
    write(OWN_WORKLOAD.replace("sgd", mode) + "stall_seconds: 3")
    assert roulette(*RUN).code == 1
    assert rows("trials")[0]["error"].startswith("hung")
    with contextlib.suppress(psutil.NoSuchProcess):
        worker = psutil.Process(int(Path("pid").read_text()))
        wait_for(lambda: worker.status() == psutil.STATUS_ZOMBIE, seconds=30)
