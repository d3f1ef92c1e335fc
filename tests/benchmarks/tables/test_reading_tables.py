import gzip
import io
import re
from string import ascii_letters

import pandas as pd
import pytest
from pydantic import ValidationError

from benchmarks.errors import InputError
from benchmarks.workloads.tables.reading import read_columns
from benchmarks.workloads.tables.source import TableSource
from benchmarks.workloads.tables.table import TableArrays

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
        (CLEAN.replace("town,size,y", "TOWN,SIZE,Y"), {}),
        ("Y,in 2024\n" + CLEAN, {}),
        (CLEAN.replace("\n", "\r\n", 2).replace("0\n", "0\r"), {}),
        (
            '"town","size","y"\n"Orléans","1200.5","1"\n"Lyon","NA","2"\n"NA","0.25","0"\n"Lyon","-3","4"',
            {},
        ),
        (CLEAN.replace("Lyon", "\uff2c\uff59\uff4f\uff4e\u00a0", 1), {}),
        (CLEAN.replace("Lyon", "Le\u00a0Mans", 1).replace("Lyon", "Le  Mans\u200b"), {}),
        (CLEAN.replace("Lyon", "lyon", 1), {"lookalikes": "merge"}),
        (CLEAN.replace("Lyon", "L\u2019Isle").encode("cp1252"), {"encoding": "windows-1252"}),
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


def test_a_csv_that_is_large_enough_to_be_read_in_parallel_keeps_its_rows_in_order(tmp_path):
    rows = [str(row) for row in range(400_000)]
    lines = "".join(f"{row},{'x' * 100}\n" for row in rows)
    (path := tmp_path / "large.csv").write_text(f"A title\ny,filler\n{lines}")
    assert read_columns(path, ["y"], "utf-8")["y"].text.to_pylist() == rows


def ranks(source, paths):
    """Of the only feature, and of the classes."""
    table = TableArrays.load(source._cached(paths))
    return table.features[0].tolist(), table.target.tolist()


CLASSES = {"kind": "classification"}


def test_the_fingerprint_is_the_one_in_released_stores(source, paths):
    assert source(CLEAN).prepare(paths) == "cf55506e7eeacf13"


def test_every_role_finds_its_column_in_another_case(source, paths):
    rows = "7,1,train,0\n9,2,test,1\n7,1,train,3\n"
    roles = {"kind": "counts", "exposure": "e", "split": "set", "categorical": ["zip code"]}
    clean = source("zip code,e,set,y\n" + rows, "clean.csv", **roles)
    assert source("Zip  Code,E,Set,Y\n" + rows, **roles).prepare(paths) == clean.prepare(paths)


def test_a_class_named_like_its_column_is_not_the_header(source, paths):
    mail = source("Size,Spam\n1,spam\n2,ham\n3,spam\n", target="spam", **CLASSES)
    assert ranks(mail, paths) == ([1, 2, 3], [1, 0, 1])


def test_the_target_is_no_feature_under_another_case(source, paths):
    with pytest.raises(InputError, match="unknown column 'Y'"):
        source(CLEAN, features=["Y"]).prepare(paths)


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ('x,y\n"NA","NA"\n"EU","EU"\n,"SA"\nnull,"NA"\n', {}),
        ("x,y\nNA,NA\nEU,EU\n,SA\n,NA\n", {"na": "level"}),
        (
            pd.DataFrame({"x": ["NA", "EU", None, None], "y": ["NA", "EU", "SA", "NA"]}),
            {"file": "t.parquet"},
        ),
    ],
)
def test_a_level_may_be_called_na(source, paths, content, settings):
    assert ranks(source(content, **settings | CLASSES), paths) == ([2, 1, 0, 0], [1, 0, 2, 1])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Paris,a\nParis,b\nparis,a", "row 3: 'paris' may be the same as 'Paris'"),
        ("Inc,a\nInc,b\nInc.,a", "row 3: 'Inc.' may be the same as 'Inc'"),
        ("m,a\nM,b\nm,a", "row 2: 'M' may be the same as 'm'"),
        ("NA,a\nEU,b\n,a", "row 1: 'NA' may be a code, or missing"),
        ("a,EU\na,NA\na,SA", "row 2: 'NA' is a missing target.*`na: level`"),
        ('a,"0"\na,"NA"\na,"1"', "row 2: 'NA' is a missing target"),
    ],
)
def test_a_doubtful_level_is_refused_with_the_way_out(source, paths, rows, message):
    with pytest.raises(InputError, match=message):
        source(f"x,y\n{rows}\n", **CLASSES).prepare(paths)


def test_levels_may_differ_only_in_case(source, paths):
    elements = source("x,y\nCo,1\nCO,2\nCo,3\n", "elements.csv", lookalikes="keep")
    assert ranks(elements, paths)[0] == [1, 0, 1]
    alphabet = source("x,y\n" + "".join(f"1,{c}\n" for c in sorted(ascii_letters)), **CLASSES)
    assert ranks(alphabet, paths)[1] == list(range(52))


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
        ("3,1,Yes\n4,1,yes", {"kind": "classification"}, "row 4: 'yes' may be the same as 'Yes'"),
        ("3,1,1.0", {"kind": "classification"}, "row 3: '1.0' may be the same as '1'"),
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
