import re

import pytest

from benchmarks.errors import InputError
from benchmarks.suite import load_suite

pytestmark = pytest.mark.quick


def suite(**parts):
    return load_suite({"tasks": ["digits"], "modes": ["adamw"]} | parts).suite


def test_a_tasks_grid_gives_a_named_cell_for_each_combination():
    grid = {"batch_size": [32, 64], "model.widths": [[8], [8, 8]]}
    tasks = suite(tasks=[{"use": "digits", "grid": grid}]).tasks
    assert [(task.name, task.batch_size) for task in tasks] == [
        ("digits batch_size=32 model.widths=[8]", 32),
        ("digits batch_size=32 model.widths=[8,8]", 32),
        ("digits batch_size=64 model.widths=[8]", 64),
        ("digits batch_size=64 model.widths=[8,8]", 64),
    ]
    (plain,) = suite(tasks=[{"use": "digits", "batch_size": 64, "model": {"widths": [8]}}]).tasks
    assert tasks[2].model_dump(exclude={"name"}) == plain.model_dump(exclude={"name"})


def test_a_modes_grid_takes_the_keys_of_a_search_and_leaves_them_unsearched():
    grid = {"lr": [0.1, 0.01], "schedule.warmup_epochs": [2]}
    found = suite(modes=["sgd", {"use": "adamw-cosine", "grid": grid}], tuning={"trials": 2})
    assert [
        (mode.args["lr"], mode.schedule.name, mode.schedule.warmup_epochs, mode.search)
        for mode in found.modes[1:]
    ] == [(0.1, "cosine", 2, {}), (0.01, "cosine", 2, {})]


def test_the_name_of_a_grid_stands_for_its_cells():
    found = suite(
        tasks=[{"use": "digits", "grid": {"epochs": [2, 4]}}],
        modes=[
            {"use": "SGD", "per_task": {"digits": {"lr": 0.5}, "digits epochs=4": {"lr": 0.2}}},
            {"use": "adamw", "grid": {"weight_decay": [0, 0.1]}},
        ],
    )
    assert found.baseline_name == "adamw weight_decay=0"
    assert [found.modes[0].on_task(task.name).args["lr"] for task in found.tasks] == [0.5, 0.2]


def test_a_built_in_is_found_in_any_letter_case():
    found = suite(modes=["AdamW", "SGD"], baseline="SGD")
    assert (found.modes, found.baseline_name) == (suite(modes=["adamw", "sgd"]).modes, "sgd")


@pytest.mark.parametrize(
    ("mode", "message"),
    [
        ({"grid": {key: list(range(100)) for key in "abcdef"}}, "1,000,000,000,000 cells"),
        ({"grid": {"lr": 0.1}}, "grid.lr should be a list"),
        ({"grid": {"lr": [0.1, 0.1]}}, "lists a value twice"),
        ({"grid": {"model.width": [1]}}, "neither an argument nor"),
        ({"grid": {"lr": [0.1]}, "per_task": {"digits": {"lr": 1}}}, "would override it"),
        ({"grid": {"lr": [0.1, -1]}}, "should be a number of at least 0"),
    ],
)
def test_a_wrong_grid_is_refused_at_its_own_entry(mode, message):
    first = {"use": "sgd", "grid": {"momentum": [0.5, 0.9]}}
    with pytest.raises(InputError, match=rf"modes\[1\].*{re.escape(message)}"):
        suite(modes=[first, {"use": "adamw", **mode}])
