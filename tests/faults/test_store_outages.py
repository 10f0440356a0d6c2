"""A store that is slow, locked or down holds up nothing, and gets every entry once it is back."""

import json
import os
import signal
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from sqlalchemy import Engine, event

from spinwatch import Guard
from spinwatch.demo.agent import Agent
from spinwatch.errors import StoreError
from spinwatch.forks import forks
from spinwatch.reflections.workflow import Workflow
from spinwatch.runtime import store_backlog, store_sync
from spinwatch.storage.store import MAX_TRANSACTIONS
from spinwatch_exporters.journal import JournalExporter
from spinwatch_exporters.webhook import WebhookExporter
from tests.support.history import Station, sqlite_steps
from tests.support.judging import Host
from tests.support.live_view import BOTH_TOKENS, id_of, in_process
from tests.support.programs import Endpoint, fetch, until
from tests.support.receiver import Receiver, post
from tests.support.stores import Place, Postgres
from tests.support.traces import Trace, failed_run, healthy, loop


@contextmanager
def locked(place):
    """Another writer keeps its turn."""
    with place.open().write():
        yield


def entries_of(place):
    return sorted(entry["trace_id"] for entry in Workflow(place.open()).read().entries.values())


def test_while_the_store_does_not_answer_everything_else_goes_on_and_it_catches_up(place, monkeypatch):
    monkeypatch.setattr(store_sync, "_STALL_SECONDS", 0.3)
    failed, runaway = failed_run(), loop(20)
    with in_process(**place.settings, **BOTH_TOKENS) as served:
        with locked(place):
            served.host.play(failed)
            served.host.play(runaway, leave_open=True)
            served.host.processor.force_flush(10)
            until(lambda: served.paging() == {id_of(runaway)})
            until(lambda: any(each.value for each in served.series("export_failures_total")))
            listing = served.json("/api/runs")
            assert ([row["id"] for row in listing["looping"]], len(listing["warnings"])) == ([id_of(runaway)], 1)
            status, answer = served.act(id_of(runaway), "acknowledge")
            assert (status, answer["stored"], served.paging()) == (200, False, set())
            with Guard(max_tokens=2_000, stop_on=None, tracer_provider=served.host.provider) as guard:
                agent = Agent(served.host.provider.get_tracer("app"), "Help")
                while not (ruling := guard.check()).stop:
                    agent.say("Still looking.")
            assert ruling.reason == "budget"
        until(lambda: place.rows()["actions"] and entries_of(place))
        assert entries_of(place) == [id_of(failed)]
        assert place.run(runaway.trace_id).looping
        assert len(served.events("reflection.entry")) == 1


def test_a_store_that_hangs_does_not_slow_the_intake_and_loses_plain_runs_first(place, monkeypatch):
    monkeypatch.setattr(store_sync, "_STALL_SECONDS", 0.3)
    monkeypatch.setattr(store_backlog, "_MAX_BYTES", 100_000)
    failed = failed_run()
    with Host(JournalExporter(place.open("detector")), gate={"settle_seconds": 0}) as host:
        host.processor.force_flush()
        with locked(place):
            host.play(healthy())
            until(lambda: host.processor._worker.detector.snapshot().export_failures["journal", "error"])
            host.play(failed, *(healthy() for _ in range(200)), loop())
            until(lambda: len(host.memory.events) == 3)
        until(lambda: entries_of(place) == [id_of(failed)])
        lost = host.snapshot.export_failures["journal", "queue_full"]
        assert (lost > 100, len(place.page(limit=300).runs)) == (True, 203 - lost)


@pytest.mark.integration
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGQUIT], ids=["fast", "crash"])
def test_with_postgresql_restarted_under_load_every_acknowledged_entry_is_stored_once(tmp_path, how):
    acknowledged = []
    done = threading.Event()

    def send(receiver):
        while not done.wait(0.05):
            traces = [failed_run() for _ in range(10)]
            if post(receiver.http, [span for trace in traces for span in trace.spans]) == 200:
                acknowledged.extend(map(id_of, traces))

    def more_are_acknowledged():
        count = len(acknowledged)
        until(lambda: len(acknowledged) > count + 100)

    with Postgres() as server:
        place = Place(server.new_database())
        quick = {"server_reorder_seconds": 0, "gate_settle_seconds": 0, **place.settings}
        with (
            Receiver(tmp_path / "first", **quick) as first,
            Receiver(tmp_path / "second", **quick) as second,
            ThreadPoolExecutor(2) as senders,
        ):
            sending = [senders.submit(send, each) for each in (first, second)]
            try:
                for _ in range(2):
                    stored = len(entries_of(place))
                    until(lambda stored=stored: len(entries_of(place)) > stored)
                    server.stop(how)
                    more_are_acknowledged()
                    until(lambda: first.total("export_failures_total", exporter="journal", reason="error"))
                    assert fetch(f"http://{first.http}/readyz")[0] == 200
                    server.start()
                more_are_acknowledged()
            finally:
                done.set()
            assert [each.result() for each in sending] == [None, None]
        assert entries_of(place) == sorted(acknowledged)
        assert sorted(event["trace_id"] for event in (*first.events, *second.events)) == sorted(acknowledged)
        assert len(place.rows()["runs"]) == len(acknowledged)


