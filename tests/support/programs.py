"""Other processes and servers. All of them stay on loopback."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.commands import run_command
from tests.support.judging import ROOT

BIN = Path(sys.executable).parent
SPINWATCH = [sys.executable, "-m", "spinwatch"]
_TIMEOUT_SECONDS = 200


def program(*names):
    """The path of the first of these programs that is installed. Without one the test is skipped."""
    path = os.pathsep.join([str(BIN), os.environ["PATH"], "/usr/sbin"])
    found = next(filter(None, (shutil.which(name, path=path) for name in names)), None)
    return found or pytest.skip(f"{names[0]} is not installed; .ci/run shows where it comes from")


def needs(*modules):
    for module in modules:
        if find_spec(module) is None:
            pytest.skip(f"{module} is not installed; run make test EXTRAS=dev,integration")


def environment(**more):
    roots = [ROOT, ROOT / "detector", ROOT / "exporters"]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, roots)), **more}


def run(*command, stdin=None, cwd=None, **env):
    done = subprocess.run(
        [*map(str, command)],
        input=stdin,
        capture_output=True,
        timeout=_TIMEOUT_SECONDS,
        cwd=cwd,
        env=environment(**env),
    )
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    return done


def spinwatch(*arguments, stdin=None, cwd=None, **env):
    return run_command([*map(str, arguments)], stdin, cwd, environment(**env), _TIMEOUT_SECONDS)


def python(source, *arguments, **options):
    """Run a program that must succeed."""
    done = run(sys.executable, "-c", source, *arguments, **options)
    assert done.returncode == 0, done.stderr
    return done


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def free_address():
    """One that no other test is given. Its port is left in TIME_WAIT, where only a server that names it can have it."""
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return f"127.0.0.1:{server.getsockname()[1]}"


def listening(address):
    host, port = address.split(":")
    socket.create_connection((host, int(port)), 1).close()
    return True


@contextmanager
def running(*command, address=None, log=None, **env):
    """A program in the background, ready once it listens on `address`."""
    with open(log or os.devnull, "wb") as output:
        process = subprocess.Popen([*map(str, command)], stdout=output, stderr=output, env=environment(**env))
    try:
        if address:
            until(lambda: process.poll() is not None or listening(address))
            assert process.poll() is None, log and log.read_text()
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(20)
        process.kill()
        process.wait()


def until(condition, seconds=60):
    """The first true value of `condition`. The time limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if value := condition():
                return value
        time.sleep(0.05)
    raise AssertionError(f"still not true: {condition()!r}")


def fetch(url, body=None, headers=None, context=None):
    """A response's status, headers and body."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    try:
        response = opener.open(urllib.request.Request(url, body, headers or {}), timeout=60)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.headers, response.read()


def total(exposition, name, **labels):
    """The sum of a metric's series that have these labels."""
    samples = (sample for family in text_string_to_metric_families(exposition.decode()) for sample in family.samples)
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


class Endpoint(ThreadingHTTPServer):
    """Keeps what is posted to it. `answer` turns a request's path and body into a status, a body and any headers."""

    daemon_threads = True

    def __init__(self, answer=lambda path, body: (200, b"")):
        super().__init__(("127.0.0.1", 0), _Recorder)
        self.answer, self.requests = answer, []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Some tests hang up on purpose."""

    @property
    def accepted(self):
        return [json.loads(body) for status, _, _, body in list(self.requests) if status == 200]


class _Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, reply, *headers = self.server.answer(self.path, body)
        self.server.requests.append((status, self.path, self.headers, body))
        self.send_response(status)
        for name, value in headers:
            self.send_header(name, value)
        self.send_header("Content-Type", self.headers["Content-Type"])
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


def node_project():
    """The folder that has the JavaScript packages."""
    program("node")
    folder = ROOT / "tests" / "integration" / "js"
    if not (folder / "node_modules").is_dir():
        pytest.skip("the JavaScript packages are not installed; run npm install in tests/integration/js")
    return folder
