import json
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.plugins import contents, load_plugin
from benchmarks.plugins.importing import fresh_imports
from benchmarks.plugins.inputs import InputChecker, InputRecorder
from benchmarks.plugins.watching import Watch
from benchmarks.suite import load_suite
from benchmarks.trial import Trial

pytestmark = pytest.mark.quick


@pytest.fixture
def paths(suite_paths, tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(Watch, "_current", None)
    return replace(suite_paths, suite_dir=tmp_path / "project")


@pytest.fixture
def put(paths):
    def put(name, text):
        (paths.suite_dir / name).parent.mkdir(parents=True, exist_ok=True)
        (paths.suite_dir / name).write_text(text)

    return put


@pytest.fixture
def record(paths, put):
    """What a trial records whose plug-in runs `body` when called, and `top` when imported."""

    def record(body="pass", top="", args=None, afterwards=lambda recorder: None):
        put("mine.py", f"{top}\ndef build():\n    {body}\n")
        mode = {"name": "mine", "optimizer": "mine.py:build", "args": args or {}}
        suite = load_suite({"tasks": ["digits"], "modes": [mode], "tuning": False}).suite
        with fresh_imports(paths.suite_dir):
            recorder = InputRecorder(Trial(suite.tasks[0], suite.modes[0], 1, ""), paths)
            load_plugin("mine.py:build", paths)()
            afterwards(recorder)
            return recorder.record()

    return record


@pytest.fixture
def changes(paths):
    return lambda stored: InputChecker(paths).changes(stored)


@pytest.fixture
def install(tmp_path):
    site, names = tmp_path / "site-packages", set()
    sys.path.append(str(site))

    def install(name, version, source="", requires=""):
        names.add(name)
        (site / name).mkdir(parents=True, exist_ok=True)
        (site / name / "__init__.py").write_text(source)
        (info := site / f"{name}.dist-info").mkdir(exist_ok=True)
        needs = f"Requires-Dist: {requires}\n" if requires else ""
        (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{needs}")

    yield install
    for name in names:
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    "code",
    [
        {"top": "RATE = open('rate.txt').read()"},
        {"body": "import pathlib; pathlib.Path(__file__).with_name('rate.txt').read_text()"},
        {"body": "import numpy; numpy.loadtxt('rate.txt')"},
        {"args": {"file": "rate.txt"}},
    ],
)
def test_an_edit_of_a_file_that_it_reads_is_named(record, put, changes, code):
    put("rate.txt", "0.1")
    stored = record(**code)
    put("rate.txt", "0.1")
    assert changes(stored) == ""
    put("rate.txt", "0.2")
    assert changes(stored) == "the file rate.txt, which a plug-in reads, has changed"
    Path("rate.txt").unlink()
    assert changes(stored) == "the file rate.txt, which a plug-in reads, is gone"


def test_a_file_that_is_read_from_c_is_found_by_its_name_in_the_source(record, changes):
    pq.write_table(pa.table({"rate": [0.1]}), "rates.parquet")
    stored = record("import pyarrow.parquet as pq; pq.read_table('rates.parquet')")
    assert changes(stored) == ""
    pq.write_table(pa.table({"rate": [0.2]}), "rates.parquet")
    assert "rates.parquet" in changes(stored)


def test_a_file_that_was_looked_for_counts_when_it_appears(record, put, changes):
    stored = record("with suppress(OSError): open('local.cfg')", "from contextlib import suppress")
    assert changes(stored) == ""
    put("local.cfg", "")
    assert "local.cfg" in changes(stored)


def test_a_file_that_is_edited_after_it_was_read_never_passes(record, put, changes):
    put("rate.txt", "0.1")
    stored = record("open('rate.txt').read()", afterwards=lambda _: put("other.txt", ""))
    assert changes(stored) == ""
    stored = record("open('rate.txt').read()", afterwards=lambda _: os.system("echo 2 >rate.txt"))
    assert "rate.txt" in changes(stored)


@pytest.mark.parametrize(
    "body",
    [
        "import importlib; importlib.import_module('rat' + 'es')",
        "__import__('rat' + 'es')",
        "import runpy; runpy.run_path('rat' + 'es.py')",
    ],
)
def test_a_module_that_is_imported_by_a_computed_name_counts(record, put, changes, body):
    put("rates.py", "RATE = 0.1\n")
    stored = record(body)
    put("rates.py", "RATE = 0.1\r\n")
    assert changes(stored) == ""
    put("rates.py", "RATE = 0.2\n")
    assert "rates.py" in changes(stored)


@pytest.mark.parametrize(
    "body", ["import kit", "import importlib; importlib.import_module('k' + 'it')"]
)
def test_an_upgrade_is_named_even_if_the_package_was_already_loaded(record, install, changes, body):
    install("kit", "1.0")
    __import__("kit")
    stored = record(body)
    assert changes(stored) == ""
    install("kit", "2.0")
    assert "the package kit was 1.0" in changes(stored)
    assert "is now 2.0" in changes(stored)
    install("kit", "1.0", "REINSTALLED_FROM_GIT = True")
    assert "the package kit" in changes(stored)


@pytest.mark.parametrize("needs", [{"source": "import nuts"}, {"requires": "nuts>=1"}])
def test_what_its_packages_need_counts_too(record, install, changes, needs):
    install("nuts", "1.0")
    install("kit", "1.0", **needs)
    stored = record("import kit")
    install("nuts", "1.1")
    assert "the package nuts was 1.0" in changes(stored)


def test_only_the_packages_that_are_not_ours_are_recorded(record, install):
    install("kit", "1.0", "import certifi, torch", requires="requests")
    stored = record("import json, numpy, torch, kit, scipy, roulette_core")
    assert json.loads(stored)["packages"].keys() == {"kit", "scipy"}


def test_its_own_output_caches_and_the_system_do_not_count(record, put):
    put("runs/log.txt", "")
    put(".cache/memo", "")
    body = (
        "open('runs/log.txt').read(); open('runs/log.txt', 'a').write('x'); os.listdir('runs'); "
        "open('/proc/self/status').read(); open('.cache/memo').read(); os.listdir('.'); "
        "time.sleep(0.05); torch.save(1, 'scratch.pt'); torch.load('scratch.pt'); "
        "traceback.format_stack()"
    )
    stored = record(body, "import os, time, torch, traceback", {"log": "runs", "root": "."})
    assert json.loads(stored) | {"suite_dir": ""} == {
        "files": {},
        "folders": {},
        "packages": {},
        "suite_dir": "",
    }


@pytest.mark.parametrize(
    "body",
    [
        "[open(f'photos/{n % 50}/{n}.jpg').read() for n in range(2000)]",
        "import os; list(os.walk('photos'))",
    ],
)
def test_a_data_set_of_many_files_is_one_entry(record, put, changes, body):
    for number in range(2000):
        put(f"photos/{number % 50}/{number}.jpg", "a")
    stored = record(body)
    assert len(stored) < 300
    put("notes.jpg", "")
    assert changes(stored) == ""
    put("photos/27/1377.jpg", "b")
    assert "the content of photos/" in changes(stored)


def test_a_huge_file_is_sampled_and_an_edit_between_the_samples_is_still_seen(
    record, changes, paths
):
    with Path("tokens.bin").open("wb") as file:
        file.truncate(50 * contents.MOST_BYTES)
    os.utime("tokens.bin", (0, 0))
    stored = record("open('tokens.bin', 'rb').read(8)")
    assert changes(stored) == ""
    with Path("copy.bin").open("wb") as file:
        file.truncate(50 * contents.MOST_BYTES)
    Path("copy.bin").replace("tokens.bin")
    assert changes(stored) == ""
    stored = record("open('tokens.bin', 'rb').read(8)")
    with Path("tokens.bin").open("r+b") as file:
        file.seek(1_000_000)
        file.write(b"x")
    assert "tokens.bin" in changes(stored)


def test_a_project_may_move(record, put, paths, tmp_path):
    put("rate.txt", "0.1")
    put("../shared.txt", "0.1")
    stored = record("open('rate.txt').read(); open('../shared.txt').read()")
    moved = replace(paths, suite_dir=shutil.copytree(paths.suite_dir, tmp_path / "new" / "place"))
    put("rate.txt", "0.2")
    assert InputChecker(moved).changes(stored) == ""
    put("../shared.txt", "0.2")
    assert "shared.txt" in InputChecker(moved).changes(stored)


def test_a_resumed_trial_keeps_what_was_read_before_its_checkpoint(record, put, changes):
    put("early.txt", "1")
    before = record("open('early.txt').read()")
    after = record(afterwards=lambda recorder: recorder.resume(before))
    put("early.txt", "2")
    assert "early.txt" in changes(after)


def test_a_trial_without_a_record_passes(changes):
    assert changes(None) == ""
