"""A host may fork at any moment, whatever Spinwatch's threads are doing, and its child goes on."""

import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from spinwatch.error_log import log
from spinwatch.forks import Forks
from tests.sdk.test_install import PRELUDE, PROVIDER
from tests.support.programs import Endpoint, fetch, free_address, needs, python, until

HOST = f"""{PRELUDE}{PROVIDER}
import os, signal, sys, time, warnings
warnings.filterwarnings("ignore", "This process .* is multi-threaded")
spinwatch.forks._BLOCK_SECONDS = spinwatch.forks._FORK_SECONDS = 60  # however busy the machine is
leave = os._exit

def in_a_child(check):
    if not (pid := os.fork()):
        leave(0 if check() else 1)
    deadline = time.monotonic() + 30
    while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
        if time.monotonic() > deadline:
            os.kill(pid, signal.SIGKILL)
            sys.exit("the child hangs")
        time.sleep(0.002)
    assert ended[1] == 0, "the child's check failed"
"""


@contextmanager
def scraped():
    """An address whose metrics are fetched without a pause."""
    address, done = free_address(), threading.Event()

    def scrape():
        while not done.wait(0.001):
            with suppress(OSError):
                fetch(f"http://{address}/metrics")

    with ThreadPoolExecutor(1) as scraper:
        scraper.submit(scrape)
        try:
            yield address
        finally:
            done.set()


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_child_forked_during_a_scrape_neither_hangs_nor_keeps_a_workers_file_open(tmp_path):
    source = f"""{HOST}
spinwatch.install()

def has_no_report_open():
    files = [os.path.realpath(f"/proc/self/fd/{{number}}") for number in os.listdir("/proc/self/fd")]
    return not any(".worker" in file or ".draft" in file for file in files)

for _ in range(100):
    in_a_child(has_no_report_open)
"""
    with scraped() as address:
        assert python(source, SPINWATCH_PROMETHEUS_ADDRESS=address, TMPDIR=str(tmp_path)).stderr == ""


def test_a_child_can_import_what_a_scrape_was_importing(tmp_path):
    needs("genai_prices")
    source = f"""{HOST}
spinwatch.install()
work()
while "pydantic" not in sys.modules:
    time.sleep(0.001)
in_a_child(lambda: __import__("pydantic").BaseModel and __import__("genai_prices").calc_price)
"""
    with scraped() as address:
        assert python(source, SPINWATCH_PROMETHEUS_ADDRESS=address, TMPDIR=str(tmp_path)).stderr == ""


def test_a_child_can_write_to_the_stream_that_a_warning_was_going_to():
    source = f"""{HOST}
import io, logging, threading
from spinwatch.error_log import ErrorLog
writing = threading.Event()

class Slow(io.BytesIO):
    def write(self, data):
        writing.set()
        time.sleep(0.1)
        return len(data)

stream = io.TextIOWrapper(io.BufferedWriter(Slow()))
logging.basicConfig(stream=stream)
threading.Thread(target=ErrorLog().once, args=["full", "the queue is full"], name="spinwatch").start()
writing.wait()
in_a_child(lambda: print("hello", file=stream, flush=True) is None)
"""
    assert python(source).stderr == ""


# Prints each module that a thread other than the host's imports outside a postponed block.
IMPORTS = f"""{HOST}
import subprocess, threading
from spinwatch.forks import forks

def note_import(event, arguments):
    is_ours = threading.current_thread() is not threading.main_thread()
    if event == "import" and is_ours and threading.get_ident() not in forks._blocks:
        print(arguments[0])

sys.addaudithook(note_import)
processor = spinwatch.install()
work()
processor.force_flush()
if sys.argv[1:]:
    subprocess.run([sys.executable, "-c", *sys.argv[1:]], check=True)
processor.shutdown()
"""


def test_the_store_and_the_pages_import_nothing_where_a_fork_could_fall(place, tmp_path):
    visit = """
import json, sys
from tests.support.programs import fetch
(run,) = json.loads(fetch(f"{sys.argv[1]}/api/runs")[2])["history"]
for path in "/metrics", "/", "/runs", f"/runs/{run['trace_id']}":
    assert fetch(sys.argv[1] + path, headers={"Accept": "text/html"})[0] == 200
"""
    address = free_address()
    variables = {f"SPINWATCH_{name.upper()}": value for name, value in place.settings.items()}
    variables |= {"SPINWATCH_PROMETHEUS_ADDRESS": address, "TMPDIR": str(tmp_path)}
    assert python(IMPORTS, visit, f"http://{address}", **variables).stdout == ""


@pytest.mark.parametrize("destination", ["SPINWATCH_WEBHOOK_URL", "SPINWATCH_OTLP_ENDPOINT"])
def test_an_exporter_imports_nothing_where_a_fork_could_fall(destination):
    with Endpoint() as endpoint:
        assert python(IMPORTS, SPINWATCH_EXPORTERS="none", **{destination: endpoint.url}).stdout == ""
        assert endpoint.requests


def test_a_child_can_install_although_another_thread_was_installing():
    source = f"""{HOST}
import threading
installing = threading.Event()

def slowly():
    installing.set()
    time.sleep(0.1)
    yield memory

threading.Thread(target=spinwatch.install, kwargs=dict(exporters=slowly())).start()
installing.wait()
in_a_child(lambda: spinwatch.install(exporters=[memory]))
"""
    assert python(source).stderr == ""


def test_another_librarys_hook_may_install_in_the_middle_of_a_fork():
    hook = """
import os
os.register_at_fork(before=lambda: print(spinwatch.install(exporters=[memory]) is not None, flush=True))
"""
    assert python(f"{hook}{HOST}in_a_child(lambda: True)").stdout == "True\n"


@pytest.fixture
def forks(monkeypatch):
    """Unless a test shortens a limit, a wait that does not end by itself fails it."""
    monkeypatch.setattr("spinwatch.forks._BLOCK_SECONDS", 120)
    monkeypatch.setattr("spinwatch.forks._FORK_SECONDS", 120)
    return Forks()


def on_another_thread(work):
    done = Future()
    threading.Thread(target=lambda: done.set_result(work()), daemon=True).start()
    return done


def test_a_fork_waits_for_the_outer_of_two_blocks(forks):
    with forks.postponed():
        forking = on_another_thread(forks.before)
        until(lambda: forks._forking)
        with forks.postponed():
            pass
        assert not forking.done()
    assert forking.result(timeout=60) is None


def test_a_fork_waits_neither_for_its_own_block_nor_for_an_overdue_one(forks, monkeypatch):
    def fork_in_a_block():
        monkeypatch.setattr("spinwatch.forks._BLOCK_SECONDS", 120)
        with forks.postponed():
            forks.before()

    monkeypatch.setattr("spinwatch.forks._BLOCK_SECONDS", 0.01)
    with forks.postponed():
        assert on_another_thread(fork_in_a_block).result(timeout=60) is None


def test_a_block_goes_ahead_of_a_fork_that_is_held_up(forks, monkeypatch):
    def block():
        with forks.postponed():
            return "done"

    monkeypatch.setattr("spinwatch.forks._FORK_SECONDS", 0.01)
    forks.before()
    assert on_another_thread(block).result(timeout=60) == "done"


def test_the_hosts_thread_logs_without_waiting_for_a_fork(forks, monkeypatch, caplog):
    monkeypatch.setattr("spinwatch.error_log.forks", forks)
    forks.before()
    on_another_thread(lambda: log.warning("the queue is full")).result(timeout=60)
    assert "the queue is full" in caplog.messages
