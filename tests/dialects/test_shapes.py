"""Shapes from the specifications that no capture has."""

import pytest
from msgspec.structs import replace

from spinwatch.formats.batch import Batch
from tests.support.judging import judge, judge_batch
from tests.support.traces import START, Trace, healthy


def feedback(prefix="evaluations.0.evaluation", **fields):
    return {f"{prefix}.{key}": value for key, value in {"name": "correctness", "label": "incorrect", **fields}.items()}


def test_old_token_names_are_read():
    trace = Trace()
    trace.add(
        "chat", {"gen_ai.request.model": "m", "gen_ai.usage.prompt_tokens": 7, "gen_ai.usage.completion_tokens": 3}
    )
    assert (judge(trace).run["input_tokens"], judge(trace).run["output_tokens"]) == (7, 3)


def test_a_call_recorded_by_framework_mcp_client_and_mcp_server_is_one_call():
    trace = Trace()
    call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search", "gen_ai.tool.call.result": "Nothing"}
    mcp = {**call, "mcp.method.name": "tools/call"}
    for _ in range(3):
        trace.model(calls="search")
        with trace.inside("execute_tool search", call), trace.inside("tools/call search", mcp):
            trace.add("tools/call search", mcp)
    run = judge(trace).run
    assert (run["tool_calls"], run["findings"]) == (3, [])


def test_many_parallel_calls_that_are_each_recorded_twice_count_once():
    trace, outer = Trace(), []
    for number in range(20):
        trace.now = START + number / 1_000
        with trace.inside("chat", {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100}):
            trace.model(tokens=100)
            trace.wait(1)
        outer.append(trace.steps[-1])
    assert (judge(trace).run["model_calls"], judge(trace).run["input_tokens"]) == (len(outer), 2_000)


def test_a_remote_agents_usage_counts_when_its_own_calls_are_not_seen():
    trace = healthy(1)
    trace.add("invoke_agent", {"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 900}, client=True)
    assert judge(trace).run["input_tokens"] == 1_000


@pytest.mark.parametrize(("kind", "reason"), [("HUMAN", "admitted"), ("CODE", "admitted"), ("LLM", "not_independent")])
@pytest.mark.parametrize("prefix", ["evaluations.0.evaluation", "trace.annotations.0.annotation"])
def test_openinference_feedback_reaches_the_gate(prefix, kind, reason):
    trace = healthy(attributes=feedback(prefix, annotator_kind=kind))
    assert judge(trace).run["reflection"]["reason"] == reason


def test_a_linked_evaluator_span_judges_its_links_target():
    trace, later = healthy(), Trace()
    later.wait(60)
    attributes = {"openinference.span.kind": "EVALUATOR", **feedback(annotator_kind="HUMAN")}
    later.add("evaluate", attributes, links=((trace.trace_id, trace.root_id),))
    for order in ((trace, later), (later, trace)):
        assert [run["reflection"]["reason"] for run in judge(*order).runs] == ["admitted"]


def test_a_setting_maps_the_users_own_attribute_names():
    trace = Trace()
    for _ in range(6):
        trace.add("step", {"app.tool": "search", "app.in": "refunds", "app.out": "No article matches."})
    own = {"app.tool": "gen_ai.tool.name", "app.in": "gen_ai.tool.call.arguments", "app.out": "gen_ai.tool.call.result"}
    assert not judge(trace).runs
    assert judge(trace, attributes=own).findings


@pytest.mark.parametrize(
    ("instance_id", "shown"), [("worker-3", "worker-3"), ("0b9c2f0e-5d0a-4c53-9a57-1f6f3c1d2e4b", "host-a")]
)
def test_an_instance_is_named_by_its_host_if_its_id_is_random(instance_id, shown):
    resource = {"service.name": "shop", "service.instance.id": instance_id, "host.name": "host-a"}
    spans = [replace(span, resource=resource) for span in healthy().spans]
    assert judge_batch(Batch(spans)).run["instance"] == shown
