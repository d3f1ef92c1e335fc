"""Downloading, copying and caching."""

import hashlib
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from benchmarks.errors import InputError
from benchmarks.workloads.files.cache import CacheEntry, visible_files
from benchmarks.workloads.files.download import Download
from benchmarks.workloads.files.folders import DataFolder
from benchmarks.workloads.images.data import ImageSource
from benchmarks.workloads.images.data.catalogue import CATALOGUE

SVHN = ImageSource(name="svhn")


class Handler(SimpleHTTPRequestHandler):
    def copyfile(self, source, output):
        self.server.served.append(self.path)
        output.write(source.read(self.server.cut))

    def log_message(self, *_):
        pass


@pytest.fixture
def site(tmp_path, write_native, monkeypatch):
    """A server on loopback, where the catalogue now looks for SVHN."""
    folder = tmp_path / "site/svhn"
    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
    server.splits, server.served, server.cut = write_native("svhn", folder.parent), [], None
    server.folder, url = folder, f"http://127.0.0.1:{server.server_port}"
    downloads = tuple(
        Download(file.name, f"{url}/{file.name}", hashlib.md5(file.read_bytes()).hexdigest())
        for file in sorted(folder.iterdir(), reverse=True)
    )
    monkeypatch.setitem(CATALOGUE, "svhn", replace(CATALOGUE["svhn"], downloads=downloads))
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.shutdown()
    server.server_close()


def test_asking_what_is_needed_changes_nothing(site, paths, tmp_path):
    before = set(tmp_path.rglob("*"))
    assert SVHN.needed(paths).startswith("download http://127.0.0.1")
    assert SVHN.needed(replace(paths, data_dir=site.folder.parent.as_uri())).startswith("copy")
    assert (set(tmp_path.rglob("*")), site.served) == (before, [])


def test_trials_that_start_together_share_one_preparation(site, paths, assert_holds, capsys):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(SVHN.prepare, [paths] * 4))) == 1
    assert sorted(site.served) == ["/test_32x32.mat", "/train_32x32.mat"]
    assert capsys.readouterr().err.count("Decoding svhn: 50 images at 32x32\n") == 1
    assert SVHN.needed(paths) is None
    assert Path(paths.data_dir, "svhn/train_32x32.mat").is_file()
    assert_holds({"name": "svhn"}, site.splits)


def test_a_read_only_folder_is_completed_in_the_cache(site, paths, monkeypatch, assert_holds):
    own = Path(paths.data_dir, "svhn")
    own.mkdir(parents=True)
    shutil.copy(site.folder / "train_32x32.mat", own)
    monkeypatch.setattr(os, "access", lambda *_: False)  # Permissions do not bind root.
    assert_holds({"name": "svhn"}, site.splits)
    assert (site.served, len(list(own.iterdir()))) == (["/test_32x32.mat"], 1)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("cut", "breaking off after 1,000 bytes"), ("altered", "MD5"), ("gone", "404")],
)
def test_a_failed_download_leaves_no_file_and_says_what_to_put_where(fault, cause, site, paths):
    file = site.folder / "train_32x32.mat"
    site.cut = 1000 if fault == "cut" else None
    if fault == "altered":
        file.write_bytes(file.read_bytes()[::-1])
    if fault == "gone":
        file.unlink()
    advice = f"{cause}.* as {paths.data_dir}/svhn/train_32x32.mat, and likewise .*/test_32x32.mat"
    with pytest.raises(InputError, match=advice):
        SVHN.prepare(paths)
    assert list(visible_files(Path(paths.data_dir, "svhn"))) == []


def test_a_uri_is_copied_once_and_again_when_it_changes(paths, write_native, capsys):
    remote = replace(paths, data_dir=Path(paths.data_dir).as_uri())
    write_native("svhn", paths.data_dir)
    assert SVHN.prepare(remote) == SVHN.prepare(remote) == SVHN.prepare(paths)
    assert capsys.readouterr().err.count("Copying") == 1
    write_native("svhn", paths.data_dir, train=30)
    assert SVHN.needed(remote).startswith("copy")
    assert SVHN.prepare(remote) == SVHN.prepare(paths)


def test_messages_hold_no_credentials(paths):
    folder = DataFolder("svhn", replace(paths, data_dir="nowhere://key:se/cret@bucket/a?token=t"))
    with pytest.raises(
        InputError, match=r"^cannot open nowhere://bucket/a/svhn \(\w+\)\. [\w' ]*$"
    ):
        folder.local()


def test_the_fingerprint_follows_content_and_not_packing(paths, tmp_path, write_native):
    fingerprints = []
    for index, options in enumerate([{}, {"packed": False}, {"train": 41}]):
        write_native("mnist", tmp_path / str(index), **options)
        elsewhere = replace(paths, data_dir=str(tmp_path / str(index)))
        fingerprints.append(ImageSource(name="mnist").prepare(elsewhere))
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]


def test_an_edit_that_keeps_size_and_date_is_noticed_and_replaces_the_copy(paths, write_native):
    write_native("mnist", paths.data_dir, packed=False)
    source, file = ImageSource(name="mnist"), Path(paths.data_dir, "mnist/t10k-labels-idx1-ubyte")
    before, dates = source.prepare(paths), file.stat()
    while file.stat().st_ctime_ns == dates.st_ctime_ns:
        file.write_bytes(file.read_bytes()[:-1] + b"\0")
        os.utime(file, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert source.prepare(paths) != before
    assert len(list(paths.cache_dir.rglob("images.npy"))) == 1


def test_a_killed_build_leaves_nothing_that_looks_whole(tmp_path):
    script = f"""
import os, pathlib
from benchmarks.workloads.files.cache import CacheEntry
entry = CacheEntry.of(pathlib.Path({str(tmp_path)!r}), "a", [], None)
entry.build_once(lambda folder: ((folder / "half").touch(), os.kill(os.getpid(), 9)))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    entry = CacheEntry.of(tmp_path, "a", [], None)
    assert not entry.ready
    entry.build_once(lambda folder: (folder / "whole").touch())
    assert [path.name for path in tmp_path.glob("*/*/*")] == ["whole"]


def test_a_truncated_cache_is_named(paths, write_native):
    write_native("svhn", paths.data_dir)
    SVHN.prepare(paths)
    (file,) = paths.cache_dir.rglob("images.npy")
    os.truncate(file, 5000)
    with pytest.raises(InputError, match=f"{file.parent} is damaged"):
        SVHN.prepare(paths)


def test_a_set_too_large_for_the_disk_is_refused_before_decoding(paths, write_native, monkeypatch):
    write_native("svhn", paths.data_dir)
    usage = shutil.disk_usage(paths.data_dir)._replace(free=10**9)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(InputError, match=r"takes 2\.5 GB decoded.* 1\.0 GB free"):
        ImageSource(name="svhn", size=4096).prepare(paths)
