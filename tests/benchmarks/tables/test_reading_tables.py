import gzip
import io
import re

import pandas as pd
import pytest
from pydantic import ValidationError

from benchmarks.errors import InputError
from benchmarks.workloads.tables import TableSource

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CLEAN = "town,size,y\nOrléans,1200.5,1\nLyon,,2\n,0.25,0\nLyon,-3,4\n"
SEMICOLONS = CLEAN.replace(",", ";")


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        (SEMICOLONS, {}),
        (CLEAN.replace(",", "\t"), {}),
        (CLEAN.replace(",", " , "), {}),
        ("\ufeff" + CLEAN.replace("\n", "\r\n"), {}),
        ("Sales, by town\n\n" + CLEAN, {}),
        ("Sales,,\n,,\n" + CLEAN + ",,\n\n", {}),
        (CLEAN.replace("\n", ",\n"), {}),
        (CLEAN.replace(",,", ",NA,").replace("\n,", "\nnull,"), {}),
        (CLEAN.replace("Lyon", '"Lyon, ""Rhône""\nFrance"'), {}),
        (CLEAN.replace("0.25", "2.5E-1"), {}),
        ("y,size,town\n1,1200.5,Orléans\n2,,Lyon\n0,.25,\n4,-3,Lyon", {}),
        (SEMICOLONS.replace(".", ",").replace("1200", "1.200"), {"decimal": ","}),
        (SEMICOLONS.replace("1200", "1,200"), {"decimal": "."}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.encode("latin-1"), {"encoding": "latin-1"}),
        (gzip.compress(CLEAN.encode()), {"file": "t.csv.gz"}),
        (CLEAN, {"file": "y=1/it's [1]*.csv"}),
        (pd.read_csv(io.StringIO(CLEAN)), {}),
        (pd.read_csv(io.StringIO(CLEAN)).set_axis([7, 1, 2, 9]), {"file": "a=1/t.parquet"}),
    ],
)
def test_the_fingerprint_ignores_how_the_file_was_saved(source, paths, content, settings):
    clean, other = source(CLEAN, "clean.csv"), source(content, **settings)
    assert other.prepare(paths) == clean.prepare(paths)
    assert other.identity() == clean.identity()


def test_an_edit_changes_the_fingerprint(source, paths):
    assert source(CLEAN).prepare(paths) != source(CLEAN.replace("-3", "-4")).prepare(paths)


def test_an_accent_is_one_level_however_it_is_composed(source, paths):
    mixed = source(CLEAN + "Orle\u0301ans,1,1\n", "mixed.csv")
    assert mixed.prepare(paths) == source(CLEAN + "Orléans,1,1\n").prepare(paths)


def test_rows_beyond_the_readers_sample_meet_the_same_rules(source, paths):
    start = "c,y\n" + "a,1\n" * 30_000
    quoted = source(start + '"b ""x"",\nz",2\n', "quoted.csv")
    assert quoted.prepare(paths) == source(start + "b,2\n").prepare(paths)
    with pytest.raises(InputError, match="Line: 30002"):
        source(start + "b,2,5\n").prepare(paths)


def test_a_row_that_starts_with_a_hash_is_data(source, paths):
    hashed = source("code,y\n1,1\n#2,2\n1,3\n1,4\n", "hashed.csv", categorical=["code"])
    assert hashed.prepare(paths) == source("code,y\nb,1\na,2\nb,3\nb,4\n").prepare(paths)


