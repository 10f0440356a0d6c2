"""With `install()` alone, the workers of one program share one port."""

import os
import shutil
import signal
import stat
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinwatch_exporters.prometheus import reports
from spinwatch_exporters.prometheus.reports import Reports
from spinwatch_exporters.prometheus.samples import metric
from tests.sdk.test_install import PRELUDE, PROVIDER
from tests.support.live_view import TOKEN, Served
from tests.support.programs import BIN, fetch, free_address, needs, python, running, total, until

# Each process leaves one run open and critical, from its first request until it is stopped.
SERVICE = f"""{PRELUDE}{PROVIDER}
import functools, os, threading, time
spinwatch.install()

def run_away():
    with run(trace.get_tracer("app"), "support", "Help") as agent, spinwatch.Guard(stop_on=None) as guard:
        for _ in range(20):
            agent.use(search, query="refunds")
        while not guard.check().stop:
            time.sleep(0.1)

@functools.cache
def answer():
    threading.Thread(target=run_away, daemon=True).start()
    return str(os.getpid()).encode()

def wsgi(environ, start):
    start("200 OK", [])
    return [answer()]

async def asgi(scope, receive, send):
    await send({{"type": "http.response.start", "status": 200}})
    await send({{"type": "http.response.body", "body": answer()}})

if __name__ == "__main__":
    print(answer(), flush=True)
    threading.Event().wait()
"""
SERVERS = {
    "uvicorn": "uvicorn --workers=2 --lifespan=off --timeout-worker-healthcheck=15 --port={port} --app-dir={folder} service:asgi",  # noqa: E501
    "gunicorn": "gunicorn --workers=2 --graceful-timeout=5 --bind={address} --chdir={folder} service:wsgi",
    "preload": "gunicorn --workers=2 --graceful-timeout=5 --bind={address} --chdir={folder} --preload service:wsgi",
}


class Machine:
    """A temporary folder and a metrics port, for the programs of one test."""

    def __init__(self, folder):
        self.folder, self.address = folder, free_address()
        self.variables = {"SPINWATCH_PROMETHEUS_ADDRESS": self.address, "TMPDIR": str(folder), "HOME": str(folder)}
        self.variables["SPINWATCH_VIEW_TOKEN"] = TOKEN
        self.view = Served(self.address, TOKEN, None, None)
        self._logs = (folder / f"{number}.log" for number in count())
        (folder / "service.py").write_text(SERVICE)

    @property
    def groups(self):
        return list(self.folder.glob("spinwatch-workers-*"))

    @contextmanager
    def worker(self, *command, **variables):
        log = next(self._logs)
        command = command or [self.folder / "service.py"]
        with running(sys.executable, *command, log=log, **self.variables | variables) as process:
            until(lambda: "b'" in log.read_text())
            process.log = log
            yield process

    def total(self, name, **labels):
        return total(fetch(f"http://{self.address}/metrics")[2], f"spinwatch_{name}", **labels)

    def shows(self, runaways, findings):
        def counts():
            return self.total("runaways"), self.total("findings_total", severity="critical")

        return until(lambda: counts() == (runaways, findings))


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.integration
@pytest.mark.parametrize(("server", "has_state"), [("uvicorn", False), ("gunicorn", True), ("preload", False)], ids=str)
def test_the_port_shows_and_stops_every_workers_run_and_keeps_the_counts_of_killed_ones(machine, server, has_state):
    address, log = free_address(), machine.folder / "server.log"
    name, *flags = SERVERS[server].format(address=address, port=address.split(":")[1], folder=machine.folder).split()
    needs(name)
    variables = machine.variables | ({"SPINWATCH_STATE_DIR": str(machine.folder / "state")} if has_state else {})
    workers = set()

    def ask_until_answered_by(number):
        until(lambda: workers.add(int(fetch(f"http://{address}/")[2])) or len(workers) == number)

    with running(BIN / name, *flags, address=address, log=log, **variables):
        ask_until_answered_by(2)
        assert machine.shows(runaways=2, findings=2)
        assert machine.total("runs_looping") == 2
        assert machine.total("build_info") == 1
        # The first to answer is the likelier to have the port.
        killed = min(workers)
        os.kill(killed, signal.SIGKILL)
        assert machine.shows(runaways=1, findings=2)
        ask_until_answered_by(3)
        assert machine.shows(runaways=2, findings=3)
        paging = machine.view.paging()
        until(lambda: paging <= {run["trace_id"] for run in machine.view.json("/runs")["runs"]})
        assert [machine.view.act(run, "stop")[0] for run in paging] == [200, 200]
        until(lambda: machine.total("runs_total") == 2)
        for worker in workers - {killed}:
            os.kill(worker, signal.SIGKILL)
        ask_until_answered_by(5)
        assert machine.shows(runaways=2, findings=5)
        assert "spinwatch:" not in log.read_text()
    python(f"{PRELUDE}{PROVIDER}spinwatch.install()", **machine.variables)
    assert not machine.groups


