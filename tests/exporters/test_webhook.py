import threading
import time
from dataclasses import replace
from email.utils import formatdate

import pytest

from spinwatch.errors import UserError
from spinwatch.http_client import HttpClient, HttpError
from spinwatch_exporters.webhook import WebhookExporter
from tests.support.history import sqlite_steps
from tests.support.judging import Host, judge
from tests.support.programs import Endpoint, until
from tests.support.stores import Place
from tests.support.traces import failed_run, loop

EVENT = judge(loop()).events[0]


def answering(*statuses):
    answers = iter(statuses)
    return Endpoint(lambda *_: (next(answers), b""))


def test_a_retry_carries_the_same_id_and_the_users_headers():
    with answering(503, 200) as hook:
        WebhookExporter(hook.url, headers={"Authorization": "Bearer abc"}).export(EVENT)
    sent = [(headers["Idempotency-Key"], headers["Authorization"]) for _, _, headers, _ in hook.requests]
    assert sent == [(EVENT.id, "Bearer abc")] * 2
    assert hook.accepted == [EVENT.to_dict()]


@pytest.mark.parametrize(("status", "attempts"), [(500, 2), (429, 2), (404, 1), (302, 1)])
def test_retries_are_bounded_and_only_for_what_may_pass(status, attempts):
    with answering(*[status] * 5) as hook, pytest.raises(UserError, match=f"^HTTP {status}$"):
        WebhookExporter(f"{hook.url}/secret-token", retries=1).export(EVENT)
    assert len(hook.requests) == attempts


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        (lambda: "120", 120),
        (lambda: formatdate(time.time() + 3_600, usegmt=True), pytest.approx(3_600, abs=60)),
        (lambda: time.asctime(time.gmtime(time.time() + 3_600)), pytest.approx(3_600, abs=60)),
        *((text.strip, 0) for text in ("Sun, 06 Nov 1994 08:49:37 GMT", "-5", "nan", "soon", "")),
    ],
)
def test_retry_after_is_read_as_seconds_or_as_a_date(header, seconds):
    with Endpoint(lambda *_: (429, b"", ("Retry-After", header()))) as hook, pytest.raises(HttpError) as refused:
        HttpClient(hook.url, None, 60).send("", b"{}")
    assert refused.value.retry_after == seconds


@pytest.mark.parametrize("with_journal", [False, True])
def test_no_event_is_posted_before_the_time_that_retry_after_names(with_journal, tmp_path):
    times = []

    def answer(*_):
        times.append(time.monotonic())
        return (200, b"") if len(times) > 1 else (429, b"", ("Retry-After", "2"))

    journal = Place(tmp_path).open() if with_journal else None
    with Endpoint(answer) as hook, Host(WebhookExporter(hook.url, journal=journal)) as host:
        host.play(failed_run(), failed_run())
        until(lambda: len(hook.accepted) == 2)
    assert len(times) == 3
    assert times[1] - times[0] >= 2


def test_an_endpoint_that_hangs_times_out():
    release = threading.Event()
    with Endpoint(lambda *_: (release.wait() and 200, b"")) as hook, pytest.raises(UserError, match="Timeout"):
        WebhookExporter(hook.url, timeout_seconds=0.05, retries=0).export(EVENT)
    release.set()


def test_an_entry_arrives_after_an_outage_and_a_restart(place):
    status = [503]
    with Endpoint(lambda *_: (status[0], b"")) as hook:
        with Host(WebhookExporter(hook.url, journal=place.open())) as host:
            host.play(failed_run())
            assert host.snapshot.export_failures["webhook", "error"]
        status[0] = 200
        with Host(WebhookExporter(hook.url, journal=place.open())):
            assert until(lambda: hook.accepted) == [host.memory.events[0].to_dict()]
            until(lambda: place.claim(0) is None)


def test_without_a_usable_journal_an_entry_is_still_sent(tmp_path):
    (tmp_path / "journal.sqlite3").write_text("damaged, and long enough for SQLite to look at it" * 9)
    with Endpoint() as hook:
        WebhookExporter(hook.url, journal=Place(tmp_path).open()).export(judge(failed_run()).events[0])
    assert len(hook.accepted) == 1


def test_a_delivery_takes_as_many_steps_with_a_large_backlog_as_with_a_small_one(tmp_path, monkeypatch):
    def steps_to_claim(backlog):
        place = Place(tmp_path / str(backlog))
        events = (replace(EVENT, id=str(number), trace_id=str(number)) for number in range(backlog))
        place.add_events(*events, owed=True)
        with sqlite_steps(monkeypatch) as steps, place.open().write() as tx:
            tx.outbox.delivered(tx.outbox.claim(60).position)
        return len(steps)

    assert 0 < steps_to_claim(5_000) <= 1.2 * steps_to_claim(50)


def test_entries_wait_in_the_journal_and_not_in_the_queue_while_the_webhook_hangs(tmp_path):
    release = threading.Event()
    with Endpoint(lambda *_: (release.wait() and 200, b"")) as hook:
        with Host(WebhookExporter(hook.url, timeout_seconds=0.3, journal=Place(tmp_path).open())) as host:
            host.play(*(failed_run() for _ in range(200)))
            entries = {event.id for event in host.events}
            release.set()
            until(lambda: {body["id"] for body in hook.accepted} == entries)
        assert len(entries) == 200
