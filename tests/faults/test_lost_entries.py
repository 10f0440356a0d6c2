"""An entry is kept or logged, however its process ends and whatever became of its destination."""

import threading

import pytest

from spinwatch import LoopDetectorProcessor, Settings
from spinwatch_exporters.journal import JournalExporter
from spinwatch_exporters.prometheus import PrometheusExporter
from tests.sdk.test_install import PRELUDE, PROVIDER
from tests.support.judging import Host
from tests.support.programs import json_lines, python
from tests.support.stores import Place
from tests.support.traces import failed_run, healthy

JOB = """
import multiprocessing, os
from concurrent.futures import ProcessPoolExecutor
fork = multiprocessing.get_context("fork")

def job(_=None):
    spinwatch.install(exporters=[])
    with run(trace.get_tracer("app"), "support", "Help") as agent:
        agent.use(search, query="refunds")
        spinwatch.record_evaluation("review", passed=False, evaluator_type="human")

def job_judged_afterwards(_):
    spinwatch.install(exporters=[])
    spinwatch.record_evaluation("review", passed=False, evaluator_type="human", span=work(1))
"""
WORKERS = {
    "a bare fork": "for _ in range(2):\n    if not os.fork():\n        job()\n        os._exit(7)\n"
    "    assert os.waitstatus_to_exitcode(os.wait()[1]) == 7",
    "an executor": "with ProcessPoolExecutor(2, fork) as pool:\n    list(pool.map(job, range(2)))",
    "a pool that is terminated": "with fork.Pool(2) as pool:\n    pool.map(job, range(2))",
    "a pool with late verdicts": "with fork.Pool(2) as pool:\n    pool.map(job_judged_afterwards, range(2))",
}


@pytest.mark.parametrize("installed_by", ["the parent", "the worker"])
@pytest.mark.parametrize("workers", WORKERS)
def test_a_forked_worker_keeps_its_entries(workers, installed_by, tmp_path):
    install = "spinwatch.install(exporters=[])\n" if installed_by == "the parent" else ""
    path = tmp_path / "events"
    python(PRELUDE + PROVIDER + JOB + install + WORKERS[workers], SPINWATCH_JSONL_PATH=str(path))
    assert [event["event"] for event in json_lines(path.read_text())] == ["spinwatch.reflection.entry"] * 2


def test_a_main_process_keeps_its_own_way_to_abort():
    source = "import os\nbefore = os._exit\nspinwatch.install(exporters=[])\nprint(os._exit is before)"
    assert python(PRELUDE + PROVIDER + source).stdout == "True\n"


def play(trace, *exporters, shutdown_millis=5_000, **settings):
    processor = LoopDetectorProcessor(Settings(**settings), exporters)
    Host(processors=[processor]).play(trace)
    processor.force_flush(shutdown_millis)
    processor.shutdown(shutdown_millis)


def test_an_entry_with_no_destination_is_logged_without_content(caplog):
    trace = healthy(1)
    trace.score_run("review", label="fail", by="human", why="It told Ada the wrong balance")
    play(trace, PrometheusExporter(), content={"capture": True})
    (line,) = [line for line in caplog.messages if "reflection entry" in line]
    assert f"review failed (shop/agent, trace {trace.trace_id:032x})" in line
    assert "set state_dir" in line
    assert "Ada" not in caplog.text


def test_an_entry_with_a_destination_is_not_logged(caplog):
    with Host() as host:
        host.play(failed_run())
        assert [event.name for event in host.events] == ["spinwatch.reflection.entry"]
    assert "reflection entry" not in caplog.text


def test_an_entry_that_its_exporter_fails_on_is_logged(caplog):
    class BrokenExporter:
        def export(self, event):
            raise OSError

    play(failed_run(), BrokenExporter())
    assert "It is logged because the broken exporter failed" in caplog.text


def test_an_entry_that_the_journal_cannot_take_is_logged(tmp_path, caplog):
    (tmp_path / "file").touch()
    play(failed_run(), JournalExporter(Place(tmp_path / "file" / "state").open("detector")))
    assert "It is logged because the store cannot be written" in caplog.text


def test_an_entry_that_still_waits_at_the_shutdown_is_logged(caplog):
    release = threading.Event()

    class HangingExporter:
        def export(self, event):
            release.wait()

    play(failed_run(), HangingExporter(), shutdown_millis=1_000)
    release.set()
    assert "the hanging exporter had not taken it" in caplog.text
