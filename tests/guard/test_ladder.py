"""The ladder in a loop of one's own: one nudge, a block of the call that is repeated, and a stop."""

import asyncio
import json
import random
import time

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import SpanLimits, TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from spinwatch import Guard, LoopDetectorProcessor, Settings, record_evaluation
from spinwatch.demo.agent import Agent, run
from spinwatch.formats import otlp_protobuf
from spinwatch.testing import InMemoryExporter
from tests.support.judging import Host, judge_batch

NOTHING = "No article matches."


class Loop:
    """Asks its guard before each call, and passes on what it says."""

    def __init__(self, agent, guard):
        self.agent, self.guard, self.rulings, self.ran = agent, guard, [], 0

    def step(self, result=NOTHING, tool="search", **arguments):
        arguments = arguments or {"query": "refunds", "page": 1}
        ruling = self.guard.check()
        self.rulings.append(ruling)
        if ruling.stop:
            return ruling
        if ruling.warning:
            self.agent.hear(ruling.warning)

        def call(**_):
            self.rulings.append(self.guard.check_call(tool, arguments))
            self.ran += self.rulings[-1].refusal is None
            return self.rulings[-1].refusal or result

        call.__name__ = tool
        self.agent.use(call, **arguments)
        return self.rulings[-1]

    def repeat(self, times, **call):
        for _ in range(times):
            self.step(**call)

    @property
    def rungs(self):
        return [each.rung for each in self.rulings if each.rung]


@pytest.fixture
def host():
    with Host() as made:
        yield made


@pytest.fixture
def loop_with(host, request):
    def start(**limits):
        agent = Agent(host.provider.get_tracer("app"), "Find the policy.")
        guard = Guard(tracer_provider=host.provider, **limits).__enter__()
        request.addfinalizer(lambda: guard.__exit__(None, None, None))
        return Loop(agent, guard)

    return start


def test_each_ruling_names_its_rung_signal_and_tool(loop_with):
    loop = loop_with()
    loop.repeat(8)
    assert loop.rungs == ["nudge", "block", "block", "block", "stop"]
    assert {(each.signal, each.tool) for each in loop.rulings if each.rung} == {("repetition", "search")}
    assert "stopped" in loop.guard.check_call("anything").refusal
    assert loop.guard.handoff.findings[0]["evidence"]["repeats"] == loop.ran == 4


@pytest.mark.parametrize(
    ("limits", "rungs"),
    [
        ({"nudge": False}, {"block", "stop"}),
        ({"block": False}, {"nudge", "stop"}),
        ({"stop_on": None}, {"nudge", "block"}),
        ({"nudge": False, "block": False, "stop_on": None}, set()),
    ],
)
def test_each_rung_can_be_switched_off(loop_with, limits, rungs):
    loop = loop_with(**limits)
    loop.repeat(20)
    assert set(loop.rungs) == rungs
    assert loop.rungs.count("nudge") <= 1


def test_only_the_repeated_call_is_refused_however_its_arguments_are_written(loop_with):
    loop = loop_with()
    loop.repeat(5)
    ask = loop.guard.check_call
    assert ask("search", '{"page":1,"query":"refunds"}').rung == "block"
    assert asyncio.run(loop.guard.acheck_call("search", {"query": "refunds", "page": 1})).rung == "block"
    others = [("search", {"query": "refunds", "page": 2}), ("read", {"query": "refunds", "page": 1})]
    others += [("search", None), ("search", {"query": object()}), ("search", "{")]
    assert [ask(*call).refusal for call in others] == [None] * 5


def test_a_check_may_run_again_once_something_else_was_done(loop_with):
    loop = loop_with()
    loop.repeat(5, result="FAILED test_total", tool="run_tests", path="tests")
    assert loop.rungs == ["nudge", "block"]
    loop.step("Saved.", "write_file", path="total.py", text="def total(items): return sum(items)")
    assert loop.step("FAILED test_total", "run_tests", path="tests").refusal is None


def test_a_block_lapses_for_an_agent_that_waits(loop_with, monkeypatch):
    loop = loop_with()
    loop.repeat(5)
    later = time.time() + 45
    monkeypatch.setattr(time, "time", lambda: later)
    assert loop.step().refusal is None


