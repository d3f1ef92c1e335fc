import numpy as np
import pytest

from analysis.report import build_report
from analysis.stats.arrival import Window, paired_ratio, speedup
from analysis.stats.matching import matching_budgets
from analysis.stats.paired import Sampling

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("task", "clock", "expected"),
    [
        ({}, "epochs", (2 / 3, 3 / 2)),
        ({"steps": 1000, "eval_every": 100}, "steps", (201 / 300, 300 / 201)),
    ],
)
def test_seeds_that_all_arrive_at_the_third_evaluation_may_have_since_the_second(
    draft, task, clock, expected
):
    study = draft(seeds=3, tasks=[task | {"targets": [0.9]}])
    for mode in ("base", "other"):
        study.mode(mode, [0.9] * 3, [[0.1, 0.5, 0.95]] * 3)
    for key in study.manifest.trials() if task else ():
        rows = study.folder.read("epochs", keys=[key]).to_pylist()
        study.folder.write("epochs", key, [row | {"step": 100 * row["epoch"]} for row in rows])
    [row] = (row for row in build_report(study.open()).speedups if row.clock == clock)
    assert (row.speedup, row.ci_low, row.ci_high) == pytest.approx((1, *expected))


def test_an_arrival_by_the_first_evaluation_leaves_the_interval_open(draft):
    study = draft(seeds=3, tasks=[{"targets": [0.9]}]).mode("other", [0.9] * 3, [[0.95] * 3] * 3)
    row = build_report(study.mode("base", [0.9] * 3, [[0.1, 0.5, 0.95]] * 3).open()).speedups[0]
    assert (row.speedup, row.ci_low, row.ci_high) == pytest.approx((3, 2, None))


@pytest.mark.parametrize(("theirs", "ours"), [(2.9, 2.2), (3.1, 2.9), (12.2, 5.9)])
def test_the_interval_covers_the_speed_up_between_evaluations(theirs, ours):
    random = np.random.default_rng(0)
    seen = [np.ceil(random.lognormal(np.log(time), 0.03, (2_000, 5))) for time in (theirs, ours)]
    aware = speedup(*(Window(times - 1, times) for times in seen), Sampling())
    covered = [
        np.mean((ratio.low <= theirs / ours) & (theirs / ours <= ratio.high))
        for ratio in (aware, paired_ratio(*seen))
    ]
    assert covered[0] > 0.95 > covered[1]


def test_the_matching_budgets_interval_covers_the_true_one():
    random, budgets = np.random.default_rng(0), np.array([100.0, 200, 400, 800])
    matches = []
    for _ in range(300):
        scores = np.log([*budgets, 400])[:, None] + random.normal(0, 0.1, (5, 5))
        matches += matching_budgets(budgets, scores[:4], scores[4:], Sampling())
    assert np.median([match.budget for match in matches]) == pytest.approx(400, rel=0.02)
    assert 0.92 < np.mean([match.low < 400 < match.high for match in matches]) < 0.99
