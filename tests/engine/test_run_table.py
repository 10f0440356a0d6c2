"""The engine against a clock that is turned by hand."""

import pytest

from spinwatch import Settings
from spinwatch.dialects.reader import Reader
from spinwatch.engine.engine import Engine
from tests.support.judging import judge
from tests.support.traces import Trace, failed_run, healthy, loop


class Bench:
    def __init__(self, **overrides):
        settings, self.events, self.now = Settings(**overrides).checked(), [], 0.0
        self.reader, self.engine = Reader(settings), Engine(settings, self.events.append)

    def feed(self, spans):
        for span in spans:
            self.engine.add(self.reader.step(span))

    def late(self, trace, **fields):
        trace.score_late("unit_tests", by="deterministic", after=5 + len(trace.logs), **fields)
        self.engine.evaluate(self.reader.log(trace.logs[-1]))

    def after(self, seconds):
        """The names of the events so far, once this much time has passed."""
        self.now += seconds
        self.engine.advance(self.now)
        return [event.name.rpartition(".")[2] for event in self.events]


def test_a_run_that_never_ends_is_closed_after_the_idle_time():
    bench = Bench(limits={"idle_seconds": 60})
    bench.feed(loop(5).steps)
    assert bench.after(59) == ["detected"]
    assert bench.after(1) == ["detected", "resolved"]
    assert bench.events[-1].data["reason"] == "idle"
    assert not bench.engine.snapshot().open_runs


def test_the_gate_waits_for_the_settling_time():
    bench = Bench()
    bench.feed(failed_run().spans)
    assert bench.after(1.9) == []
    assert bench.after(0.1) == ["entry"]


def test_a_verdict_after_the_run_ended_still_reaches_the_gate():
    bench, trace = Bench(), healthy()
    bench.feed(trace.spans)
    assert bench.after(600) == []
    bench.late(trace, label="fail")
    assert bench.after(2) == ["entry"]


def test_a_late_pass_withdraws_the_entry_for_good_and_a_later_failure_gives_a_new_one():
    bench, trace = Bench(), failed_run()
    bench.feed(trace.spans)
    bench.after(2)
    bench.late(trace, label="pass")
    assert bench.after(2) == ["entry", "withdrawn"]
    bench.late(trace, label="fail")
    assert bench.after(2) == ["entry", "withdrawn", "entry"]
    first, withdrawal, second = bench.events
    assert withdrawal.data["entry_id"] == second.data["replaces"] == first.id != second.id


def test_a_run_sent_again_after_it_was_forgotten_yields_no_second_entry():
    bench, trace = Bench(), failed_run()
    for _ in range(2):
        bench.feed(trace.spans)
        bench.after(2)
        assert bench.after(10_000) == ["entry"]


def test_resent_spans_are_not_a_loop():
    bench = Bench()
    bench.feed(healthy(1).steps * 20)
    assert bench.after(0) == []
    assert bench.engine.snapshot().duplicates == 38


def test_open_runs_are_bounded_and_evictions_counted():
    bench = Bench(limits={"max_runs": 5})
    for _ in range(12):
        bench.feed(healthy(1).steps)
    snapshot = bench.engine.snapshot()
    assert sum(snapshot.open_runs.values()) == 5
    assert snapshot.evictions["run"] == 7


def test_an_evaluation_that_names_no_run_is_counted():
    bench = Bench()
    bench.late(healthy(), label="fail")
    bench.engine.close("ended")
    assert bench.engine.snapshot().drops["unmatched_evaluation"] == 1


def test_a_trace_with_no_step_is_not_a_run():
    trace = Trace()
    trace.add("GET /health", {"http.route": "/health"})
    assert judge(trace).runs == []


@pytest.mark.parametrize(
    ("name", "attributes", "task_type"),
    [
        ("support", {"spinwatch.task.type": "refund"}, "refund"),
        ("support", {}, "support"),
        ("LangGraph", {}, "shop"),
    ],
)
def test_the_task_type_is_declared_or_else_the_agent_or_else_the_service(name, attributes, task_type):
    assert judge(healthy(name=name, attributes=attributes)).run["task_type"] == task_type