def test_another_worker_takes_the_port_and_no_counter_falls_until_the_last_has_gone(machine):
    with machine.worker() as first, machine.worker() as second:
        assert machine.shows(runaways=2, findings=2)
        started = machine.total("start_time_seconds")
        first.kill()
        first.wait()
        assert until(lambda: [machine.total("findings_total", severity="critical")]) == [2]
        assert machine.shows(runaways=1, findings=2)
        assert machine.total("start_time_seconds") == started
        assert "spinwatch:" not in second.log.read_text()
    with machine.worker():
        assert machine.shows(runaways=1, findings=1)


@pytest.mark.parametrize("differs_in", ["script", "source", "service"])
def test_another_program_is_not_merged_in_and_is_told_that_the_port_is_taken(machine, differs_in):
    (machine.folder / "other.py").write_text(SERVICE)
    one, other, variables = {
        "script": ([], [machine.folder / "other.py"], {}),
        "source": (["-c", SERVICE], ["-c", f"{SERVICE}# another"], {}),
        "service": ([], [], {"OTEL_SERVICE_NAME": "another"}),
    }[differs_in]
    with machine.worker(*one), machine.worker(*other, **variables) as stranger:
        assert "cannot serve /metrics" in stranger.log.read_text()
        assert len(machine.groups) == 2
        assert machine.shows(runaways=1, findings=1)
        shared = [*machine.groups, *machine.folder.glob("spinwatch-workers-*/*")]
        assert not any(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) for path in shared if path.exists())


@pytest.mark.parametrize("flaw", ["open to others", "a link"])
def test_a_folder_that_is_not_private_is_left_alone_and_the_process_serves_its_own_metrics(machine, flaw):
    with machine.worker():
        (group,) = machine.groups
    shutil.rmtree(group)
    planted = group if flaw == "open to others" else machine.folder / "elsewhere"
    planted.mkdir(0o700)
    if flaw == "a link":
        group.symlink_to(planted)
    else:
        planted.chmod(0o755)
    with machine.worker() as process:
        assert machine.shows(runaways=1, findings=1)
        assert "will show this process alone" in process.log.read_text()
        assert not list(planted.iterdir())


def test_the_last_to_leave_removes_the_folder_and_a_bare_processor_makes_none(machine):
    bare = "provider = TracerProvider()\nprovider.add_span_processor(spinwatch.LoopDetectorProcessor())\n"
    look = "work()\nimport os\nprint(*os.listdir(os.environ['TMPDIR']))"
    assert (
        python(f"{PRELUDE}{bare}trace.set_tracer_provider(provider)\n{look}", **machine.variables).stdout
        == "service.py\n"
    )
    assert "spinwatch-workers" in python(f"{PRELUDE}{PROVIDER}spinwatch.install()\n{look}", **machine.variables).stdout
    assert not machine.groups


def value(served, name):
    return sum(sample.value for family in served.merged() for sample in family.samples if sample.name.endswith(name))


@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from(["spend", "die", "retire"]), st.floats(0, 1e3))))
def test_dollars_never_fall_by_even_a_rounding_error_whoever_dies_when(steps):
    with tempfile.TemporaryDirectory() as folder:
        workers = [Reports(Path(folder), 3_600) for _ in range(4)]
        spent, served, everything = [0.0] * 4, 0.0, 0.0
        for number, what, dollars in steps:
            if what == "spend":
                spent[number] += dollars
                everything += dollars
                workers[number].write([metric("spend_usd_total", "", [({}, spent[number])])])
            elif what == "die":
                workers[number].close()
                workers[number], spent[number] = Reports(Path(folder), 3_600), 0.0
            else:
                workers[number].retire()
            before, served = served, value(workers[number], "spend_usd_total")
            assert before <= served == pytest.approx(everything, abs=1e-6)
        for worker in workers:
            worker.close()


def test_a_worker_that_hangs_keeps_its_counts_and_stops_paging(tmp_path):
    hanging, serving = Reports(tmp_path, 0), Reports(tmp_path, 0)
    hanging.write([metric("runs_total", "", [({}, 5)]), metric("runaways", "", [({}, 1)])])
    assert (value(serving, "runs_total"), value(serving, "runaways")) == (5, 0)
    hanging.close()


def test_the_series_of_ended_workers_are_bounded_and_those_in_use_stay_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(reports, "_MAX_ENDED_SERIES", 10)
    with ExitStack() as stack:
        serving = Reports(tmp_path, 3_600)
        stack.callback(serving.close)
        serving.write([metric("runs_total", "", [({"task_type": "usual"}, 0)])])
        for number in range(50):
            worker = Reports(tmp_path, 3_600)
            worker.write([metric("runs_total", "", [({"task_type": name}, 1) for name in ("usual", str(number))])])
            worker.close()
            serving.retire()
        (family,) = serving.merged()
    counts = {sample.labels["task_type"]: sample.value for sample in family.samples}
    assert (counts["usual"], len(counts) <= 10, len(list(tmp_path.iterdir()))) == (50, True, 2)
