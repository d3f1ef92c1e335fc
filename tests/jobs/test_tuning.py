import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

from analysis.store import Store
from benchmarks.workloads.images.data.batching import ImageData
from tests.jobs.studies import FAULTY, numbers, rows, stop_at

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
    def test_it_never_reads_the_test_set(self, write, roulette, monkeypatch, unforked):
        write(SUITE)
        scoring, searches_ended = ImageData.scoring, []

        def watched(feed, split):
            if split != "val":
                searches_ended.append(len(search_rows("trials")))
            return scoring(feed, split)

        monkeypatch.setattr(ImageData, "scoring", watched)
        roulette(*RUN)
        assert set(searches_ended) == {8}
        assert {row["split"] for row in search_rows("metrics")} == {"val"}

    def test_a_stopped_search_resumes_to_the_same_winner(self, write, roulette, monkeypatch):
        write(SUITE)
        roulette(*RUN, "--store", "calm")
        with monkeypatch.context() as patch:
            stop_at(patch, lambda: len(search_rows("trials")) == 3)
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
        write(SUITE.replace("{trials: 4}", "false"))
        roulette(*RUN)
        write(SUITE)
        result = roulette(*RUN)
        assert (result.code, "its search has changed or is not finished" in result.err) == (2, True)


PLUGINS = """
    import torch

    class Timid(torch.optim.SGD):
        def __init__(self, params, lr=1e-6):
            super().__init__(params, lr=lr, momentum=0.9)

    class Brittle(torch.optim.SGD):
        def __init__(self, params, lr=0.1):
            super().__init__(params, lr=lr, momentum=0.9)

        def step(self):
            assert self.defaults["lr"] < 0.5, "too steep"
            super().step()

    def without_lr(params):
        return torch.optim.Adam(params, lr=0.01)

    def drops(params, **kwargs):
        return torch.optim.Adam(params, lr=0.01)

    class Keeps(torch.optim.SGD):
        def __init__(self, params, lr=0.1, **kwargs):
            super().__init__(params, lr=lr, momentum=kwargs.get("momentum", 0))
            self.defaults.update(kwargs)
"""


def bare(modes, more=""):
    return f"name: tiny\nseeds: 1\ntasks: [{{use: digits, epochs: 2}}]\nmodes: {modes}\n{more}"


def chosen_lr(mode):
    return next(row["lr"] for row in rows("epochs") if row["mode"] == mode)


@pytest.mark.usefixtures("no_report")
class TestDefaultSearch:
    def test_bare_optimizers_are_compared_at_their_best(self, write, roulette):
        write(bare("[AdamW, lion, adan]").replace("epochs: 2", "epochs: 10"))
        assert roulette(*RUN).code == 0
        scores = {
            row["mode"]: row["value"]
            for row in rows("metrics")
            if (row["split"], row["metric"]) == ("test", "accuracy")
        }
        assert scores.keys() == {"adamw", "lion", "adan"}
        assert min(scores.values()) > 0.93
        spent = Counter(row["mode"].split(" #")[0] for row in search_rows("trials"))
        assert all(7 <= count <= 9 for count in spent.values())
        assert "tiny: 0 trials to train, 3 already stored" in roulette(*RUN).err

    def test_what_the_suite_states_is_not_searched(self, write, roulette):
        write(PLUGINS, "mine.py")
        write("""
            name: tiny
            seeds: 1
            tasks: [{name: a, use: digits, epochs: 1}, {name: b, use: digits, epochs: 1}]
            modes:
              - {use: adamw, args: {lr: 0.002}}
              - {use: adam, search: {}}
              - {use: sgd, per_task: {a: {lr: 0.07}}}
              - {use: lion, grid: {lr: [0.003]}}
              - {name: own, optimizer: 'mine.py:without_lr'}
              - {use: roulette, args: {pool: [adam, {name: adamw, args: {lr: 0.004}}]}}
        """)
        assert roulette(*RUN).code == 0
        assert {(row["task"], row["mode"][:5]) for row in search_rows("trials")} == {("b", "sgd #")}
        lrs = {row["mode"]: row["lr"] for row in rows("epochs") if row["task"] == "a"}
        assert [lrs[mode] for mode in ("adamw", "adam", "sgd", "lion lr=0.003")] == [
            0.002,
            0.001,
            0.07,
            0.003,
        ]
        shutil.copy("results/tiny/tuned.yaml", "plain.yaml")
        roulette("run", "plain.yaml", "--no-ray", "--store", "plain")
        assert numbers(store="plain") == numbers()

    def test_a_plug_in_is_searched_far_beyond_its_default(self, write, roulette):
        write(PLUGINS, "mine.py")
        write(bare("[{name: mine, optimizer: 'mine.py:Timid'}]"))
        assert roulette(*RUN).code == 0
        assert 0.03 <= chosen_lr("mine") <= 3.2

    def test_a_crash_at_too_high_a_learning_rate_only_loses(self, write, roulette):
        write(PLUGINS, "mine.py")
        write(bare("[{name: mine, optimizer: 'mine.py:Brittle'}]"))
        assert roulette(*RUN).code == 0
        assert 0.1 <= chosen_lr("mine") < 0.5
        before = search_rows("trials")
        assert "failed" in {row["status"] for row in before}
        assert (roulette(*RUN).code, search_rows("trials")) == (0, before)

    def test_a_resumed_search_tries_the_same_learning_rates(self, write, roulette, monkeypatch):
        write(bare("[sgd, lion]"))
        roulette(*RUN, "--store", "calm")
        for stored in (3, 9, 12):
            with monkeypatch.context() as patch:
                stop_at(patch, lambda stored=stored: len(search_rows("trials")) == stored)
                assert roulette(*RUN).code == 130
        assert roulette(*RUN).code == 0
        calm, resumed = (Store(one).study("tiny").manifest() for one in ("calm", "results"))
        assert (resumed.searches, numbers()) == (calm.searches, numbers(store="calm"))

    def test_a_stored_untuned_study_is_refused_with_both_ways_out(self, write, roulette):
        write(bare("[adamw]", "tuning: null"))
        roulette(*RUN)
        before = numbers()
        write(bare("[adamw]"))
        refused = roulette(*RUN)
        assert (refused.code, numbers()) == (2, before)
        assert "`tuning: false`" in refused.err
        assert "--replace" in refused.err
        assert roulette(*RUN, "--replace").code == 0
        assert chosen_lr("adamw") > 0.001

    @pytest.mark.parametrize(
        ("plugin", "search", "key"),
        [
            ("drops", "", "lr"),
            ("Keeps", "momentun: {uniform: [0, 0.9]}", "momentun"),
            ("Keeps", "momentum: {uniform: [0, 0.9]}", None),
        ],
    )
    def test_a_key_that_a_plug_in_ignores_is_refused(self, write, roulette, plugin, search, key):
        write(PLUGINS, "mine.py")
        block = f", search: {{lr: {{loguniform: [0.03, 0.3]}}, {search}}}" if search else ""
        mode = f"[{{name: mine, optimizer: 'mine.py:{plugin}'{block}}}]"
        write(bare(mode, "tuning: {trials: 3}" if search else ""))
        for _ in range(2):
            result = roulette(*RUN)
            assert (result.code, f"ignores `{key}`" in result.err) == (
                (2, True) if key else (0, False)
            )
            assert len(rows("trials")) == (0 if key else 1)
