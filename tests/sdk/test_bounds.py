"""What the processor keeps of the host's memory, and what happens at its bounds."""

import gc
import threading
import tracemalloc
import weakref
from contextlib import contextmanager

import pytest
from opentelemetry.context import Context
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.trace import set_span_in_context

from spinwatch import Guard, GuardError, LoopDetectorProcessor, Settings, record_evaluation
from spinwatch.dialects import evaluations
from spinwatch.engine.engine import Engine
from spinwatch.sdk import open_spans
from spinwatch.sdk.processor import worker_of
from spinwatch.testing import InMemoryExporter
from tests.support.judging import Host
from tests.support.programs import until
from tests.support.traces import Trace, loop

AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "support"}
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5_000}
TOOL = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "search",
    "gen_ai.tool.call.arguments": "{}",
    "gen_ai.tool.call.result": "Nothing.",
}
LARGE = "x" * 100_000


@contextmanager
def worker_held(host):
    """Nothing leaves the queue meanwhile."""
    begun = threading.Event()
    release = threading.Event()
    worker_of(host.processor).put(lambda: (begun.set(), release.wait()))
    assert begun.wait(30)
    try:
        yield
    finally:
        release.set()


@pytest.mark.parametrize(
    "fill",
    [
        lambda span: span.set_attribute("gen_ai.input.messages", LARGE),
        lambda span: span.set_attribute("parts", [LARGE[:50_000], LARGE[50_000:]]),
        lambda span: span.set_attribute("gen_ai.input.messages", "界" * 50_000),
        lambda span: span.add_event("gen_ai.user.message", {"content": LARGE}),
    ],
    ids=["an attribute", "a list", "wide characters", "an event"],
)
def test_the_queue_is_bounded_in_bytes_wherever_they_are(fill):
    with Host(limits={"queue_bytes": 1_000_000}) as host:
        with worker_held(host):
            for _ in range(50):
                with host.provider.get_tracer("app").start_span("chat", attributes=CHAT) as span:
                    fill(span)
        assert host.snapshot.drops == {"queue_full": 40}
        host.play(loop())
        assert host.events


def test_a_span_that_is_dropped_without_an_end_is_freed():
    with Host() as host:
        tracer = host.provider.get_tracer("app")
        with tracer.start_as_current_span("agent", attributes=AGENT):
            span = weakref.ref(tracer.start_span("chat", attributes=CHAT))
            gc.collect()
            assert span() is None
        assert not host.processor._open


def test_an_abandoned_root_still_names_its_steps_and_is_freed_after_them():
    with Host() as host:
        tracer = host.provider.get_tracer("app")
        with worker_held(host):
            context = set_span_in_context(tracer.start_span("agent", attributes=AGENT))
            for _ in range(6):
                tracer.start_span("tool", context, attributes=TOOL).end()
            del context
            gc.collect()
        assert [event.task_type for event in host.events] == ["support"]
        assert until(lambda: gc.collect() >= 0 and not host.processor._open)


def test_too_many_open_spans_are_forgotten_and_counted(monkeypatch):
    monkeypatch.setattr(open_spans, "_OPEN_SPANS", 64)
    with Host() as host:
        kept = [host.provider.get_tracer("app").start_span("never ended") for _ in range(100)]
        assert host.snapshot.drops["open_spans"] == len(kept) - len(host.processor._open) >= 36
        host.play(loop())
        assert host.events


def test_a_guards_spans_count_while_other_runs_fill_the_queue():
    with Host(limits={"queue_size": 20}) as host, Guard(max_tokens=10_000, tracer_provider=host.provider) as guard:
        tracer = host.provider.get_tracer("app")
        with worker_held(host):
            for _ in range(50):
                tracer.start_span("tool", Context(), attributes=TOOL).end()
            for _ in range(2):
                tracer.start_span("chat", attributes=CHAT).end()
        assert guard.check().reason == "budget"


def test_a_guard_that_lost_a_span_raises():
    with Host(limits={"queue_size": 20}) as host, Guard(max_tokens=10**9, tracer_provider=host.provider) as guard:
        with worker_held(host):
            for _ in range(50):
                host.provider.get_tracer("app").start_span("chat", attributes=CHAT).end()
        with pytest.raises(GuardError, match="lost some of this run's spans"):
            guard.check()


@pytest.mark.parametrize("max_events", [128, 4_096])
def test_each_score_on_an_open_span_is_read_and_counted_once(max_events, monkeypatch):
    memory = InMemoryExporter()
    processor = LoopDetectorProcessor(Settings(), [memory])
    provider = TracerProvider(shutdown_on_exit=False, span_limits=SpanLimits(max_events=max_events))
    provider.add_span_processor(processor)
    tracer = provider.get_tracer("app")
    read = []
    real = evaluations.read_evaluation
    monkeypatch.setattr(evaluations, "read_evaluation", lambda *given: read.append(1) or real(*given))
    with tracer.start_as_current_span("agent", attributes=AGENT) as root:
        for number in range(400):
            record_evaluation("solved", score=1.02**number, pass_mark=1e6)
            tracer.start_span("chat", attributes={**CHAT, "gen_ai.usage.input_tokens": 10}).end()
            provider.force_flush()
        assert len(read) == 400
    provider.force_flush()
    (report,) = worker_of(processor).detector.engine.records(root.get_span_context().trace_id)
    provider.shutdown()
    assert report.totals.evaluations == 400
    assert not memory.events


@pytest.mark.parametrize("root_is_known", [True, False])
def test_an_open_run_keeps_none_of_its_large_texts(root_is_known):
    def bytes_held(size):
        with Host() as host:
            tracemalloc.start()
            for _ in range(5):
                trace = Trace()
                for page in range(3):
                    trace.call("fetch", f"{page} {'y' * size}", f"{page} {'x' * size}")
                if root_is_known:
                    host.play(trace, leave_open=True)
                else:
                    host.send(trace.steps)
                del trace
            assert host.snapshot.steps == 30
            host._open = {key: span for key, span in host._open.items() if span.is_recording()}
            gc.collect()
            held = tracemalloc.get_traced_memory()[0]
            tracemalloc.stop()
            return held

    assert bytes_held(500_000) < bytes_held(20_000) + 500_000


def test_a_shutdown_that_runs_out_of_time_delivers_what_it_found_and_says_what_was_left(monkeypatch, caplog):
    with Host() as host:
        worker = worker_of(host.processor)
        real = Engine.add

        def add(*given):
            real(*given)
            worker._judge_until = 0.0  # the time is up after the first batch

        monkeypatch.setattr(Engine, "add", add)
        traces = [loop() for _ in range(30)]
        with worker_held(host):
            host.play(*traces)
        until(lambda: worker.detector.engine.counters.spans)
        monkeypatch.setattr("spinwatch.sdk.worker._SHARE_FOR_JUDGING", 0)
    left = sum(len(trace.spans) for trace in traces) - worker.detector.engine.counters.spans
    assert worker.detector.drops == {"out_of_time": left}
    assert f"stopped with {left} spans never judged, since the shutdown ran out of time" in caplog.text
    assert host.memory.events
