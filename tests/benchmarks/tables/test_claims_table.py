from pathlib import Path
from types import SimpleNamespace
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest

from benchmarks.errors import InputError
from benchmarks.workloads.supervised.data import Holdout
from benchmarks.workloads.tables.claims import published_test_rows, r_sample
from benchmarks.workloads.tables.source import TableSource

CLAIMS = TableSource(name="fremtpl2")
ROWS = np.arange(40)
FEATURES = {
    **dict.fromkeys(["Area", "VehBrand", "Region"], np.where(ROWS % 3, "A", "B")),
    **dict.fromkeys(["VehPower", "VehAge", "DrivAge", "BonusMalus", "Density"], ROWS),
    "VehGas": np.where(ROWS % 2, "Diesel", "Regular"),
}
# Policy 1 has two claims, 2 has six, 3 has five, and 999 does not exist.
SEVERITIES = pd.DataFrame({"IDpol": [1, 999, 1, *[2] * 6, *[3] * 5], "ClaimAmount": 9.5})
POLICIES = pd.DataFrame({"IDpol": ROWS * 1.0, "ClaimNb": 1, "Exposure": (ROWS + 1) / 32} | FEATURES)
CLEANED = POLICIES.assign(
    ClaimNb=[0, 2, 6, 5] + [0] * 36, Exposure=[*((ROWS[:32] + 1) / 32), *[1] * 8]
).drop(index=2)


@pytest.fixture(autouse=True)
def openml(monkeypatch):
    """The frames that stand in for OpenML's. While there are none, it cannot be reached."""
    frames = {}

    def fetch(data_id, **options):
        if data_id not in frames:
            raise URLError("no route")
        return SimpleNamespace(frame=frames.pop(data_id))

    monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch)
    return frames


@pytest.fixture
def folder(paths):
    path = Path(paths.data_dir, "fremtpl2")
    path.mkdir(parents=True)
    return path


@pytest.fixture
def cleaned_fingerprint(paths, folder):
    CLEANED.to_parquet(folder / "fremtpl2.parquet")
    fingerprint = CLAIMS.prepare(paths)
    (folder / "fremtpl2.parquet").unlink()
    return fingerprint


def test_openmls_tables_are_fetched_once_and_cleaned(paths, openml, cleaned_fingerprint):
    quoted = ("'" + POLICIES.VehGas + "'").astype("category")
    openml |= {41214: POLICIES.assign(VehGas=quoted)[::-1], 41215: SEVERITIES}
    assert "OpenML 41214" in CLAIMS.needed(paths)
    assert CLAIMS.prepare(paths) == CLAIMS.prepare(paths) == cleaned_fingerprint
    assert CLAIMS.needed(paths) is None


def test_an_interrupted_download_says_which_files_to_put_where(
    paths, folder, openml, cleaned_fingerprint
):
    openml[41214] = POLICIES
    with pytest.raises(InputError, match=f"no route.*freMTPL2freq.csv.* in {folder}"):
        CLAIMS.prepare(paths)
    assert CLAIMS.needed(paths) is not None
    POLICIES.to_csv(folder / "freMTPL2freq.csv")
    SEVERITIES.to_csv(folder / "freMTPL2sev.csv")
    assert CLAIMS.prepare(paths) == cleaned_fingerprint


def test_a_files_own_split_is_used(paths, folder):
    CLEANED.assign(set=["train", "test"] + ["train"] * 37).to_csv(folder / "fremtpl2.csv")
    feed = CLAIMS.open(paths, validation=Holdout(), seed=0, device="cpu")
    assert [batch.labels.tolist() for batch in feed.scoring("test")] == [[2]]
    assert [block.categorical for block in feed.blocks] == [True] * 4 + [False] * 5


def test_the_sampler_gives_rs_draws():
    # set.seed(1); sample(10), before R 3.6.
    assert [index + 1 for index in r_sample(10, 10, seed=1)] == [3, 4, 5, 7, 2, 8, 9, 6, 10, 1]


def test_the_splits_have_the_published_sizes():
    is_test = published_test_rows(678_007)
    train, validation = Holdout(size=0.1, seed="trial").split((~is_test).sum(), 1)
    assert (len(train), len(validation), is_test.sum()) == (549_185, 61_021, 67_801)
