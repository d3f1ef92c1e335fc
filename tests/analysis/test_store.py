import json
import math
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

from analysis.errors import StudyError
from analysis.store import Store, TrialKey, without_credentials

KEY = TrialKey("007", "adamw", 2**32 - 1)


@pytest.fixture
def folder(tmp_path):
    return Store(tmp_path).folder("study")


def test_other_readers_get_names_seeds_and_nan_as_written(folder):
    folder.write("epochs", KEY, [{"epoch": 1, "val_loss": math.nan}])
    path = f"{folder.files.root}/epochs"
    (row,) = pyarrow.dataset.dataset(path).to_table().to_pylist()
    assert (TrialKey.of(row), math.isnan(row["val_loss"]), row["lr"]) == (KEY, True, None)
    assert pd.read_parquet(path)["task"].tolist() == ["007"]
    assert duckdb.execute("select seed from read_parquet(?)", [f"{path}/*.parquet"]).fetchall() == [
        (KEY.seed,)
    ]


def test_any_names_get_files_of_their_own_inside_the_folder(folder, tmp_path):
    names = ["a b", "a-b", "A-B", "../..", "_x", ".x", "日本", "x" * 100]
    for name in names:
        folder.write("metrics", TrialKey(name, name, 1), [{"value": 1}])
    assert {path.parent for path in tmp_path.rglob("*.parquet")} == {tmp_path / "study/metrics"}
    assert sorted(pd.read_parquet(tmp_path / "study/metrics")["mode"]) == sorted(names)


@pytest.mark.parametrize("name", ["", "..", "a/b", "a\\b", ".hidden", "x" * 300, "line\nbreak"])
def test_a_study_name_that_is_no_folder_name_is_refused(tmp_path, name):
    with pytest.raises(StudyError, match="cannot name a study"):
        Store(tmp_path).folder(name)


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-20], lambda b: b"", lambda b: b.replace(b"payload", b"paylaod", 1)]
)
def test_a_damaged_file_is_named_and_never_read(folder, tmp_path, damage):
    folder.write("metrics", KEY, [{"metric": "payload"}])
    (path,) = tmp_path.rglob("*.parquet")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(StudyError, match=f"{path.name} is damaged"):
        folder.read("metrics")


def test_a_later_format_is_refused(folder):
    folder.files.write("study.json", json.dumps({"format_version": 99}).encode())
    with pytest.raises(StudyError, match=r"format version 99.*Upgrade"):
        folder.manifest()


@pytest.mark.parametrize(
    ("uri", "shown"),
    [
        ("s3://KEY:se/cr@et@bucket/results", "s3://bucket/results"),
        ("see postgresql://me:hunter2@db/mlflow now", "see postgresql://db/mlflow now"),
        (
            "https://host/x?access_token=hunter2&region=a",
            "https://host/x?access_token=...&region=a",
        ),
        ("mysql://a b:hunter 2@db/x or s3://k:hunter2@b", "mysql://db/x or s3://b"),
        ("s3://bucket/me@lab/results", "s3://bucket/me@lab/results"),
        ("file:///home/me@lab", "file:///home/me@lab"),
        ("http://token@host:5000/a@b", "http://host:5000/a@b"),
        ("/home/me@work/results", "/home/me@work/results"),
    ],
)
def test_credentials_are_cut_from_uris(uri, shown):
    assert without_credentials(uri) == shown


def test_a_released_study_that_gains_trials_reads_whole_in_other_readers(folder):
    old, new, path = KEY._replace(mode="a"), KEY._replace(mode="z"), f"{folder.files.root}/trials"
    folder.write("trials", old, [{"status": "finished", "execution": "kept"}])
    (file,) = Path(path).iterdir()
    pq.write_table(pq.read_table(file).select(range(22)), file)
    assert folder.read("trials", ["reused_from"]).to_pylist() == [{"reused_from": None}]
    folder.add_missing_columns()
    folder.write("trials", new, [{"execution": "added", "peak_memory_bytes": 7}])
    expected = [("kept", 0), ("added", 7)]
    frame = pd.read_parquet(path)[["execution", "peak_memory_bytes"]].fillna(0)
    assert list(frame.itertuples(index=False)) == expected
    query = "select execution, coalesce(peak_memory_bytes, 0) from read_parquet(?)"
    assert duckdb.execute(query, [f"{path}/*.parquet"]).fetchall() == expected
