"""any-agent saves a trace as one JSON object, with integers for ids and its own names for content."""

import json

import pytest

from tests.support.judging import judge_batch, read
from tests.support.traces import START

TRACE = 2**127 + 5
ROOT = 2**63 + 1


def saved_span(number, start, end, attributes):
    return {
        "name": attributes["gen_ai.operation.name"],
        "start_time": int(START + start) * 10**9,
        "end_time": int(START + end) * 10**9,
        "context": {"trace_id": TRACE, "span_id": ROOT + number},
        "parent": {"trace_id": TRACE, "span_id": ROOT} if number else {"trace_id": None, "span_id": None},
        "attributes": attributes,
    }


def saved_trace(results):
    steps = []
    for page, result in enumerate(results):
        arguments = json.dumps({"page": page})
        asked = json.dumps([{"tool.name": "list_orders", "tool.args": arguments}])
        steps.append({"gen_ai.operation.name": "call_llm", "gen_ai.output": asked, "gen_ai.usage.input_tokens": 50})
        tool = {"gen_ai.tool.name": "list_orders", "gen_ai.tool.args": arguments, "gen_ai.output": result}
        steps.append({"gen_ai.operation.name": "execute_tool", **tool})
    steps.append(
        {"gen_ai.operation.name": "call_llm", "gen_ai.output": '{"orders": 3}', "gen_ai.usage.input_tokens": 50}
    )
    spans = [saved_span(number, 2 * number, 2 * number + 1, each) for number, each in enumerate(steps, 1)]
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "orders"}
    return {"spans": [*spans, saved_span(0, 0, 2 * len(steps) + 2, agent)]}


@pytest.mark.parametrize(
    ("results", "is_loop"),
    [(["Error: the session has expired."] * 12, True), ([f"orders {n}0 to {n}9" for n in range(12)], False)],
)
def test_a_saved_trace_is_one_run_with_its_calls_and_its_loop(tmp_path, results, is_loop):
    path = tmp_path / "trace.json"
    path.write_text(json.dumps(saved_trace(results)))
    (run,) = judge_batch(read(path)).runs
    assert (int(run["trace_id"], 16), int(run["root_span_id"], 16)) == (TRACE, ROOT)
    assert (run["task_type"], run["model_calls"], run["tool_calls"], run["blind_spots"]) == ("orders", 13, 12, [])
    assert bool(run["findings"]) is is_loop
