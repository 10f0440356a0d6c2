"""Detectors that share a store see the same runs, and a run goes on in whichever gets its next span."""

import json
import time
from contextlib import ExitStack
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from werkzeug.test import Client

from spinwatch.model.spans import span_hex
from spinwatch.reflections.workflow import Workflow
from spinwatch.web.app import LiveView
from tests.support.history import Station
from tests.support.live_view import id_of
from tests.support.programs import until
from tests.support.stores import new_place
from tests.support.traces import Trace, healthy, loop


class Process(Station):
    """A detector with its live view."""

    def __init__(self, place, **tables):
        super().__init__(place, view={"token": "right"}, **tables)
        self._view = Client(LiveView(self.detector, lambda _: (b"", "")))

    def take(self, spans):
        self.feed(*spans)
        self.wait(0.1)

    def call(self, trace, times=1, arguments="refund policy", result="No article matches.", tool="search", **options):
        for _ in range(times):
            trace.call(tool, arguments, result, **options)
        self.take(trace.steps[-2 * times :])
        return trace

    def resume(self, trace, **call):
        """Take one round of a run that another process had, and wait until the store has answered."""
        self.call(trace, **call)
        until(lambda: self.wait(0) or self.own(trace).parts)

    def own(self, trace):
        with self.detector.lock:
            return self.detector.engine.records(trace.trace_id)[0]

    def ask(self, path, body=None):
        method = "GET" if body is None else "POST"
        answer = self._view.open(path, method=method, json=body, headers={"Authorization": "Bearer right"})
        assert answer.status_code == 200, answer.text
        return json.loads(answer.text)

    def pages(self):
        self.detector.advance(self._now)
        return {each.id.trace_id: each for each in self.detector.snapshot().runaways}

    def events(self, suffix):
        assert self.detector.flush(time.monotonic() + 60)
        return [event for event in self.memory.events if event.name.endswith(suffix)]

    def kill(self):
        """It says no more to the store."""
        self.detector._store_sync.put = self.detector.engine._publisher.to_store = lambda _: None


@pytest.fixture
def start(place):
    with ExitStack() as stack:
        yield lambda **tables: stack.enter_context(Process(place, **tables))


def test_any_process_lists_and_marks_a_run_and_only_one_pages_for_it(start):
    owner, other = start(), start()
    trace = owner.call(Trace(), 20)
    assert [row["id"] for row in other.ask("/api/runs?q=EARC")["looping"]] == [id_of(trace)]
    assert other.ask(f"/api/runs/{id_of(trace)}") == owner.ask(f"/api/runs/{id_of(trace)}")
    assert (list(owner.pages()), other.pages()) == ([trace.trace_id], {})
    other.ask(f"/api/runs/{id_of(trace)}/acknowledge", {"by": "Ana"})
    until(lambda: not owner.pages())
    other.ask(f"/api/runs/{id_of(trace)}/reopen", {"by": "Bo"})
    until(owner.pages)


def test_a_stop_through_one_process_reaches_a_guard_that_asks_another(start):
    owner, page, asked = start(), start(), start()
    trace = owner.call(Trace(), 20)
    path = f"/api/runs/{id_of(trace)}"
    check = {"trace_id": id_of(trace), "span_id": span_hex(7)}
    assert asked.ask("/api/guards/check", check)["stop"] is None
    until(lambda: page.ask(path)["guarded"])
    for process in (page, owner):
        process.ask(f"{path}/stop", {"by": "Ana"})
    assert until(lambda: asked.ask("/api/guards/check", check)["stop"])["by"] == "Ana"
    asked.ask("/api/guards/check", check | {"picked_up": True})
    until(lambda: [each["action"] for each in owner.ask(path)["actions"]] == ["stop", "picked_up"])
    assert [event.data["guarded"] for each in (page, owner) for event in each.events("stop.requested")] == [True]


def test_a_verdict_on_a_run_that_is_open_elsewhere_counts_when_it_ends(start, place):
    owner, other = start(), start()
    trace = owner.call(Trace(), 8)
    answer = other.verdict(trace)
    assert (answer.fate, answer.reason, answer.entry_id) == ("taken", "unfinished", None)
    owner.take(trace.spans[-1:])
    owner.wait()
    assert (owner.announced, len(Workflow(place.open()).read().entries)) == (["entry"], 1)


@pytest.mark.parametrize("end", [Process.stop, Process.kill, lambda _: None])
def test_a_runaway_goes_on_in_another_process_with_its_page_and_its_whole_spend(start, end):
    first, second = start(), start()
    trace = first.call(Trace(), 25)
    (before,) = first.pages().values()
    end(first)
    second.resume(trace)
    (after,) = second.pages().values()
    assert after.run.stalled_tokens == before.run.stalled_tokens + 100
    assert after.critical.finding.fingerprint == before.critical.finding.fingerprint
    assert after.critical_seconds > before.critical_seconds
    until(lambda: not first.pages())
    second.call(trace, 30)
    assert second.pages()[trace.trace_id].run.stalled_tokens == 5_500
    second.take(trace.spans[-1:])
    second.wait()
    first.wait(10_000)
    first.wait(10_000)
    (run,) = second.place.page().runs
    assert (run.state, run.tokens.total, run.totals.wasted_tokens, len(run.episodes)) == ("finished", 5_600, 5_500, 1)
    assert [step.number for step in run.timeline.steps()] == list(range(1, 113))
    assert run.timeline.steps()[-1].tokens == run.tokens.total
    assert [(each.data["tokens"], each.data["reason"]) for each in second.events("resolved")] == [(5_600, "ended")]


