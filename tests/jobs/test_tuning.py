import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from analysis.store import Store
from benchmarks.workloads.images.data.feeding import ImageFeed
from ray_jobs.worker import execution
from tests.jobs.studies import FAULTY, numbers, rows

RUN = ("run", "suite.yaml", "--no-ray")
SUITE = """
    name: tiny
    seeds: 2
    tuning: {trials: 4}
    tasks: [{use: digits, epochs: 3}]
    modes:
      - {use: adamw, args: {lr: 1e-5}}
      - use: roulette
        args: {warmup_epochs: 1}
        search: {lr: {loguniform: [1e-4, 1e-2]}, schedule.name: {choice: [cosine, constant]}}
      - {name: untuned, optimizer: sgd}
"""


def search_rows(folder):
    return Store("results").folder("tiny").search.read(folder).to_pylist()


def winners(store="results"):
    return {
        search.mode: search.winners for search in Store(store).study("tiny").manifest().searches
    }


def test_budgets_are_equal_seeds_apart_and_the_best_on_validation_wins(write, roulette):
    write(SUITE)
    assert roulette(*RUN).code == 0
    searched = search_rows("trials")
    assert Counter((row["mode"].split(" #")[0], row["epochs"]) for row in searched) == {
        ("adamw", 3): 4,
        ("roulette", 3): 4,
    }
    assert not {row["seed"] for row in searched} & {row["seed"] for row in rows("trials")}
    scores = {
        row["mode"]: row["value"]
        for row in search_rows("metrics")
        if row["metric"] == "accuracy" and "adamw" in row["mode"]
    }
    best = max(scores, key=scores.get)
    assert winners()["adamw"] == {"digits": best}
    assert {row["lr"] for row in rows("epochs") if row["mode"] == "adamw"} == {
        row["lr"] for row in search_rows("epochs") if row["mode"] == best
    }
    report = json.loads(roulette("report", "tiny", "--json").out)
    assert {row["n"] for row in report["comparisons"]} == {2}
    assert "0 trials to train" in roulette(*RUN).err


@pytest.mark.usefixtures("no_report")
class TestSearch:
    def test_it_never_reads_the_test_set(self, write, roulette, monkeypatch):
        write(SUITE)
        scoring, searches_ended = ImageFeed.scoring, []

        def watched(feed, split):
            if split != "val":
                searches_ended.append(len(search_rows("trials")))
            return scoring(feed, split)

        monkeypatch.setattr(ImageFeed, "scoring", watched)
        roulette(*RUN)
        assert set(searches_ended) == {8}
        assert {row["split"] for row in search_rows("metrics")} == {"val"}

    def test_a_stopped_search_resumes_to_the_same_winner(self, write, roulette, monkeypatch):
        write(SUITE)
        roulette(*RUN, "--store", "calm")
        with monkeypatch.context() as patch:
            conclude = execution.conclude

            def stopping(strategy):
                if len(search_rows("trials")) == 3:
                    raise KeyboardInterrupt
                return conclude(strategy)

            patch.setattr(execution, "conclude", stopping)
            assert roulette(*RUN).code == 130
        assert "5 search trials to train" in roulette(*RUN).err
        assert (winners(), numbers()) == (winners("calm"), numbers(store="calm"))

    def test_the_tuned_suite_gives_the_same_trials_without_a_search(self, write, roulette):
        write(SUITE)
        roulette(*RUN)
        shutil.copy("results/tiny/tuned.yaml", "plain.yaml")
        roulette("run", "plain.yaml", "--no-ray", "--store", "plain")
        assert numbers(store="plain") == numbers()
        assert not Path("plain/tiny/search").exists()

    def test_a_diverged_candidate_loses(self, write, roulette):
        write("""
            name: tiny
            seeds: 1
            tuning: {trials: 2}
            tasks: [{use: digits, epochs: 3, clip_norm: null}]
            modes: [{use: sgd, search: {lr: {choice: [1e-9, 1e30]}}}]
        """)
        assert roulette(*RUN).code == 0
        assert {row["status"] for row in search_rows("trials")} == {"finished", "diverged"}
        assert {row["lr"] for row in rows("epochs")} == {1e-9}

    def test_a_crashed_search_chooses_nothing(self, write, roulette):
        write(FAULTY, "faulty.py")
        write(
            SUITE.replace(
                "optimizer: sgd", "optimizer: 'faulty.py:Raises', search: {lr: {uniform: [0, 1]}}"
            )
        )
        result = roulette(*RUN)
        assert (result.code, "incomplete" in result.out) == (1, True)
        assert {row["mode"] for row in rows("trials")} == {"adamw", "roulette"}

    def test_untuned_results_are_not_passed_off_as_tuned(self, write, roulette):
        write(SUITE.replace("tuning: {trials: 4}", ""))
        roulette(*RUN)
        write(SUITE)
        result = roulette(*RUN)
        assert (result.code, "its search has changed or is not finished" in result.err) == (2, True)
