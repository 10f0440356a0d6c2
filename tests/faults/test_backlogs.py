"""Entries are never dropped: a burst, a slow exporter or a full disk slows the intake or waits instead."""

import sqlite3
import threading
from contextlib import closing

import grpc
import pytest
from opentelemetry import context
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

from spinwatch import Event
from spinwatch.error_log import ErrorLog
from spinwatch.reflections.workflow import Workflow
from spinwatch.runtime import export_queue, store_backlog
from spinwatch.runtime.export_queue import ExportQueue
from spinwatch.sdk.processor import worker_of
from spinwatch_exporters.journal import JournalExporter
from spinwatch_exporters.webhook import WebhookExporter
from tests.faults.test_exporters_and_disks import watched
from tests.support import otlp
from tests.support.history import Station
from tests.support.judging import Host
from tests.support.programs import Endpoint, until
from tests.support.receiver import Receiver, post
from tests.support.stores import Place
from tests.support.traces import failed_run, healthy


class Gated:
    """An exporter that takes nothing until it is opened."""

    def __init__(self):
        self.open = threading.Event()
        self.events = []

    def export(self, event):
        self.open.wait()
        self.events.append(event)


def over_http(receiver, spans):
    return post(receiver.http, spans) == 200


def over_grpc(receiver, spans):
    request = ExportTraceServiceRequest.FromString(otlp.protobuf(otlp.request(spans)))
    with grpc.insecure_channel(receiver.grpc) as channel:
        try:
            TraceServiceStub(channel).Export(request, timeout=60)
        except grpc.RpcError:
            return False
    return True


@pytest.mark.parametrize("send", [over_http, over_grpc])
def test_every_acknowledged_failure_is_in_the_journal_after_a_burst_and_sigterm(tmp_path, send):
    acknowledged = set()
    with Receiver(tmp_path, state_dir=tmp_path) as receiver:
        for _ in range(20):
            traces = [failed_run() for _ in range(250)]
            if send(receiver, [span for trace in traces for span in trace.spans]):
                acknowledged |= {f"{trace.trace_id:032x}" for trace in traces}
    assert len(acknowledged) > 4_096
    assert {
        each["trace_id"] for each in Workflow(Place(tmp_path).open("detector")).read().entries.values()
    } == acknowledged
    assert {each["trace_id"] for each in receiver.events} == acknowledged


def test_a_slow_exporter_holds_back_the_worker_and_never_the_application(monkeypatch):
    monkeypatch.setattr(export_queue, "_MAX_EVENTS", 5)
    slow = Gated()
    with Host(slow, gate={"settle_seconds": 0}) as host:
        detector = worker_of(host.processor).detector
        host.play(*(failed_run() for _ in range(10)))
        until(lambda: detector.backlogged and len(host.memory.events) == 10)
        host.play(*(failed_run() for _ in range(200)))
        assert not host.processor.force_flush(500)
        assert len(host.memory.events) == 10
        slow.open.set()
        assert len(host.events) == len(slow.events) == 210
        assert not any(host.snapshot.export_failures.values())


def test_a_receiver_asks_senders_to_retry_while_entries_wait_and_loses_none(tmp_path):
    release = threading.Event()
    acknowledged = 0
    with (
        Endpoint(lambda *_: (release.wait() and 200, b"")) as hook,
        Receiver(tmp_path, webhook_url=hook.url, webhook_timeout_seconds=100, gate_settle_seconds=0) as receiver,
    ):
        for _ in range(17):
            acknowledged += 250 * over_http(receiver, [span for _ in range(250) for span in failed_run().spans])
        until(lambda: post(receiver.http, healthy().spans) == 503)
        assert not over_grpc(receiver, healthy().spans)
        release.set()
        until(lambda: len(hook.requests) == acknowledged, seconds=180)
        assert over_http(receiver, healthy().spans)


