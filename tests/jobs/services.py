"""Real servers on loopback, started and stopped by the tests."""

import contextlib
import http.client
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import urllib.request
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from werkzeug.serving import DechunkedInput

from tests.jobs.studies import wait_for


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(url):
    try:
        return urllib.request.urlopen(url, timeout=5).status == 200
    except OSError:
        return False


def _heed_ctrl_c():
    """Tests that run as a background job would pass their deafness to it on."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@contextlib.contextmanager
def running(command, **options):
    """Ends the process and all that it started."""
    process = subprocess.Popen(command, start_new_session=True, preexec_fn=_heed_ctrl_c, **options)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextlib.contextmanager
def serving(module_and_arguments, folder, health):
    port = free_port()
    command = [
        sys.executable,
        "-m",
        *module_and_arguments,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with (
        (folder / "log").open("w") as log,
        running(command, cwd=folder, env=environment, stdout=log, stderr=log),
    ):
        wait_for(lambda: answers(f"http://127.0.0.1:{port}{health}"))
        yield f"http://127.0.0.1:{port}"


def mlflow_server(folder):
    return serving(
        ["mlflow", "server", "--workers", "1", "--backend-store-uri", "sqlite:///mlflow.db"],
        folder,
        "/health",
    )


@contextlib.contextmanager
def s3_store(folder):
    """A store's URI, with credentials. The region and endpoint keep pyarrow from asking AWS."""
    with serving(["moto.server"], folder, "/moto-api/data.json") as url:
        urllib.request.urlopen(urllib.request.Request(f"{url}/bucket", method="PUT"))
        options = f"region=us-east-1&scheme=http&endpoint_override={url.removeprefix('http://')}"
        yield f"s3://someone:hunter2@bucket/results?{options}"


@contextlib.contextmanager
def handling(handler):
    """Serves a request handler's class from this process, and gives its address."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def through_a_proxy(uri, meddle):
    """The object store `uri`, behind `proxy`."""
    address = uri.rpartition("endpoint_override=")[2]
    with proxy(address, meddle) as front:
        yield uri.replace(address, front)


def proxy(address, meddle):
    """Serves in front of `address`, and asks `meddle(method, path)` about each request.

    It answers None to pass it on, a status to refuse it, bytes to answer it, "drop" to hang up
    before passing it on, "lose" to hang up afterwards, or "cut" to send half of the answer.
    """

    class Proxy(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def relay(self):
            self.close_connection = True
            body = self.body()
            fault = meddle(self.command, self.path)
            if isinstance(fault, int):
                self.send_error(fault)
            elif isinstance(fault, bytes):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(fault)
            elif fault != "drop":
                with contextlib.closing(http.client.HTTPConnection(address)) as link:
                    own = ("expect", "transfer-encoding")
                    headers = {k: v for k, v in self.headers.items() if k.lower() not in own}
                    link.request(self.command, self.path, body, headers)
                    answer = link.getresponse()
                    content = answer.read()
                if fault != "lose":
                    self.send_response_only(answer.status)
                    for header in answer.getheaders():
                        self.send_header(*header)
                    self.end_headers()
                    self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

        def body(self):
            if "Transfer-Encoding" in self.headers:
                return DechunkedInput(self.rfile).read()
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

        def log_message(self, *_):
            pass

    return handling(Proxy)


@contextlib.contextmanager
def gcs_store(folder):
    """A store's URI in an emulator of Google Cloud Storage. Anonymous, so no login is sought."""
    module = ["gcp_storage_emulator", "start", "--in-memory", "--default-bucket", "bucket"]
    with serving(module, folder, "/") as url:
        address = url.removeprefix("http://")
        yield f"gs://anonymous@bucket/results?scheme=http&endpoint_override={address}"


@dataclass
class RayCluster:
    process: subprocess.Popen
    client: dict
    """The environment of `ray job`."""
    address: str = ""

    @property
    def driver(self):
        """The environment of a driver that joins the cluster."""
        return self.client | {"RAY_ADDRESS": self.address}

    def replace_a_node(self):
        self.process.stdin.write("\n")
        self.process.stdin.flush()
        self.answer()

    def answer(self):
        return json.loads(next(line for line in self.process.stdout if line.startswith("{")))


@contextlib.contextmanager
def ray_cluster(script="ray_cluster.py", *arguments, **variables):
    # Not pytest's folder, whose path is too long for Ray's sockets.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        # With this file, Ray's head does not ask cloud metadata addresses who hosts it.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        Path(home, "ray").mkdir()
        port = free_port()
        environment = os.environ | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_worker_niceness": "0",  # or parallel tests would starve the trials
            **variables,
        }
        command = [
            sys.executable,
            "-P",
            Path(__file__).with_name(script),
            home,
            str(port),
            *arguments,
        ]
        with running(
            command,
            env=environment,
            cwd=home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            cluster = RayCluster(
                process, environment | {"RAY_API_SERVER_ADDRESS": f"http://127.0.0.1:{port}"}
            )
            cluster.address = cluster.answer()["address"]
            try:
                yield cluster
            finally:
                process.stdin.close()
                process.wait(120)


def autoscaled_cluster(version, *, takes_jobs=False, **worker):
    resources = json.dumps({"object_store_memory": 100 << 20} | worker)
    switch = {"RAY_enable_autoscaler_v2": str(int(version == 2))}
    switch["ROULETTE_NODE_WAIT_SECONDS"] = "120"
    arguments = str(free_port()), str(takes_jobs), resources
    return ray_cluster("autoscaled_cluster.py", *arguments, **switch)
