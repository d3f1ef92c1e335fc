import errno
import itertools
import os
import resource
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from analysis.errors import StudyError
from analysis.store import Files, Store, TrialKey
from ray_jobs.study import lease as claims
from ray_jobs.worker.checkpoints import Checkpoint, CheckpointPace
from tests.jobs.studies import numbers, rows

pytestmark = pytest.mark.usefixtures("no_report", "unforked")

RUN = ("run", "suite.yaml", "--no-ray")
SUITE = """
    name: tiny
    seeds: 1
    tuning: false
    checkpoints: {every_seconds: 0, keep_best_weights: true}
    tasks: [{use: digits, epochs: 3, batch_size: 600}]
    modes:
      - {use: roulette, args: {warmup_epochs: 1}}
      - {use: ror-sp, args: {candidates: [ror-adam, ror-sgd], round_epochs: 1}}
"""


@pytest.fixture
def stop_after(monkeypatch):
    """`stop_after(n, kind)` interrupts a run just after its nth change to a file of that kind."""
    plan = {}

    def interrupting(change):
        def changed(self, name, *content):
            change(self, name, *content)
            path = f"{self.root}/{name}"
            if "_claims" not in path and plan and plan["kind"] in path:
                plan["left"] -= 1
                if not plan["left"]:
                    raise KeyboardInterrupt

        return changed

    monkeypatch.setattr(Files, "write_by", interrupting(Files.write_by))
    monkeypatch.setattr(Files, "remove", interrupting(Files.remove))
    monkeypatch.setattr("ray_jobs.worker.execution.SLICE_SECONDS", 0)
    return lambda count, kind="": plan.update(left=count, kind=kind)


def test_a_stop_after_any_write_loses_and_repeats_nothing(write, roulette, stop_after):
    write(SUITE)
    roulette(*RUN)
    for count in itertools.count(1):
        stop_after(count)
        if roulette(*RUN, "--store", count).code == 0:
            break
        assert roulette(*RUN, "--store", count).code == 0
        assert numbers(store=str(count)) == numbers()
        assert not list(Path(f"{count}/tiny/_checkpoints").iterdir())
    assert count > 20


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:9000] + b"damage" + b[9006:]]
)
def test_a_damaged_checkpoint_is_named_and_the_trial_starts_over(
    write, roulette, stop_after, damage
):
    write(SUITE)
    roulette(*RUN, "--store", "calm")
    stop_after(2, "_checkpoints")
    roulette(*RUN)
    (checkpoint,) = Path("results/tiny/_checkpoints").iterdir()
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    assert f"{checkpoint.name} cannot be used" in roulette(*RUN).err
    assert numbers() == numbers(store="calm")


def test_a_checkpoint_is_used_only_for_the_same_settings(write, roulette, stop_after):
    write(SUITE)
    stop_after(2, "_checkpoints")
    roulette(*RUN)
    assert "No run is working" in roulette("status", "tiny").out
    stop_after(1, "epochs/")
    write(SUITE.replace("600", "500"))
    assert "resumes" not in roulette(*RUN).err + roulette(*RUN, "--dry-run").err
    stop_after(2, "_checkpoints")
    roulette(*RUN, "--store", "other")
    assert "resumes after epoch 2" in roulette(*RUN, "--store", "other").err


def test_one_shot_resumes_after_its_scouts(write, roulette, stop_after):
    write(SUITE.replace("ror-sp", "one-shot").replace("- {use: roulette", "# {use: roulette"))
    assert roulette(*RUN, "--store", "calm").code == 0
    stop_after(1, "_checkpoints")
    roulette(*RUN)
    assert "resumes after epoch 1" in roulette(*RUN).err
    assert numbers() == numbers(store="calm")


