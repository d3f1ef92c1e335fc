import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from analysis.errors import StudyError
from analysis.report.side_by_side import side_by_side

pytestmark = pytest.mark.quick

BASE = np.array([0.80, 0.82, 0.81, 0.79, 0.83])
LATER = np.array([0.85, 0.86, 0.88, 0.83, 0.87])


def test_two_studies_are_compared_on_shared_tasks_with_what_differs(draft, printed):
    first = draft(name="before", tasks=[{}, {"name": "dropped"}]).mode("other", LATER)
    first.mode("base", BASE, mode_settings={"lr": 0.1})
    second = draft(name="after").mode("other", BASE + 0.02, versions='{"torch": "3.0"}')
    second.mode("base", LATER, mode_settings={"lr": 0.3}, versions='{"torch": "3.0"}')
    both = side_by_side(first.open(), second.open())
    row = both.scores[0]
    assert (row.task, row.mode, row.paired) == ("task", "base", True)
    expected = stats.ttest_rel(LATER, BASE).confidence_interval()
    assert (row.ci_low, row.ci_high) == pytest.approx(expected)
    assert set(both.differences) == {
        "torch from 2.9 to 3.0",
        "mode base: lr from 0.1 to 0.3",
        "only before has the task dropped",
    }
    assert "other leads in before, and base leads in after" in printed(both.render())
    page = Path(both.write())
    assert "mode base: lr from 0.1 to 0.3" in page.read_text()
    assert json.loads(page.with_name("report.json").read_text())["first"] == "before"
    assert not Path(second.folder.files.root, "report").exists()


def test_studies_with_other_seeds_get_welchs_interval(draft):
    first, second = draft().mode("base", BASE), draft(seeds=4).mode("base", LATER[:4])
    row = side_by_side(first.open(), second.open()).scores[0]
    expected = stats.ttest_ind(LATER[:4], BASE, equal_var=False).confidence_interval()
    assert (row.paired, (row.ci_low, row.ci_high)) == (False, pytest.approx(expected))


def test_scores_in_different_metrics_are_not_subtracted(draft):
    second = draft(tasks=[{"metric": "loss", "direction": "min"}]).mode("base", LATER)
    both = side_by_side(draft().mode("base", BASE).open(), second.open())
    assert both.scores[0].difference is None
    assert 'task task: metric from "accuracy" to "loss"' in both.differences


def test_studies_that_share_no_task_are_refused(draft):
    with pytest.raises(StudyError, match=r"share no task\. The first has task, and the second b"):
        side_by_side(draft().open(), draft(tasks=[{"name": "b"}]).open())
