import statistics

import pytest

from benchmarks.training import conclude
from benchmarks.workloads.images.data import EXTRA_CORRUPTIONS


@pytest.mark.parametrize(
    ("task", "millions"),
    [
        ("cifar100", 27.6),
        ("svhn", 1.73),
        ("tiny-imagenet", 23.4),
        ("caltech256", 24.0),
        ("mnist", 0.301),
    ],
)
def test_each_task_trains_and_scores_its_real_model_on_native_files(
    write_native, suite_paths, train, task, millions
):
    write_native(task, suite_paths.data_dir, train=4, test=2)
    mode = "{use: roulette, args: {warmup_epochs: 1, pool: [adamw]}}"
    outcome = conclude(train(mode, f"{{use: {task}, epochs: 2, batch_size: 2, validation: 2}}"))
    assert float(f"{outcome.summary.parameters / 1e6:.3g}") == millions
    assert (outcome.summary.status, outcome.summary.epochs) == ("finished", 2)
    assert {row.split for row in outcome.metrics if row.metric == "f1_macro"} == {
        "val",
        "test",
        "test-last",
    }


def test_corrupted_scores_are_means_over_severities_and_the_standard_corruptions(
    write_native, suite_paths, train
):
    write_native("cifar100-c", suite_paths.data_dir, train=12, test=2)
    outcome = conclude(train("adamw", "{use: cifar100-c, epochs: 1, model: {depth: 8, width: 4}}"))
    loss = {row.split: row.value for row in outcome.metrics if row.metric == "loss"}
    corruptions = {split.split("/")[1] for split in loss if "/" in split}
    assert len(corruptions) == 19
    assert loss["test-c/fog"] == pytest.approx(
        statistics.fmean(loss[f"test-c/fog/{level}"] for level in range(1, 6))
    )
    standard = [loss[f"test-c/{name}"] for name in corruptions - set(EXTRA_CORRUPTIONS)]
    assert (len(standard), loss["test-c"]) == (15, pytest.approx(statistics.fmean(standard)))
