"""What waits for something else is bounded in bytes, whatever its size and shape."""

import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from spinwatch import Settings
from spinwatch.bounded import BoundedLists, size_of
from spinwatch.engine.engine import Engine
from spinwatch.engine.lineage import Lineage
from spinwatch.error_log import ErrorLog
from spinwatch.model.spans import LogRecord, SpanEvent
from spinwatch.model.steps import Evaluation
from spinwatch.pipeline import Pipeline
from tests.support.judging import judge
from tests.support.traces import Trace

BOUND = 1_000_000


@pytest.fixture
def pipeline(monkeypatch):
    for name in (
        "dialects.reader._LOGGED_BYTES",
        "engine.calls.waiting._HELD_BYTES",
        "engine.routing.early_evaluations._MAX_BYTES",
    ):
        monkeypatch.setattr(f"spinwatch.{name}", BOUND)
    return Pipeline(Engine(Settings(), lambda _: None), ErrorLog())


def bytes_held(add, times):
    add(times)  # loads what is imported on first use
    tracemalloc.start()
    for number in range(times):
        add(number)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return held


@pytest.mark.parametrize("spans", [1, 1_000])
@pytest.mark.parametrize("shape", [str, lambda text: [{"parts": [{"content": text}]}], lambda text: {text: 1}])
def test_logged_content_whose_spans_never_come_is_let_go_and_counted(pipeline, spans, shape):
    def add(number):
        event = SpanEvent("gen_ai.user.message", 0, {"content": shape(f"{number} {'界' * 100_000}")})
        pipeline.add_log(LogRecord(1, 1 + number % spans, event))

    assert bytes_held(add, 100) < 1.2 * BOUND
    assert pipeline.engine.counters.drops == {"logged_content": 101 - 4}


@pytest.mark.parametrize("side", ["text", "user"])
def test_large_lone_calls_are_judged_early_and_none_is_lost(pipeline, side):
    lineage = Lineage(lambda *_: None, pipeline.reader.ancestor)

    def add(number):
        call = Trace(start=number * 10.0).model(**{side: f"{number} {'x' * 400_000}"}, tokens=number + 1)
        pipeline.add_span(replace(call, parent_id=0, root=True), lineage)

    add(41)
    pipeline.engine.flush()  # judging has imports of its own
    assert bytes_held(add, 40) < 4 * BOUND
    pipeline.engine.flush()
    assert pipeline.engine.counters.steps == 42


def asks_to_write(trace, text, files=1, **more):
    requests = [
        {"type": "tool_call", "name": "write", "id": f"call-{number}", "arguments": {"body": text[::files], **more}}
        for number in range(files)
    ]
    return trace.model(**{"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": requests}])})


@pytest.mark.parametrize(
    "call",
    [
        asks_to_write,
        lambda trace, text: asks_to_write(trace, text, files=21),
        lambda trace, text: trace.model(user=text),
    ],
)
def test_a_run_keeps_little_of_a_long_call_whose_next_record_never_comes(pipeline, call):
    lineage = Lineage(lambda *_: None, pipeline.reader.ancestor)

    def add(number):
        trace = Trace(start=number * 10.0)
        trace.call("read", number, "ok")
        call(trace, f"{number} {'word ' * 60_000}")
        for span in trace.steps:
            pipeline.add_span(span, lineage)

    assert bytes_held(add, 40) < 40 * 100_000


@pytest.mark.parametrize("differs", [False, True])
def test_long_arguments_that_only_the_model_recorded_are_told_apart_by_one_letter(differs):
    trace = Trace()
    for number in range(8):
        asks_to_write(trace, f"{'word ' * 30_000} {'abcdefgh'[number * differs]} {'word ' * 30_000}")
        trace.tool("write", None, "ok")
    assert any("same call" in finding["summary"] for finding in judge(trace).findings) != differs


def test_long_arguments_that_only_the_model_recorded_are_the_same_under_a_new_idempotency_key():
    trace = Trace()
    for letter in "abcdefgh":
        asks_to_write(trace, "word " * 4_000, idempotency_key=letter)
        trace.tool("write", None, "ok")
    assert any("same call" in finding["summary"] for finding in judge(trace).findings)


def test_evaluations_whose_runs_never_come_are_let_go_and_counted(pipeline):
    def add(number):
        pipeline.add_evaluation(Evaluation("review", number, 1 + number, 0, explanation=f"{number:4000}"))

    assert bytes_held(add, 2_000) < 2 * BOUND
    pipeline.engine.close("ended")
    assert pipeline.engine.counters.drops == {"unmatched_evaluation": 2_001}


@given(st.lists(st.tuples(st.integers(0, 9), st.none() | st.integers(0, 1_500))))
def test_each_value_is_taken_or_counted_and_the_rest_fit(actions):
    lists = BoundedLists(max_keys=5, per_key=1_000, max_bytes=1_000)
    left = 0
    for key, length in actions:
        if length is None:
            left -= len(lists.take(key))
        else:
            left += 1 - lists.add(key, "x" * length)
        assert len(lists) <= 5
    rest = [value for key in range(10) for value in lists.take(key)]
    assert len(rest) == left
    assert size_of(rest) <= 1_000