def test_a_trial_that_moves_to_another_processor_names_both(
    write, roulette, stop_after, monkeypatch
):
    write(SUITE)
    monkeypatch.setattr("benchmarks.runtime.Runtime.name", lambda _: "L4")
    stop_after(2, "_checkpoints")
    roulette(*RUN)
    monkeypatch.setattr("benchmarks.runtime.Runtime.name", lambda _: "A10G")
    assert "resumes after epoch 2" in roulette(*RUN).err
    assert sorted(row["device"] for row in rows("trials")) == ["A10G", "A10G + L4"]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("megabytes", "latency", "fewest_saves"), [(1, 0.1, 230), (1500, 0.1, 8), (50, 5, 30)]
)
def test_checkpoints_take_under_3_percent_of_training_on_a_slow_store(
    monkeypatch, megabytes, latency, fewest_saves
):
    """Four hours in epochs of ten seconds, at 50 MB/s, on a clock that the test turns."""
    writing = saves = 0
    monkeypatch.setattr(
        "ray_jobs.worker.checkpoints.time", SimpleNamespace(monotonic=lambda: writing)
    )

    def store(size):
        nonlocal writing
        writing += latency + size / 50e6

    pace = CheckpointPace(60, SimpleNamespace(probe=store))
    for trained in range(10, 4 * 3600, 10):
        if pace.is_due(10, lambda: megabytes * 10**6):
            with pace.timing():
                store(megabytes * 1e6)
            saves += 1
            assert writing < 0.03 * trained
    assert saves >= fewest_saves


@pytest.mark.parametrize("folder", ["trials", "epochs", "metrics"])
def test_a_truncated_file_is_named_and_its_trial_can_be_retrained(write, roulette, folder):
    write(SUITE)
    roulette(*RUN)
    before, file = numbers(), next(Path("results/tiny", folder).iterdir())
    file.write_bytes(file.read_bytes()[:100])
    for result in (roulette("report", "tiny"), roulette(*RUN)):
        assert (result.code, result.out) == (2, "")
        assert f"{file} is damaged" in result.err
    file.unlink()
    assert "1 trial to train" in roulette(*RUN).err
    assert numbers() == before


def test_a_full_disk_is_named_and_fails_no_trial(write, roulette, monkeypatch):
    write(SUITE)
    with monkeypatch.context() as patch:

        def fsync(descriptor):
            if Path("results/tiny/metrics").exists():
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        patch.setattr(os, "fsync", fsync)
        result = roulette(*RUN)
    assert result.code == 2
    assert "results/tiny/metrics/digits_roulette" in result.err
    assert "No space left on device" in result.err
    assert rows("trials") == list(Path("results").rglob("*.tmp")) == []
    assert roulette(*RUN).code == 0


def test_a_disk_that_fills_within_a_checkpoint_is_named_and_the_last_one_stays(tmp_path):
    checkpoint = Checkpoint(Store(tmp_path).folder("study"), TrialKey("task", "mode", 0), "")
    checkpoint.save({"epoch": 1})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1]))
    try:
        with pytest.raises(StudyError, match=r"cannot write .*_checkpoints.*File too large"):
            checkpoint.save({"weights": torch.zeros(10**6)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert checkpoint.load() == {"epoch": 1}


def test_a_crash_after_the_last_write_leaves_the_result_alone(write, roulette, monkeypatch):
    write(SUITE)
    stored = []

    def crash(checkpoint):
        stored[:] = rows("trials")
        raise RuntimeError("the worker died")

    monkeypatch.setattr("ray_jobs.worker.checkpoints.Checkpoint.remove", crash)
    assert roulette(*RUN).code == 0
    assert rows("trials") == stored
    assert not list(Path("results/tiny/_checkpoints").iterdir())


class TestClaim:
    @pytest.fixture(autouse=True)
    def study(self, monkeypatch):
        monkeypatch.setattr(claims, "BEAT_SECONDS", 0.1)
        return Store("results").folder("tiny")

    def test_a_second_driver_is_refused_while_the_first_lives(self, study, write, roulette):
        write(SUITE)
        with claims.lease(study, print) as first:
            result = roulette(*RUN)
            assert first.stands()
        assert (result.code, "another run is working on" in result.err) == (2, True)
        assert roulette(*RUN).code == 0

    def test_a_dead_drivers_claim_is_waited_out(self, study, monkeypatch):
        monkeypatch.setattr(claims, "LAPSE_SECONDS", 0.5)
        study.files.write("_claims/dead", b"holding 1")
        said = []
        with claims.lease(study, said.append):
            assert study.files.read("_claims/dead") is None
        assert len(said) == 1

    def test_of_drivers_that_start_together_exactly_one_goes_ahead(self, study):
        start, end, holders = threading.Barrier(6), threading.Barrier(6, timeout=60), []

        def drive():
            start.wait()
            try:
                with claims.lease(study, print):
                    holders.append(1)
                    end.wait()
            except StudyError:
                end.wait()

        threads = [threading.Thread(target=drive) for _ in range(6)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert holders == [1]
