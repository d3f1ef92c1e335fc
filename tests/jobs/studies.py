"""Suites, plug-ins and views of a store that several test modules share."""

import time

from analysis.store import Store
from ray_jobs.study.agenda import Agenda

TINY = """
    name: tiny
    seeds: 2
    tuning: false
    tasks: [{use: digits, epochs: 4}]
    modes: [{use: roulette, args: {warmup_epochs: 1}}, adamw]
"""
FAULTY = """
    import os, signal, torch

    class Raises(torch.optim.SGD):
        def step(self):
            raise RuntimeError("planted fault")

    class Dies(torch.optim.SGD):
        def step(self):
            os.kill(os.getpid(), signal.SIGKILL)
"""
_CLOCKS = {"train_seconds", "ended_at"}


def rows(folder, study="tiny", store="results"):
    return Store(store).folder(study).read(folder).to_pylist()


def numbers(study="tiny", store="results"):
    """All that must not depend on where, when or in how many pieces a study ran."""
    found = {
        folder: [
            {k: v for k, v in row.items() if k not in _CLOCKS} for row in rows(folder, study, store)
        ]
        for folder in ("epochs", "metrics", "events", "rounds", "roc")
    }
    trials = rows("trials", study, store)
    assert trials
    return found | {
        "trials": [(row["identity"], row["status"], row["best_epoch"]) for row in trials]
    }


def mlflow_runs(uri, study="tiny"):
    """The client, the study's parent runs and its children."""
    from mlflow import MlflowClient

    client = MlflowClient(uri)
    experiment = client.get_experiment_by_name(study)
    runs = client.search_runs([experiment.experiment_id]) if experiment else []
    children = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
    return client, [run for run in runs if "mlflow.parentRunId" not in run.data.tags], children


def assert_mirrored(uri, study="tiny", store="results"):
    """One run for each trial, with its true status and each epoch exactly once."""
    client, (parent,), children = mlflow_runs(uri, study)
    epochs = rows("epochs", study, store)
    expected = {
        (trial["task"], trial["mode"], str(trial["seed"])): (
            "FAILED" if trial["status"] == "failed" else "FINISHED",
            [
                (row["epoch"], row["val_loss"])
                for row in epochs
                if all(row[k] == trial[k] for k in ("task", "mode", "seed"))
            ],
        )
        for trial in rows("trials", study, store)
    }
    found = {
        tuple(run.data.params[name] for name in ("task", "mode", "seed")): (
            run.info.status,
            sorted(
                (point.step, point.value)
                for point in client.get_metric_history(run.info.run_id, "val_loss")
            ),
        )
        for run in children
    }
    assert found == expected
    assert len(children) == len(expected)
    assert parent.info.status != "RUNNING"


def stop_at(patch, condition):
    """Ctrl-C, once a trial has ended and `condition()` holds."""
    after = Agenda.after

    def stopping(agenda, trial):
        if condition():
            raise KeyboardInterrupt
        return after(agenda, trial)

    patch.setattr(Agenda, "after", stopping)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return value
