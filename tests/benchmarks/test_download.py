"""Downloads from a server on loopback that fails as real ones do."""

import hashlib
import random
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from benchmarks.errors import InputError
from benchmarks.paths import Paths
from benchmarks.workloads.files import download
from benchmarks.workloads.files.download import Download
from benchmarks.workloads.files.folders import DataFolder

pytestmark = pytest.mark.quick

CONTENT = random.Random(0).randbytes(100_000)
PIECE = 10_000


class Flaky(BaseHTTPRequestHandler):
    """Commits the next of the server's `faults` at each request."""

    def do_GET(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        if "python" in self.headers["User-Agent"].lower():
            fault = 403
        if start >= len(CONTENT):
            fault = 416
        if isinstance(fault, int):
            self.send_error(fault)
        elif fault != "hang up":
            start = 0 if fault == "no ranges" else start
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", len(CONTENT) - start)
            self.end_headers()
            self.wfile.write(CONTENT[start : start + PIECE if fault == "cut" else None])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr(download, "_BACKOFF_SECONDS", 0)
    with HTTPServer(("127.0.0.1", 0), Flaky) as server:
        url = f"http://127.0.0.1:{server.server_port}/a"
        file = Download("a.bin", url, hashlib.md5(CONTENT).hexdigest())
        folder = DataFolder("set", Paths(tmp_path, str(tmp_path), tmp_path / "cache"))
        server.faults, server.starts = [], []
        server.fetch = lambda: file.into(folder).read_bytes()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("faults", "starts"),
    [
        ([503, "hang up", 429], [0, 0, 0, 0]),
        (["cut", 502, "cut"], [0, PIECE, PIECE, 2 * PIECE]),
        (["cut"] * 9, list(range(0, len(CONTENT), PIECE))),
        (["cut", "no ranges"], [0, PIECE]),
    ],
)
def test_a_download_retries_and_goes_on_from_where_it_broke(server, faults, starts):
    server.faults = list(faults)
    assert (server.fetch(), server.starts) == (CONTENT, starts)


def test_the_next_run_goes_on_from_where_the_last_gave_up(server, tmp_path):
    server.faults = ["cut"] + [503] * 6
    with pytest.raises(InputError, match=r"503.*save it as .*set/a\.bin"):
        server.fetch()
    assert not (tmp_path / "set/a.bin").exists()
    assert (server.fetch(), server.starts[-1]) == (CONTENT, PIECE)


@pytest.mark.parametrize("left", [b"of another version", CONTENT, CONTENT * 2], ids=len)
def test_what_an_earlier_run_left_is_verified(server, tmp_path, left):
    (tmp_path / "set").mkdir()
    (tmp_path / "set/.a.bin.partial").write_bytes(left)
    assert server.fetch() == CONTENT


def test_a_file_that_is_gone_is_asked_for_once(server):
    server.faults = [404]
    with pytest.raises(InputError, match="404"):
        server.fetch()
    assert server.starts == [0]
