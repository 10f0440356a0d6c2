"""A step belongs to the same run, agent and guards at any depth."""

import gc
import random
from contextlib import ExitStack

import pytest
from msgspec.structs import replace
from opentelemetry.trace import set_span_in_context

from spinwatch import Guard, Settings
from spinwatch.dialects.reader import Reader
from spinwatch.engine.attribution import attribute
from spinwatch.engine.engine import Engine
from spinwatch.engine.lineage import MAX_DEPTH, Lineage
from tests.sdk.test_bounds import AGENT, CHAT, TOOL
from tests.support.judging import Host, judge
from tests.support.traces import Trace
from tests.support.ways_in import WAYS_IN

REVIEW = {"gen_ai.evaluation.name": "review"}


def descend(stack, tracer, levels, attributes=None):
    for _ in range(levels):
        stack.enter_context(tracer.start_as_current_span("level", attributes=attributes))


def descend_in(stack, trace, levels):
    for _ in range(levels):
        stack.enter_context(trace.inside("level", {}))


@pytest.mark.parametrize(("above", "below"), [(0, 300), (300, 0), (150, 150), (3, 3_000)])
@pytest.mark.parametrize("attributes", [None, AGENT], ids=["wrappers", "agents"])
def test_a_guard_counts_every_step_below_it(above, below, attributes):
    with Host() as host, ExitStack() as stack:
        tracer = host.provider.get_tracer("app")
        descend(stack, tracer, above, attributes)
        guard = stack.enter_context(Guard(max_tokens=10_000, tracer_provider=host.provider))
        descend(stack, tracer, below, attributes)
        tracer.start_span("chat", attributes=CHAT).end()
        assert not guard.check().stop
        descend(stack, tracer, 40, attributes)
        tracer.start_span("chat", attributes=CHAT).end()
        assert guard.check().reason == "budget"


def test_each_of_many_nested_guards_counts_the_deepest_step():
    with Host() as host, ExitStack() as stack:
        tracer = host.provider.get_tracer("app")
        guards = []
        for _ in range(80):
            guards.append(stack.enter_context(Guard(max_tokens=5_000, tracer_provider=host.provider)))
            descend(stack, tracer, 2)
        tracer.start_span("chat", attributes=CHAT).end()
        assert {guard.check().reason for guard in guards} == {"budget"}


def test_a_guard_counts_turns_that_each_begin_after_their_parent_ended():
    with Host() as host, Guard(max_tokens=300 * 5_000, stop_on=None, tracer_provider=host.provider) as guard:
        tracer = host.provider.get_tracer("app")
        turn = tracer.start_span("turn")
        for _ in range(300):
            assert not guard.check().stop
            turn.end()
            turn = tracer.start_span("turn", set_span_in_context(turn))
            tracer.start_span("chat", set_span_in_context(turn), attributes=CHAT).end()
        assert guard.check().reason == "budget"
        gc.collect()
        assert len(host.processor._open) < 2 * MAX_DEPTH


@pytest.mark.parametrize("way_in", WAYS_IN)
def test_a_deep_loop_is_found_and_a_deep_reviewers_is_not(way_in):
    def deep_loop(attributes):
        trace = Trace()
        with ExitStack() as stack:
            descend_in(stack, trace, 70)
            stack.enter_context(trace.inside("middle", attributes))
            descend_in(stack, trace, 70)
            for _ in range(6):
                trace.call("search", "refunds", "Nothing.")
        return trace

    assert len(way_in(deep_loop({}).spans).findings) == 1
    if way_in.__name__ != "by_receiver":  # it cannot know an open span
        assert not way_in(deep_loop(REVIEW).spans).findings


def test_jobs_far_from_both_the_root_and_their_steps_are_runs_of_their_own():
    trace = Trace(attributes={"gen_ai.operation.name": "consume"})
    with ExitStack() as outer:
        descend_in(outer, trace, 100)
        for name in ("first", "second"):
            with trace.inside("job", {**AGENT, "spinwatch.task.type": name}), ExitStack() as inner:
                descend_in(inner, trace, 100)
                for _ in range(6):
                    trace.call("search", name, "Nothing.")
    with Host() as host:
        host.play(trace)
        for events in (host.events, judge(trace).events):
            assert [event.task_type for event in events if event.name.endswith("detected")] == ["first", "second"]


def test_a_step_is_shown_a_bounded_number_of_ancestors(monkeypatch):
    lengths = []
    real = Engine.add
    monkeypatch.setattr(Engine, "add", lambda *given: lengths.append(len(given[2])) or real(*given))
    with Host() as host, ExitStack() as stack:
        tracer = host.provider.get_tracer("app")
        for _ in range(1_000):
            descend(stack, tracer, 1, AGENT)
            tracer.start_span("tool", attributes=TOOL).end()
        assert host.snapshot.steps == 1_000
    assert max(lengths) == MAX_DEPTH


@pytest.mark.parametrize("seed", range(10))
def test_thinning_changes_no_steps_place(seed):
    chance = random.Random(seed)
    trace = Trace()
    with ExitStack() as stack:
        for _ in range(400):
            stack.enter_context(trace.inside("level", chance.choices([{}, AGENT, TOOL, REVIEW], [400, 4, 4, 1])[0]))
    spans = {span.span_id: span for span in trace.spans}
    reader = Reader(Settings())
    lineage = Lineage(lambda _, span_id: spans.get(span_id), reader.ancestor)
    everything = [reader.ancestor(span) for span in trace.spans]
    for depth in chance.sample(range(400), 50):
        span = trace.spans[depth]
        step = reader.step(span)
        thin, whole = attribute(step, lineage.above(span)), attribute(step, everything[depth + 1 :])
        assert replace(thin, ancestors=()) == replace(whole, ancestors=())


def test_parents_that_form_a_circle_end_the_walk():
    trace = Trace()
    steps = [trace.add("level", {}) for _ in range(200)]
    spans = {span.span_id: replace(span, parent_id=steps[index - 1].span_id) for index, span in enumerate(steps)}
    lineage = Lineage(lambda _, span_id: spans.get(span_id), Reader(Settings()).ancestor)
    assert all(0 < len(lineage.above(span)) <= MAX_DEPTH for span in spans.values())
