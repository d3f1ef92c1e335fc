"""The French motor claims table (Dutang and Charpentier, CASdatasets), cleaned and split."""

from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from benchmarks.errors import InputError
from benchmarks.workloads.files.cache import CacheEntry, visible_files
from benchmarks.workloads.files.folders import DataFolder
from benchmarks.workloads.tables.column import TextColumn
from benchmarks.workloads.tables.reading import read_columns, reading, respelled
from benchmarks.workloads.tables.roles import Roles

NAME = "fremtpl2"
_CATEGORICAL = ("Area", "VehBrand", "VehGas", "Region")
ROLES = Roles(
    target="ClaimNb",
    kind="counts",
    exposure="Exposure",
    features=(*_CATEGORICAL, "VehPower", "VehAge", "DrivAge", "BonusMalus", "Density"),
    categorical=_CATEGORICAL,
    split="set",
)
_OPENML = {"freMTPL2freq": 41214, "freMTPL2sev": 41215}
TO_DOWNLOAD = " and ".join(f"{name} (OpenML {number})" for name, number in _OPENML.items())
_MOST_CLAIMS = 5


def find_files(folder: DataFolder) -> list[Path]:
    """The cleaned table, or else OpenML's policies and claims, or else nothing."""
    files: dict[str, Path] = {}
    for root in folder.local():
        for file in map(Path, visible_files(root)):
            files.setdefault(file.name.lower(), file)
    for stems in ([NAME], list(_OPENML)):
        for suffix in (".parquet", ".csv"):
            names = [stem.lower() + suffix for stem in stems]
            if all(name in files for name in names):
                return [files[name] for name in names]
    return []


def download(folder: DataFolder) -> list[Path]:
    def fetch(into: Path) -> None:
        from sklearn.datasets import fetch_openml

        try:
            with TemporaryDirectory(dir=into) as scratch:
                for name, number in _OPENML.items():
                    fetched = fetch_openml(data_id=number, data_home=scratch, n_retries=5)
                    fetched.frame.to_parquet(into / f"{name}.parquet")
        except (OSError, HTTPException, ValueError) as error:
            raise InputError(
                f"cannot download {TO_DOWNLOAD}: {error}. Put freMTPL2freq.csv and "
                f"freMTPL2sev.csv, or the cleaned {NAME}.parquet, in {folder}"
            ) from error

    fetched = CacheEntry(folder.for_downloads / "openml", "files").build_once(fetch)
    return [fetched / f"{name}.parquet" for name in _OPENML]


def read_claims(files: list[Path], encoding: str, decimal: str | None) -> dict[str, TextColumn]:
    """The cleaned table, with the published split unless it has one of its own."""
    if len(files) == 1:
        with reading(files[0]):
            columns = read_columns(files[0], [ROLES.target], encoding)
    else:
        columns = _cleaned(files[0], files[1], encoding, decimal)
    columns = respelled(columns, ["set"])
    if "set" not in columns:
        is_test = published_test_rows(len(columns[ROLES.target].text))
        columns["set"] = TextColumn("set", pc.if_else(is_test, "test", "train"))
    return columns


def published_test_rows(rows: int) -> NDArray[np.bool_]:
    """The split of Wüthrich and Merz (2023): what R leaves after drawing 90% with seed 500."""
    is_test = np.ones(rows, dtype=bool)
    is_test[r_sample(rows, round(0.9 * rows), seed=500)] = False
    return is_test


def r_sample(rows: int, size: int, seed: int) -> list[int]:
    """What `set.seed(seed); sample(rows, size) - 1` gives under R 3.5."""
    # R fills the Mersenne Twister from a congruential generator, after 51 steps of it.
    words = [seed := (69069 * seed + 1) % 2**32 for _ in range(51 + 624)]
    twister = np.random.RandomState()
    twister.set_state(("MT19937", np.array(words[51:], dtype=np.uint32), 624, 0, 0.0))
    left, drawn = list(range(rows)), []
    for word in twister.randint(2**32, size=size, dtype=np.uint32).tolist():
        index = len(left) * word >> 32
        drawn.append(left[index])
        left[index] = left[-1]
        left.pop()
    return drawn


def _cleaned(
    policies: Path, claims: Path, encoding: str, decimal: str | None
) -> dict[str, TextColumn]:
    """Recount each policy's claims, drop those with over five, and cap exposure at a year."""
    with reading(claims):
        claimants = np.sort(read_columns(claims, ["IDpol"], encoding)["IDpol"].numbers(decimal))
    with reading(policies):
        columns = read_columns(policies, ["IDpol", "Exposure"], encoding)
        ids, exposure = columns["IDpol"].numbers(decimal), columns["Exposure"].numbers(decimal)
        columns["IDpol"].refuse(np.isnan(ids), "is a missing policy number. Remove the row")
    counts = claimants.searchsorted(ids, "right") - claimants.searchsorted(ids, "left")
    texts = {name: column.text for name, column in columns.items()}
    texts["ClaimNb"] = pa.array(counts).cast(pa.string())
    texts["Exposure"] = pc.if_else(exposure > 1, "1", texts["Exposure"])
    order = np.argsort(ids, kind="stable")
    kept = order[counts[order] <= _MOST_CLAIMS]
    # OpenML's text values keep the quotes of its ARFF files.
    return {
        name: TextColumn(name, pc.utf8_trim(text.take(kept), "'")) for name, text in texts.items()
    }
