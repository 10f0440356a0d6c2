"""Threads, asyncio, fork, exit and garbage collection."""

import asyncio
import gc
import threading
import weakref
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.trace import set_span_in_context

from spinwatch import LoopDetectorProcessor, Settings
from spinwatch.demo.agent import run
from spinwatch.testing import InMemoryExporter
from tests.sdk.test_install import PRELUDE, PROVIDER
from tests.support.judging import Host
from tests.support.programs import BIN, fetch, free_address, json_lines, needs, python, running, until


def steps(tracer, number):
    """Even runs loop, and odd ones page."""

    def search(page):
        return f"article {page * 7}"

    with run(tracer, f"agent-{number % 2}", "Help") as agent:
        for page in range(8):
            yield agent.use(search, page=page * (number % 2))


def in_threads(tracer):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: list(steps(tracer, number)), range(60)))


def in_tasks(tracer):
    async def one(number):
        for _ in steps(tracer, number):
            await asyncio.sleep(0)

    async def every():
        await asyncio.gather(*map(one, range(60)))

    asyncio.run(every())


@pytest.mark.parametrize("concurrently", [in_threads, in_tasks])
def test_concurrent_runs_are_judged_apart_and_fully_counted(concurrently):
    with Host() as host:
        concurrently(host.provider.get_tracer("app"))
        found = Counter(event.task_type for event in host.events if event.name.endswith("detected"))
        assert (found, host.snapshot.steps) == ({"agent-0": 30}, 60 * 16)


def test_a_provider_that_is_garbage_collected_takes_its_threads_with_it():
    before, memory = set(threading.enumerate()), InMemoryExporter()
    provider, processor = TracerProvider(shutdown_on_exit=False), LoopDetectorProcessor(Settings(), [memory])
    provider.add_span_processor(processor)
    list(steps(provider.get_tracer("app"), 0))
    gone = weakref.ref(processor)
    del provider, processor
    until(lambda: (gc.collect() or True) and gone() is None and set(threading.enumerate()) <= before)
    assert len(memory.events) == 2


def test_a_task_that_schedules_itself_does_not_keep_its_ended_spans_alive():
    with Host() as host:
        tracer, seen = host.provider.get_tracer("app"), []
        span = tracer.start_span("tick")
        for _ in range(1_000):
            span, before = tracer.start_span("tick", set_span_in_context(span)), span
            before.end()
            seen.append(weakref.ref(before))
        gc.collect()
        assert sum(each() is not None for each in seen) < 100


def test_at_exit_the_last_events_are_delivered_and_a_hanging_exporter_is_left_behind(tmp_path):
    source = """
import threading
class Hanging:
    def export(self, event):
        threading.Event().wait()
spinwatch.install(exporters=[Hanging()])
work()
"""
    done = python(PRELUDE + PROVIDER + source, SPINWATCH_JSONL_PATH=str(tmp_path / "events"))
    assert len(json_lines((tmp_path / "events").read_text())) == 2
    assert "2 for the hanging exporter" in done.stderr


def test_a_child_forked_while_locks_are_held_detects_its_own_loops_and_not_its_parents():
    source = """
import os, threading
from spinwatch.sdk.processor import worker_of
lock = worker_of(spinwatch.install(exporters=[memory])).detector.lock
holder = threading.Thread(target=lock.acquire)
holder.start()
holder.join()
work()
if os.fork() == 0:
    work()
    print(names(), flush=True)
    os._exit(0)
os._exit(os.wait()[1])
"""
    assert python(PRELUDE + PROVIDER + source).stdout == "['detected', 'resolved']\n"


@pytest.mark.integration
def test_gunicorn_workers_forked_after_preload_each_detect_loops(tmp_path):
    needs("gunicorn")
    application = """
import os
spinwatch.install()
def app(environ, start):
    work()
    start("200 OK", [])
    return [str(os.getpid()).encode()]
"""
    (tmp_path / "service.py").write_text(PRELUDE + PROVIDER + application)
    address, events, log = free_address(), tmp_path / "events", tmp_path / "log"
    flags = "--preload", "--workers=2", "--max-requests=2", f"--bind={address}", f"--chdir={tmp_path}"
    # A worker that is still booting misses gunicorn's SIGTERM, and by default the master waits 30 s for it.
    flags += ("--graceful-timeout=8",)
    settings = {
        "SPINWATCH_PROMETHEUS_ADDRESS": free_address(),
        "SPINWATCH_JSONL_PATH": str(events),
        "HOME": str(tmp_path),
    }
    with running(BIN / "gunicorn", *flags, "service:app", address=address, log=log, **settings) as server:
        workers = {fetch(f"http://{address}/")[2] for _ in range(8)}
    assert (len(workers) >= 4, server.returncode) == (True, 0)
    assert Counter(event["event"] for event in json_lines(events.read_text()))["spinwatch.loop.detected"] == 8
    assert "spinwatch:" not in log.read_text()
    assert "Traceback" not in log.read_text()
