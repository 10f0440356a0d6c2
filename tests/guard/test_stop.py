"""A person's stop, from the live view in the guard's own process or from a receiver's."""

import json
import time
from contextlib import contextmanager
from contextvars import Context

import msgspec
import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from spinwatch import Guard
from spinwatch.demo.agent import Agent, run
from spinwatch.middleware.carrier import last_words
from spinwatch.model.actions import GuardSeen
from spinwatch.model.findings import Evidence, Finding
from spinwatch.runtime.on_call import GuardsSeen
from spinwatch.web.protocol import GuardAnswer, RunState
from tests.support.judging import Host
from tests.support.live_view import BOTH_TOKENS, SENDERS_TOKEN, behind_otlp, in_process
from tests.support.programs import Endpoint, free_address, until


def search(query):
    return "No article matches."


@contextmanager
def here(folder):
    with in_process(prices={"scripted-model": {"input": 3, "output": 15}}, **BOTH_TOKENS) as served:
        yield served, served.host.provider


@contextmanager
def at_a_receiver(folder):
    with behind_otlp(folder, **BOTH_TOKENS) as served:
        url = f"http://{served.receiver.http}"
        prices = {"scripted-model": {"input": 3, "output": 15}}
        with Host(
            guard={"receivers": [url], "timeout_seconds": 60}, prices=prices, server={"token": SENDERS_TOKEN}
        ) as host:
            exporter = OTLPSpanExporter(f"{url}/v1/traces", headers={"Authorization": f"Bearer {SENDERS_TOKEN}"})
            host.provider.add_span_processor(SimpleSpanProcessor(exporter))
            yield served, host.provider


def go_round(agent, guard, times=8):
    for _ in range(times):
        agent.use(search, query="refunds")
        assert not guard.check().stop


def patient(provider, **options):
    return Guard(stop_on=None, tracer_provider=provider, **options)


def test_the_page_of_a_run_that_its_guard_stopped_by_itself_says_so(tmp_path):
    with here(tmp_path) as (served, provider):
        with (
            Guard(stop_on="warning", tracer_provider=provider) as guard,
            run(provider.get_tracer("app"), "s", "Help") as agent,
        ):
            while not guard.check().stop:
                agent.use(search, query="refunds")
        provider.force_flush()
        until(lambda: "The guard stopped this run" in served.page(f"/runs/{guard.handoff.trace_id}"))


@pytest.mark.parametrize("place", [here, at_a_receiver])
def test_a_stop_ends_that_run_at_its_next_check_with_a_handoff_and_the_page_follows_it(place, tmp_path):
    with place(tmp_path) as (served, provider):
        tracer = provider.get_tracer("app")

        def another_run():
            with run(tracer, "support", "Help") as agent, patient(provider) as guard:
                go_round(agent, guard, times=2)

        with run(tracer, "support", "Help") as agent, patient(provider) as guard:
            go_round(agent, guard)
            (listed,) = until(lambda: served.json("/api/runs")["looping"])
            path = f"/api/runs/{listed['id']}"
            assert served.json(path)["guarded"]
            assert "not picked up yet" in served.act(listed["id"], "stop", note="Too dear")[1]["stopping"]
            Context().run(another_run)
            assert served.json(path)["status"] == "stop requested"
            ruling = guard.check()
            assert guard.check() == ruling
            for words in (guard.check_call("search", {}).refusal, last_words(ruling.handoff)):
                assert "a person asked for a stop" in words
                assert "Ana" not in words
                assert "Too dear" not in words
        assert (ruling.reason, ruling.explanation) == ("requested", "Ana asked for a stop (Too dear)")
        assert len(ruling.handoff.attempts) == 8
        assert ruling.handoff.cost["usd"] > 0
        assert "tokens ($0.0" in ruling.handoff.to_markdown()
        assert [action["action"] for action in served.json(path)["actions"]] == ["stop", "picked_up"]
        assert "picked up the stop" in served.page(f"/runs/{listed['id']}")
        assert until(lambda: served.events("stop.requested"))[0]["guarded"]


def test_a_stop_of_one_job_leaves_the_rest_of_its_trace(tmp_path):
    with here(tmp_path) as (served, provider):
        tracer = provider.get_tracer("app")
        reasons = []
        with tracer.start_as_current_span("nightly batch"):
            for number in range(2):
                with patient(provider, task_type="job") as guard:
                    go_round(Agent(tracer, "Help"), guard)
                    if number == 0:
                        (listed,) = served.json("/api/runs")["looping"]
                        assert listed["id"] != listed["trace_id"]
                        served.act(listed["id"], "stop")
                    reasons.append(guard.check().reason)
    assert reasons == ["requested", None]


def test_a_guard_that_was_left_no_longer_counts(tmp_path):
    with here(tmp_path) as (served, provider), run(provider.get_tracer("app"), "support", "Help") as agent:
        with patient(provider) as guard:
            go_round(agent, guard)
        served.play()
        (listed,) = served.json("/api/runs")["looping"]
        assert not served.json(f"/api/runs/{listed['id']}")["guarded"]