def test_a_commit_whose_answer_is_lost_gives_one_entry(place):
    def commit_and_fail(db):
        is_the_writer = threading.current_thread().name == "spinwatch-journal"
        if is_the_writer and not lost_answers and db.exec_driver_sql("SELECT count(*) FROM events").scalar():
            lost_answers.append(db.connection.commit())
            raise ConnectionResetError

    place.add_events()  # makes the tables
    lost_answers = []
    trace = failed_run()
    event.listen(Engine, "commit", commit_and_fail)
    try:
        with Station(place) as station:
            station.play(trace)
    finally:
        event.remove(Engine, "commit", commit_and_fail)
    assert (len(lost_answers), station.announced, entries_of(place)) == (1, ["entry"], [id_of(trace)])
    assert station.run(trace).entries == 1


def test_the_webhook_does_not_wait_for_a_store_that_is_down(place, monkeypatch):
    monkeypatch.setattr(store_sync, "_STALL_SECONDS", 0.3)
    store = place.open("detector")
    with Endpoint() as hook, Host(JournalExporter(store, owed=True), WebhookExporter(hook.url, journal=store)) as host:
        host.processor.force_flush()
        with locked(place):
            host.play(healthy())
            host.processor.force_flush(10)
            until(lambda: host.processor._worker.detector.store_outage)
            host.play(*(failed_run() for _ in range(20)))
            host.processor.force_flush(10)
            until(lambda: len(hook.accepted) == 20)
        until(lambda: len(entries_of(place)) == 20)


def test_a_reader_of_the_file_holds_up_no_writer(tmp_path):
    trace = failed_run()
    with Station(tmp_path) as station, closing(sqlite3.connect(station.journal.path, isolation_level=None)) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT count(*) FROM runs").fetchall()
        station.play(trace)
        assert station.run(trace).has_entry
        assert not any(station.detector.snapshot().export_failures.values())


def test_pages_that_wait_for_the_store_leave_threads_for_metrics_and_guards(tmp_path):
    place = Place(tmp_path / "state")
    trace = loop(20)
    check = json.dumps({"trace_id": id_of(trace), "span_id": "1" * 16}).encode()
    with Receiver(tmp_path, view_token="right", **place.settings) as receiver, ThreadPoolExecutor(40) as people:
        post(receiver.http, trace.steps)
        until(lambda: place.run(trace.trace_id))
        mark = f"http://{receiver.metrics}/api/runs/{id_of(trace)}/confirm", b'{"by": "Ana"}'
        with locked(place):
            marks = [people.submit(fetch, *mark, {"Authorization": "Bearer right"}) for _ in range(40)]
            until(lambda: sum(each.done() for each in marks) >= 40 - MAX_TRANSACTIONS)
            assert receiver.total("steps_total") == 40
            assert fetch(f"http://{receiver.http}/api/guards/check", check)[0] == 200
        assert {each.result()[0] for each in marks} == {200}


def test_a_fork_does_not_wait_for_a_writer_that_waits_for_a_lock(tmp_path):
    def write():
        with Place(tmp_path).open().write():
            pass

    write()
    with closing(sqlite3.connect(tmp_path / "journal.sqlite3")) as other, ThreadPoolExecutor(1) as writer:
        other.execute("BEGIN IMMEDIATE")
        waiting = writer.submit(write)
        for _ in range(10):
            time.sleep(0.02)
            forks.before()
            found = len(forks._blocks), waiting.done()
            forks.after_in_parent()
            assert found == (0, False)
        other.rollback()
        waiting.result()


def test_a_child_that_inherits_an_open_file_refuses_it_rather_than_damage_it(tmp_path):
    store = Place(tmp_path).open()
    with store.write():
        if not (pid := os.fork()):
            try:
                with store.read():
                    os._exit(1)
            except StoreError:
                os._exit(0)
        assert os.waitpid(pid, 0)[1] == 0


def test_jobs_under_one_span_take_as_many_steps_each_however_many_there_are(tmp_path, monkeypatch):
    def steps_a_job(jobs):
        trace = Trace("worker")
        trace._root = {}
        for job in range(jobs):
            with trace.inside("job", {"gen_ai.operation.name": "invoke_agent", "spinwatch.task.type": "mail"}):
                trace.call("read", job, f"mail {job}")
        place = Place(tmp_path / str(jobs))
        with sqlite_steps(monkeypatch) as steps:
            with Host(JournalExporter(place.open("detector"))) as host:
                host.play(trace)
            with Station(place) as station:
                for job in (span for span in trace.steps if span.name == "job"):
                    trace.score_late(on=job, label="fail", by="human")
                station.feed(*trace.logs)
        assert len(station.announced) == jobs
        return len(steps) / jobs

    assert steps_a_job(400) < 1.3 * steps_a_job(40)


def test_one_task_types_long_wait_for_verdicts_holds_up_no_others_entry():
    with Station(None, tasks={"slow": {"gate": {"settle_seconds": 600}}}) as station:
        station.play(failed_run("slow"), failed_run("quick"))
        assert [each.task_type for each in station.memory.events] == ["quick"]
        station.wait(600)
        assert [each.task_type for each in station.memory.events] == ["quick", "slow"]