def test_a_queue_is_bounded_in_bytes():
    queue = ExportQueue(Gated(), ErrorLog())
    for name in ("spinwatch.loop.detected", "spinwatch.handoff"):
        assert not queue.backlogged
        for number in range(20):
            queue.put(Event(name, str(number), 0, "", "", "", "", {"findings": [{"content": "x" * 2**20}]}))
    assert (queue.failures["queue_full"], queue.waiting, queue.backlogged) == (4, 36, True)


def test_exporters_and_their_threads_run_with_instrumentation_suppressed(tmp_path, monkeypatch):
    seen = {}
    real = sqlite3.connect

    def note():
        seen[threading.current_thread().name] = context.get_value(context._SUPPRESS_INSTRUMENTATION_KEY)

    class Probe:
        def export(self, _):
            note()

    monkeypatch.setattr(sqlite3, "connect", lambda *given, **options: note() or real(*given, **options))
    journal = Place(tmp_path).open("detector")
    with Endpoint() as hook:
        exporters = Probe(), JournalExporter(journal, owed=True), WebhookExporter(hook.url, journal=journal)
        with Host(*exporters) as host:
            host.play(failed_run())
    assert seen == {f"spinwatch-{name}": True for name in ("probe", "journal", "webhook", "outbox")}


@pytest.fixture
def disk(monkeypatch):
    """SQLite's own "database or disk is full", for as long as `disk["full"]` is true."""
    state = {"full": False}
    real = sqlite3.connect

    def connect(*arguments, **options):
        db = real(*arguments, **options)
        if state["full"]:
            db.execute("PRAGMA max_page_count = 1")
        return db

    monkeypatch.setattr(sqlite3, "connect", connect)
    return state


def test_with_a_full_disk_entries_still_go_out_and_the_history_catches_up(tmp_path, disk, caplog):
    before, during = healthy(), [failed_run() for _ in range(50)]
    with Station(tmp_path) as station:
        station.play(before)
        disk["full"] = True
        station.play(*during)
        before.score_late(label="fail", by="human")
        station.wait(4_000)
        station.feed(before.logs[0])
        station.wait()
        assert (station.announced, station.run(during[-1])) == (["entry"] * 50, None)
        assert station.detector.snapshot().export_failures["journal", "error"]
        disk["full"] = False
        until(lambda: len(station.announced) == 51)
        assert all(station.run(trace).has_entry for trace in (before, *during))
        until(lambda: station.detector.snapshot().tasks["shop", "agent"].decisions["admitted"] == 51)
    assert len(Workflow(station.journal).read().entries) == 51
    assert caplog.text.count("disk is full") == 1
    with closing(sqlite3.connect(station.journal.path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_with_a_disk_that_stays_full_unjudged_runs_are_lost_first_and_counted(tmp_path, disk, monkeypatch):
    monkeypatch.setattr(store_backlog, "_MAX_BYTES", 100_000)
    failed, others = failed_run(), [healthy() for _ in range(200)]
    with Station(tmp_path) as station:
        station.play(healthy())
        disk["full"] = True
        station.play(failed, *others)
        lost = station.detector.snapshot().export_failures["journal", "queue_full"]
        assert not station.detector.backlogged
        disk["full"] = False
    assert station.run(failed).has_entry
    assert sum(station.run(trace) is None for trace in others) == lost > 100


def test_with_a_full_disk_the_stored_baselines_stay_whole_and_nothing_learned_is_lost(tmp_path, disk):
    def stored():
        with Place(tmp_path).open().read() as tx:
            return {task_type[:6] for _, task_type in tx.baselines.all()}

    with watched(installed=True, state_dir=str(tmp_path), baselines={"sync_seconds": 0.05}) as host:
        host.run(healthy(name="before"))
        until(stored)
        disk["full"] = True
        host.run(*(healthy(name=f"during {number}") for number in range(200)))
        until(lambda: host.metric("errors_total", component="state"))
        assert "before" in stored()
        disk["full"] = False
        until(lambda: len(Place(tmp_path).rows()["baselines"]) == 201)
