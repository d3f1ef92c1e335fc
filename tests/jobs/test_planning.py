"""Sequential seeds, reuse, grids and --only, and the studies that a run must leave alone."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest

from analysis.store import Store, TrialKey
from ray_jobs.executors.in_process import InProcess
from tests.jobs.studies import numbers, rows, stop_at

pytestmark = pytest.mark.usefixtures("no_report")

RUN = ("run", "suite.yaml", "--no-ray")
SEQUENTIAL = """
    name: tiny
    seeds: {max: 10}
    tasks: [{use: digits, epochs: 1, margin: 0.001}]
    modes:
      - {use: adamw, args: {lr: 0.03}}
      - {name: stuck, use: adamw, args: {lr: 1e-7}}
      - {name: close, use: adamw, args: {lr: 0.031}, decay_biases_and_norms: false}
"""
SEARCHED = "name: tiny\nseeds: 2\ntasks: [{use: digits, epochs: 1}]\nmodes: [adamw]"


def manifest(name="tiny", store="results"):
    return Store(store).study(name).manifest()


def trained(study="tiny"):
    return Counter(row["mode"] for row in rows("trials", study))


class TestSequentialSeeds:
    def test_a_clear_comparison_stops_early_and_the_baseline_goes_on(self, write, roulette):
        write(SEQUENTIAL)
        assert "9 to 30 trials to train" in roulette(*RUN).err
        counts = trained()
        assert counts["stuck"] <= 5 < counts["close"] == counts["adamw"]
        assert (manifest().looks, manifest().seed_counts) == ((3, 5, 7, 10), {"digits": counts})
        assert "tiny: 0 trials to train" in roulette(*RUN).err

    def test_neither_order_nor_a_resume_changes_the_result(self, write, roulette, monkeypatch):
        write(SEQUENTIAL.replace("      - {use: adamw, args: {lr: 0.03}}", "      - adamw"))
        roulette(*RUN, "--store", "calm")
        run, shuffler = InProcess.run, random.Random(0)

        def in_any_order(executor, jobs, listener, then):
            queue = list(jobs)
            while queue:
                job = queue.pop(shuffler.randrange(len(queue)))
                run(executor, [job], listener)
                queue += then(job)

        monkeypatch.setattr(InProcess, "run", in_any_order)
        with monkeypatch.context() as patch:
            stop_at(patch, lambda: len(rows("trials")) == 8)
            assert roulette(*RUN).code == 130
        assert roulette(*RUN).code == 0
        assert numbers() == numbers(store="calm")
        assert manifest().seed_counts == manifest(store="calm").seed_counts


class TestReuse:
    def test_a_new_idea_costs_only_its_own_trials(self, write, roulette):
        write(SEARCHED)
        roulette(*RUN)
        renamed = SEARCHED.replace("tiny", "next").replace("use: digits", "name: t, use: digits")
        write(renamed.replace("[adamw]", "[{name: base, use: adamw}, {use: sgd, search: {}}]"))
        preview = roulette(*RUN, "--reuse", "tiny", "--dry-run").out
        assert "of which 0 to train" in preview
        assert "Trials: 4, of which 2 to train" in preview
        assert not Path("results/next").exists()
        assert (
            "2 trials to train, 0 already stored, 2 reused" in roulette(*RUN, "--reuse", "tiny").err
        )
        search = Store("results").folder("next").search.read("trials").to_pylist()
        assert {row["reused_from"] for row in search} == {"tiny"}
        sources = {(row["mode"], row["reused_from"]) for row in rows("trials", "next")}
        assert sources == {("base", "tiny"), ("sgd", None)}
        roulette(*RUN, "--store", "alone")
        assert numbers("next") == numbers("next", "alone")
        assert "next: 0 trials to train, 4 already stored." in roulette(*RUN).err

    def test_other_settings_are_not_taken(self, write, roulette):
        write(SEARCHED + "\ntuning: false")
        roulette(*RUN)
        write(SEARCHED.replace("epochs: 1", "epochs: 1, batch_size: 64") + "\ntuning: false")
        roulette(*RUN, "--study", "next", "--reuse", "tiny")
        assert [row["reused_from"] for row in rows("trials", "next")] == [None, None]
        assert "Did you mean 'tiny'?" in roulette(*RUN, "--study", "x", "--reuse", "tinny").err


class TestOnly:
    def test_what_it_trains_counts_toward_the_study(self, write, roulette):
        write(SEARCHED.replace("seeds: 2", "seeds: [5, 6]").replace("[adamw]", "[adamw, sgd]"))
        assert roulette(*RUN, "--only", "sgd", "--only", "seed=6").code == 0
        assert [(row["mode"], row["seed"]) for row in rows("trials")] == [("sgd", 6)]
        assert "tiny: 3 trials to train, 1 already stored" in roulette(*RUN).err
        roulette(*RUN, "--store", "whole")
        assert numbers() == numbers(store="whole")

    def test_a_seed_beyond_the_first_look_is_trained(self, write, roulette):
        write(SEQUENTIAL)
        roulette(*RUN, "--only", "mode=close", "--only", "127978094")
        assert [(row["mode"], row["seed"]) for row in rows("trials")] == [("close", 127978094)]

    def test_an_unknown_name_is_refused(self, write, roulette):
        write(SEARCHED)
        result = roulette(*RUN, "--only", "adamv")
        assert (result.code, "Did you mean 'adamw'?" in result.err) == (2, True)


def test_a_grid_is_recorded_and_grows_without_retraining(write, roulette):
    suite = "name: tiny\nseeds: 1\ntasks: [{use: digits, grid: {epochs: [1, 2]}}]\n"
    write(suite + "modes: [{use: adamw, grid: {lr: [0.01]}}]")
    roulette(*RUN)
    write(suite + "modes: [{use: adamw, grid: {lr: [0.01, 0.1]}}]")
    assert "2 trials to train, 2 already stored" in roulette(*RUN).err
    assert [(task.grid.of, task.grid.values, task.epochs) for task in manifest().tasks] == [
        ("digits", {"epochs": 1}, 1),
        ("digits", {"epochs": 2}, 2),
    ]
    lrs = {mode.name: mode.grid.values["lr"] for mode in manifest().modes}
    assert {row["mode"]: row["lr"] for row in rows("epochs")} == lrs


def test_a_trial_that_a_later_fix_touches_is_refused_and_the_others_stay(write, roulette):
    write("""
        name: tiny
        seeds: 1
        tuning: false
        tasks: [{use: digits, epochs: 4}]
        modes: [adamw, {use: roulette, args: {warmup: plateau}}]
    """)
    roulette(*RUN)
    folder = Store("results").folder("tiny")
    for row in rows("trials"):
        folder.write("trials", TrialKey.of(row), [row | {"revision": None}])
    refused = roulette(*RUN)
    assert (refused.code, "--replace" in refused.err, "adamw" in refused.err) == (2, True, False)
    assert "roulette: trained by an earlier version, and a plateau warm-up now ends" in refused.err
    lent = roulette(*RUN, "--study", "next", "--reuse", "tiny").err
    assert "1 trial to train, 0 already stored, 1 reused" in lent
    assert "1 trial to train, 1 already stored" in roulette(*RUN, "--replace").err


class TestStudiesThatStayAsTheyAre:
    PLAIN = "seeds: 1\ntuning: false\ntasks: [{use: digits, epochs: 1}]\nmodes: [adamw]"

    def test_a_second_file_of_the_same_name_is_refused(self, write, roulette):
        write(self.PLAIN, "a/suite.yaml")
        write(self.PLAIN.replace("adamw", "sgd"), "b/suite.yaml")
        roulette("run", "a/suite.yaml", "--no-ray")
        before = manifest("suite")
        result = roulette("run", "b/suite.yaml", "--no-ray")
        assert (result.code, "--study NAME" in result.err, manifest("suite")) == (2, True, before)
        write(self.PLAIN.replace("adamw", "adamw, sgd"), "a/suite.yaml")
        assert roulette("run", "a/suite.yaml", "--no-ray").code == 0
        Path("a").rename("moved")
        assert roulette("run", "moved/suite.yaml", "--no-ray").code == 0

    def test_a_pinned_reference_cannot_be_replaced_or_loosened(self, write, roulette):
        plain = self.PLAIN.replace("seeds: 1", "seeds: 2")
        write(plain)
        roulette(*RUN)
        assert roulette("pin", "suite").code == 0
        assert roulette(*RUN).code == 0
        before = numbers("suite"), json.loads(Path("results/suite/study.json").read_text())
        for change, options in (("epochs: 2", ["--replace"]), ("epochs: 1, margin: 0.5", [])):
            write(plain.replace("epochs: 1", change))
            result = roulette(*RUN, *options)
            assert (result.code, "is the pinned reference" in result.err) == (2, True)
        assert before == (
            numbers("suite"),
            json.loads(Path("results/suite/study.json").read_text()),
        )