def test_a_run_that_comes_back_to_its_first_process_is_paged_for_there_with_all_its_spend(start):
    first, second = start(), start()
    trace = first.call(Trace(), 25)
    second.resume(trace)
    until(lambda: not first.pages())
    first.resume(trace)
    until(lambda: not second.pages())
    assert first.pages()[trace.trace_id].run.tokens.total == first.run(trace).tokens.total == 2_700
    assert first.run(trace).looping


def test_a_run_whose_steps_alternate_between_processes_pages_once_with_all_its_spend(start):
    first, second = start(), start()
    trace = first.call(Trace(), 25)
    for process in (second, first) * 3:
        process.resume(trace)
    until(lambda: [each.run.tokens.total for one in (first, second) for each in one.pages().values()] == [3_100])
    written = first.place.rows()["runs"]
    for process in (second, first):
        process.wait(0.1)
    assert first.place.rows()["runs"] == written


def test_a_mark_outlives_the_process_that_had_the_run(start):
    first = start()
    trace = first.call(Trace(), 25)
    first.ask(f"/api/runs/{id_of(trace)}/acknowledge", {"by": "Ana"})
    first.kill()
    second = start()
    second.resume(trace)
    assert (second.own(trace).severity, second.pages()) == ("critical", {})


@pytest.mark.parametrize("tool", ["search", "read_page"])
def test_a_run_that_recovers_in_its_new_process_stops_paging(start, tool):
    first, second = start(), start()
    trace = first.call(Trace(), 25)
    first.kill()
    second.resume(trace)
    for page in range(5):
        second.call(trace, tool=tool, arguments={"page": page}, result=f"orders {page * 10} to {page * 10 + 9}")
    assert (second.pages(), [each.data["reason"] for each in second.events("resolved")]) == ({}, ["progress"])
    assert second.ask(f"/api/runs/{id_of(trace)}")["state_text"] == "recovered"


def test_a_run_is_held_to_its_cost_in_all_its_processes(start):
    first, second = start(cost={"cap": 10_000}), start(cost={"cap": 10_000})
    trace = healthy(9, tokens=1_000)
    first.take(trace.steps)
    first.stop()
    second.resume(trace, tokens=500)
    assert not second.events("detected")
    second.call(trace, arguments="kettle", result="It ships on Monday.", tokens=1_000)
    (event,) = second.events("detected")
    assert (event.data["signal"], event.data["step"], event.data["wasted_tokens"]) == ("cost", 21, 500)


def test_a_root_that_reaches_another_process_alone_ends_the_run_and_its_page(start):
    first, second = start(), start()
    trace = first.call(Trace(start=time.time() + 1), 25)
    second.take(trace.spans[-1:])
    until(lambda: not first.pages())
    assert (second.run(trace).state, second.ask("/api/runs")["looping"]) == ("finished", [])


def test_the_run_of_a_process_that_died_is_given_up_by_another(start, monkeypatch):
    first, second = start(), start()
    trace = first.call(Trace(), 25)
    first.kill()
    later = time.time() + 5_000
    monkeypatch.setattr(time, "time", lambda: later)
    until(lambda: second.run(trace).state == "cut_off")
    assert [run.trace_id for run in second.place.page(only="pending").runs] == [trace.trace_id]


def test_a_failure_is_not_admitted_if_a_killed_process_may_have_lost_later_work(start):
    first, second = start(), start()
    trace = loop(8)
    trace.score("review", label="fail", by="human")
    first.take(trace.steps)
    first.kill()
    trace.call("edit", "the fix", "saved", seconds=5)
    second.take(trace.spans[-1:])
    assert (second.announced, second.run(trace).decision.reason) == ([], "stale")


@settings(max_examples=settings().max_examples // 10)
@given(st.lists(st.integers(1, 23), unique=True, min_size=1, max_size=4).map(sorted), st.data())
def test_a_run_that_is_split_in_any_way_is_stored_once_with_all_its_steps(cuts, data):
    trace = loop(12)
    with new_place() as place:
        with Process(place) as first, Process(place) as second:
            for begin, end in pairwise([0, *cuts, len(trace.spans)]):
                data.draw(st.sampled_from([first, second])).take(trace.spans[begin:end])
        (run,) = place.page().runs
    assert (run.state, run.totals.steps, run.tokens.total) == ("finished", 24, 1_200)
    assert (len(run.timeline.steps()), run.totals.wasted_tokens <= 1_200) == (24, True)