COUNTS = {"kind": "counts", "exposure": "e"}


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ("3,1,3", {"target": "yy"}, "unknown column 'yy'. Did you mean 'y'?"),
        ("3,1,3", {"features": ["xx"]}, "unknown column 'xx'. Did you mean 'x'?"),
        ("ten,1,3", {}, "column 'x', data row 3: 'ten' is not a number"),
        ("inf,1,3", {}, "column 'x', data row 3: 'inf' is not a number"),
        ("1e999,1,3", {}, "column 'x', data row 3: '1e999' is beyond"),
        ('"1,234",1,3', {}, "row 3: '1,234' is not a number. If it is one, give its decimal mark"),
        ("1.5,1,3", {"decimal": ","}, "column 'x', data row 3: '1.5' is not a number"),
        ("3,1,\n4,1,NA", {}, "column 'y', data row 3 (the first of 2): '' is a missing target"),
        ("3,1,", {"kind": "classification"}, "column 'y', data row 3: '' is a missing target"),
        ("3,0,3", COUNTS, "column 'e', data row 3: '0' is not a positive exposure"),
        ("3,,3", COUNTS, "column 'e', data row 3: '' is not a positive exposure"),
        ("3,1,0.5", COUNTS, "column 'y', data row 3: '0.5' is not a count"),
        ("3,1,-1", COUNTS, "column 'y', data row 3: '-1' is not a count"),
        ("3,1,3", {"split": "e"}, "data row 1 (the first of 3): '1' is neither train nor test"),
        ("3,1,3", {"target": "e", "kind": "classification"}, "has 1 distinct values"),
        ("3,1\n4,1,4", {}, "data row 3 ends before column 'y'"),
        ("3,5,1,3\n4,1,4", {}, "data row 3 has more cells than the header"),
        ("3,1,3\n4,1,4\n5,1,5\n,,15", {}, "data row 6: '15' is the sum of the rows above"),
        ("3,1,Yes\n4,1,yes", {"kind": "classification"}, "row 4: 'yes' may be the class 'Yes'"),
        ("3,1,1.0", {"kind": "classification"}, "row 3: '1.0' may be the class '1'"),
        ("", {}, "it has 2 data rows"),
    ],
)
def test_a_bad_cell_is_refused_by_file_column_and_row(source, paths, rows, settings, message):
    with pytest.raises(InputError, match=f"t.csv: .*{re.escape(message)}"):
        source(f"x,e,y\n1,1,1\n2,1,2\n{rows}\n", **settings).prepare(paths)


@pytest.mark.parametrize(
    ("content", "file", "message"),
    [
        ("", "t.csv", "it is empty"),
        ("y\n1\n2\n3\n", "t.csv", "no column to predict 'y' from"),
        ("y,x,y\n1,1,1\n", "t.csv", "two columns are named 'y'"),
        (CLEAN.encode("latin-1"), "t.csv", "set `encoding`"),
        (CLEAN, "t.parquet", "cannot read it"),
        ("x,y\n$1,1\n$2,2\n$3,3\n", "t.csv", r"'\$1' is not a number"),
        (
            "id,y\n" + "".join(f"n{row},1\n" for row in range(100_001)),
            "t.csv",
            "100,001 of them for column 'id'",
        ),
    ],
    ids=range(7),
)
def test_a_file_that_is_no_usable_table_is_refused(source, paths, content, file, message):
    with pytest.raises(InputError, match=message):
        source(content, file).prepare(paths)


def test_a_dry_run_needs_nothing_but_the_file_and_writes_nothing(source, paths):
    assert source(CLEAN).needed(paths) is None
    assert not paths.cache_dir.exists()
    with pytest.raises(InputError, match=r"gone\.csv is not a file"):
        TableSource(path="gone.csv", target="y", kind="counts").needed(paths)


MINE = {"path": "t.csv", "target": "y", "kind": "regression"}


@pytest.mark.parametrize("block", [MINE, MINE | {"test": 5}, {"name": "fremtpl2"}])
def test_settings_survive_json(block):
    settings = TableSource(**block)
    assert TableSource.model_validate_json(settings.model_dump_json()) == settings


@pytest.mark.parametrize(
    ("block", "message"),
    [
        ({"name": "fremtpl"}, "Did you mean 'fremtpl2'"),
        ({"name": "fremtpl2", "path": "t.csv"}, "either"),
        (MINE | {"features": ["x", "y"]}, "'y' is named twice"),
        (MINE | {"features": ["x"], "categorical": ["z"]}, "'z' is not in features"),
        (MINE | {"exposure": "e"}, "exposure is for kind: counts"),
        (MINE | {"split": "s", "test": {"size": 5}}, "both choose the test rows"),
    ],
)
def test_contradictory_settings_are_refused(block, message):
    with pytest.raises(ValidationError, match=message):
        TableSource(**block)