def test_polling_is_never_blocked_even_when_it_is_nudged(loop_with):
    loop = loop_with()
    loop.repeat(20, result="Your export is still running. Check again shortly.", tool="export_status", job=7)
    assert loop.ran == 20
    assert "block" not in loop.rungs


def test_calls_that_are_refused_side_by_side_are_one_turn(loop_with):
    loop = loop_with()
    loop.repeat(4)
    assert loop.guard.check().rung == "nudge"
    assert {loop.guard.check_call("search", {"query": "refunds", "page": 1}).rung for _ in range(9)} == {"block"}
    assert not loop.guard.check().stop


def test_progress_resets_the_ladder(loop_with):
    loop = loop_with()
    loop.repeat(6)
    for topic in ("Parcels travel by rail", "Gift cards last two years", "Invoices are under Billing", "We open at 9"):
        loop.step(topic, "read", title=topic[:5])
    loop.repeat(6, result="Error: no such order", tool="lookup", order=4711)
    assert loop.rungs == ["nudge", "block", "block"] * 2


def test_a_nudge_that_is_added_to_a_result_is_no_news(loop_with):
    loop = loop_with()
    for _ in range(4):
        loop.step()
    nudge = loop.guard.check().warning
    loop.agent.use(named("search", f"{NOTHING} {nudge}"), query="refunds", page=1)
    assert "5 times" in loop.guard.check_call("search", {"query": "refunds", "page": 1}).refusal


def named(name, result):
    def tool(**_):
        return result

    tool.__name__ = name
    return tool


@pytest.mark.parametrize("seed", range(20))
def test_whatever_an_agent_does_a_block_follows_a_nudge_and_is_of_a_call_that_just_ran_twice(loop_with, seed):
    chance, loop, ran = random.Random(seed), loop_with(stop_on=None), []
    for number in range(40):
        query = chance.choices(["refunds", "returns", f"topic {number}"], [12, 2, 1])[0]
        ruling = loop.step(f"Article about {query}" if "topic" in query else NOTHING, query=query)
        if ruling.refusal is None:
            ran.append(query)
        else:
            assert "nudge" in loop.rungs
            assert ran.count(query) >= 2
            assert "topic" not in ran[-1]


def test_a_conversation_whose_every_turn_fails_alike_is_nudged_in_a_later_turn(host):
    rungs = []
    for _ in range(8):
        with (
            Guard(tracer_provider=host.provider) as guard,
            run(host.provider.get_tracer("app"), "support", "Where is my order?", "chat-1") as agent,
        ):
            agent.use(named("lookup", "Error: the order service is unavailable"), order=4711)
            rungs.append(guard.check().rung)
    assert (rungs[0], rungs[-1]) == (None, "nudge")


def test_a_stopped_run_does_not_teach_the_median(host):
    with (
        run(host.provider.get_tracer("app"), "support", "Help") as agent,
        Guard(tracer_provider=host.provider) as guard,
    ):
        Loop(agent, guard).repeat(8)
    assert not any(baseline.runs for baseline in host.snapshot.baselines)


@pytest.mark.parametrize(("sender", "reader"), [(True, True), (True, False), (False, True)])
def test_a_handoff_goes_with_the_spans_whole_and_has_content_only_if_both_ends_capture_it(sender, reader):
    spans, here = InMemorySpanExporter(), InMemoryExporter()
    provider = TracerProvider(shutdown_on_exit=False, span_limits=SpanLimits(max_attribute_length=300))
    provider.add_span_processor(LoopDetectorProcessor(Settings(content={"capture": sender}), [here]))
    provider.add_span_processor(SimpleSpanProcessor(spans))
    with Guard("Write to ann@example.org", max_rounds=1, tracer_provider=provider) as guard:
        Agent(provider.get_tracer("app"), "Hi").say("Draft")
        record_evaluation("quality", passed=False)
        guard.check()
    provider.shutdown()
    sent = encode_spans(spans.get_finished_spans() * 2).SerializeToString()
    (there,) = judge_batch(otlp_protobuf.decode_traces(sent), content={"capture": reader}).named("handoff")
    assert there["task"] == ("Write to [redacted]" if sender and reader else None)
    assert (there["id"], there["cost"]) == (here.events[0].id, json.loads(guard.handoff.to_json())["cost"])
    assert b"ann@" not in sent