def test_the_page_does_not_promise_a_stop_by_a_guard_that_has_long_stopped_checking(tmp_path, monkeypatch):
    with (
        here(tmp_path) as (served, provider),
        run(provider.get_tracer("app"), "support", "Help") as agent,
        patient(provider) as guard,
    ):
        go_round(agent, guard)
        (listed,) = served.json("/api/runs")["looping"]
        later = time.time() + 630
        monkeypatch.setattr(time, "time", lambda: later)
        assert "so a stop may never be picked up" in served.page(f"/runs/{listed['id']}")
        assert "is not picked up, and may never be" in served.act(listed["id"], "stop")[1]["stopping"]
        assert guard.check().reason == "requested"


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (None, "Connection refused"),
        ((401, b""), "token is missing or wrong"),
        ((302, b""), "HTTP 302"),
        ((200, b"<html>"), "not Spinwatch's"),
        ((200, json.dumps({"stop": 1}).encode()), "Expected"),
    ],
)
def test_a_receiver_that_fails_is_logged_once_and_the_guards_own_limits_hold(answer, cause, caplog):
    with Endpoint(lambda *_: answer) as endpoint:
        url = endpoint.url if answer else f"http://{free_address()}"
        with Host(guard={"receivers": [url], "timeout_seconds": 60}) as host:
            with patient(host.provider, max_tokens=5_000) as guard:
                agent = Agent(host.provider.get_tracer("app"), "Help")
                while not (ruling := guard.check()).stop:
                    agent.use(search, query="refunds")
            assert host.snapshot.faults["guard"] >= 1
    assert ruling.reason == "budget"
    assert caplog.text.count(cause) == 1


def test_guards_that_never_said_goodbye_make_room_for_those_that_still_ask():
    def check_in(trace_id):
        guards.add(GuardSeen(trace_id=trace_id, span_id=1, enclosing=(), time=0, remote=True))

    guards = GuardsSeen()
    for trace_id in (*range(10_000), 0, 10_000):
        check_in(trace_id)
    assert [len(guards.in_trace(trace_id)) for trace_id in (0, 1, 2, 10_000)] == [1, 0, 1, 1]


def answer_with(signal, until, median=None, severity="critical"):
    evidence = Evidence("above_median", "search", "the receiver says so", severity == "critical", 1, 0)
    finding = Finding(signal, severity, 1, 1, 1, until, 0, 0, "", evidence)
    return 200, msgspec.json.encode(GuardAnswer(run=RunState((finding,) if signal else (), median, until)))


@pytest.mark.parametrize(
    ("signal", "lag", "reason"),
    [("cost", 60, "no_progress"), ("repetition", 0, "no_progress"), ("repetition", 60, None)],
)
def test_a_receivers_finding_counts_unless_there_is_news_that_it_has_not_seen(signal, lag, reason):
    with (
        Endpoint(lambda *_: answer_with(signal, time.time() - lag)) as endpoint,
        Host(guard={"receivers": [endpoint.url], "timeout_seconds": 60}) as host,
        Guard(tracer_provider=host.provider) as guard,
    ):
        Agent(host.provider.get_tracer("app"), "Help").use(search, query="refunds")
        assert guard.check().reason == reason


@pytest.mark.parametrize(("median", "reason"), [(None, "no_progress"), (1e6, None)])
def test_the_cap_does_not_hold_where_the_receiver_knows_a_median(median, reason):
    with (
        Endpoint(lambda *_: answer_with(None, time.time(), median)) as endpoint,
        Host(guard={"receivers": [endpoint.url], "timeout_seconds": 60}, cost={"cap": 10}) as host,
        Guard(tracer_provider=host.provider) as guard,
    ):
        Agent(host.provider.get_tracer("app"), "Help").use(search, query="refunds")
        assert guard.check().reason == reason


def test_a_guard_stops_at_the_cost_that_only_its_receiver_knows_to_be_critical_and_hands_off_there(tmp_path):
    with behind_otlp(tmp_path, cost={"median": 10, "cap": 10**6}, content={"capture": True}) as served:
        url = f"http://{served.receiver.http}"
        with Host(guard={"receivers": [url], "timeout_seconds": 60}) as host:
            host.provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")))
            tracer = host.provider.get_tracer("app")
            with (
                run(tracer, "support", "Help") as agent,
                Guard(task_type="help", tracer_provider=host.provider) as guard,
            ):
                model_call = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 900}
                tracer.start_span("chat", attributes=model_call | {"spinwatch.task.type": "help"}).end()
                agent.use(search, query="refunds")
                ruling = until(lambda: guard.check().stop and guard.check())
        assert (ruling.signal, ruling.handoff.findings[0]["evidence"]["median"]) == ("cost", 10)
        assert until(lambda: served.events("handoff"))[0]["explanation"] == ruling.explanation
