"""Whatever breaks, the host goes on, its own spans are exported unchanged, and the loss is counted."""

import threading
import time
from contextlib import contextmanager
from itertools import count

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import spinwatch
from spinwatch import LoopDetectorProcessor, Settings
from spinwatch.dialects.reader import Reader
from spinwatch.engine.engine import Engine
from spinwatch.runtime import export_queue
from spinwatch.sdk.live import LiveSpans
from spinwatch.sdk.processor import worker_of
from spinwatch.testing import InMemoryExporter
from spinwatch_exporters.jsonl import JsonlExporter
from spinwatch_exporters.prometheus import PrometheusExporter
from tests.support.judging import Host
from tests.support.programs import python, total, until
from tests.support.traces import healthy, history, loop


@contextmanager
def watched(*exporters, installed=False, **settings):
    """A host that checks, on leaving, that its own exporter got just what it played."""
    metrics, memory, own, played = PrometheusExporter(), InMemoryExporter(), InMemorySpanExporter(), []
    given = {"settings": Settings(**settings), "exporters": [metrics, memory, *exporters]}
    processor = (
        spinwatch.install(TracerProvider(shutdown_on_exit=False), **given)
        if installed
        else LoopDetectorProcessor(**given)
    )
    host = Host(processors=[processor, SimpleSpanProcessor(own)])
    host.processor, host.memory = processor, memory
    host.run = lambda *traces, **options: (
        played.extend(span for each in traces for span in each.steps),
        host.play(*traces, **options),
    )
    host.metric = lambda name, **labels: total(metrics.render()[0], f"spinwatch_{name}", **labels)
    yield host
    exported = {span.context.span_id: dict(span.attributes) for span in own.get_finished_spans()}
    assert played
    assert all(exported[span.span_id] == span.attributes for span in played)
    processor.shutdown(100)


class Raising:
    def __init__(self, error):
        self.error = error

    def export(self, event):
        raise self.error


class Hanging:
    def __init__(self):
        self.release = threading.Event()

    def export(self, event):
        self.release.wait()


@pytest.mark.parametrize("error", [RuntimeError("the secret"), SystemExit(1)])
def test_an_exporter_that_raises_is_counted_and_logged_once(error, caplog):
    with watched(Raising(error)) as host:
        host.run(loop(), loop())
        assert len(host.events) == host.metric("export_failures_total", exporter="raising") == 4
    assert (caplog.text.count("exporter failed"), "the secret" in caplog.text) == (1, False)


def test_an_exporter_that_hangs_holds_up_no_one_and_no_time_limit(monkeypatch):
    monkeypatch.setattr(export_queue, "_MAX_EVENTS", 5)
    hanging = Hanging()
    with watched(hanging) as host:
        for _ in range(4):
            host.run(loop())
            assert not host.processor.force_flush(200)
        until(lambda: len(host.memory.events) == 8)
        assert host.metric("export_failures_total", exporter="hanging", reason="queue_full") == 3
    hanging.release.set()


def test_an_exporter_whose_set_up_raises_does_not_reach_the_host():
    broken = Raising(None)
    broken.watch = lambda _: 1 / 0
    with watched(broken) as host:
        host.run(healthy())
        assert host.metric("errors_total") == 1


def test_a_full_disk_loses_events_visibly():
    with watched(JsonlExporter("/dev/full")) as host:
        host.run(loop())
        assert len(host.events) == host.metric("export_failures_total", exporter="jsonl") == 2


def test_a_read_only_state_folder_is_counted_and_detection_goes_on():
    source = """
import os, shutil, tempfile
from tests.faults.test_exporters_and_disks import watched
from tests.support.programs import until
from tests.support.traces import failed_run, loop
import spinwatch.runtime.store_sync, spinwatch.storage.sqlite, spinwatch_exporters.journal
# (The other user may be unable to read the code.)
with watched(installed=True, state_dir=(folder := tempfile.mkdtemp()), baselines={"sync_seconds": 0.05}) as host:
    host.metric("runs_total")
    host.processor.force_flush()
    os.chmod(folder, 0o555)
    if os.geteuid() == 0:
        os.seteuid(65534)  # root may write anywhere
    host.run(loop(), failed_run())
    until(lambda: len(host.events) == 3 and host.metric("errors_total", component="state"))
    print(host.metric("export_failures_total", exporter="journal") > 0)
os.seteuid(os.getuid())
shutil.rmtree(folder)
"""
    done = python(source)
    assert (done.stdout, "Traceback" in done.stderr) == ("True\n", False)


@pytest.mark.parametrize("jump", [-86_400 * 400, 86_400 * 400])
def test_a_clock_that_jumps_neither_ends_a_run_nor_hides_its_loop(monkeypatch, jump):
    real, offset = time.time, [0]
    monkeypatch.setattr(time, "time", lambda: real() + offset[0])
    trace, fine = loop(2), healthy(2)
    for each in (trace, fine):
        each.wait(jump)
    for number in range(6):
        trace.call("search", {"query": "refund policy"}, "No article matches. Try other words.")
        fine.call("read", {"page": number}, f"section {number + 10}")
    with watched() as host:
        for each in (trace, fine):
            host.play_spans([*each.steps[:4], each.spans[-1]], leave_open=True)
            offset[0] = jump
            host.play_spans([*each.steps[4:], each.spans[-1]], leave_open=True)
        host.run(healthy())
        assert [(event.name, int(event.trace_id, 16)) for event in host.events] == [
            ("spinwatch.loop.detected", trace.trace_id)
        ]
        assert (host.metric("runs_open"), host.metric("critical_run_duration_seconds")) == (2, 0)


def test_a_flood_of_runs_and_task_types_stays_within_the_limits():
    limits = {"max_runs": 20, "max_task_types": 5, "max_baselines": 10, "max_ended_runs": 10}
    with watched(limits=limits) as host:
        host.run(*(healthy(1, f"type-{number}") for number in range(200)))
        host.run(*history(200), leave_open=True)
        host.run(loop())
        assert host.events
        assert host.metric("runs_open") <= 20
        assert host.metric("evictions_total", kind="run") >= 180
        assert host.metric("evictions_total", kind="baseline") >= 190
        assert len(host.snapshot.tasks) == 6


def test_a_flood_of_spans_is_dropped_and_counted_while_the_worker_is_stuck():
    with watched(limits={"queue_size": 50}) as host:
        host.processor.force_flush()
        with worker_of(host.processor).detector.lock:
            host.run(healthy(100))
            assert not host.processor.force_flush(10)
        host.processor.force_flush()
        assert host.metric("dropped_total", reason="queue_full") == 151


@pytest.mark.parametrize(("owner", "stage"), [(LiveSpans, "take"), (Reader, "step"), (Engine, "add")])
def test_a_fault_at_any_stage_costs_one_span_and_not_its_batch(monkeypatch, owner, stage):
    real, calls = getattr(owner, stage), count()
    monkeypatch.setattr(owner, stage, lambda *given: 1 / 0 if next(calls) == 0 else real(*given))
    with watched() as host:
        with worker_of(host.processor).detector.lock:  # so that the spans wait, and are taken together
            host.run(loop())
        assert (len(host.events), host.snapshot.steps) == (2, 15)
        assert host.metric("errors_total", component="engine") == 1
