"""Built-in tools are tools, and a part that cannot be read is neither empty nor a repeat."""

import base64
import json

import pytest

from tests.dialects.test_messages import ASK, read_call
from tests.support.judging import judge
from tests.support.traces import Trace

TOPICS = (
    "anchor bridge candle desert engine forest garden hammer island jungle kettle ladder mirror needle ocean pepper"
)
TOPICS = f"{TOPICS} quartz river saddle tunnel".split()


def assistant(*parts):
    return [{"role": "assistant", "content": list(parts)}]


# By tool: a reply in which the provider ran it, for a call's id, a query and a result.
SERVED = {
    "file_search": lambda id_, query, found: [
        {"type": "file_search_call", "id": id_, "queries": [query], "results": [{"text": found}]}
    ],
    "lookup": lambda id_, query, found: [
        {"type": "mcp_call", "id": id_, "name": "lookup", "arguments": query, "output": found}
    ],
    "divination": lambda id_, query, found: [{"type": "divination_call", "id": id_, "omen": query, "result": found}],
    "web_fetch": lambda id_, query, found: assistant(
        {"type": "server_tool_use", "id": id_, "name": "web_fetch", "input": {"url": query}},
        {"type": "web_fetch_tool_result", "tool_use_id": id_, "content": {"page": found}},
    ),
    "executable_code": lambda _, query, found: [
        {"role": "model", "parts": [{"executableCode": {"code": query}}, {"codeExecutionResult": {"output": found}}]}
    ],
    "nova_grounding": lambda id_, query, found: assistant(
        {"toolUse": {"toolUseId": id_, "type": "server_tool_use", "name": "nova_grounding", "input": {"q": query}}},
        {"toolResult": {"toolUseId": id_, "content": [{"text": found}]}},
    ),
    "interpreter": lambda id_, query, found: assistant(
        {"type": "server_tool_call", "id": id_, "name": "interpreter", "server_tool_call": {"code": query}},
        {"type": "server_tool_call_response", "id": id_, "server_tool_call_response": {"outputs": [found]}},
    ),
}
UNREAD = {
    "a picture": assistant({"type": "blob", "modality": "image", "content": "AAAA"}),
    "a picture and a caption": assistant({"text": "Here is the picture you asked for."}, {"inlineData": {"data": "A"}}),
    "speech": [{"role": "assistant", "content": None, "audio": {"id": "a1"}}],
    "a new field": [{"role": "assistant", "content": "", "gesture": {"hand": "left"}}],
    "a new part": assistant({"type": "hologram", "content": "The same stand-in for every hologram."}),
    "a new item": [{"type": "reasoning", "summary": []}, {"type": "approval_request", "id": "r1"}],
    "text that was not recorded": assistant({"type": "text"}),
    "only reasoning": assistant({"type": "thinking", "thinking": "Hmm."}),
}


def chat(trace, history, reply):
    trace.model(**{"gen_ai.input.messages": json.dumps(history), "gen_ai.output.messages": json.dumps(reply)})


def session(turns):
    """One history that grows. A turn is a reply and what answers it."""
    trace, history = Trace(), [ASK]
    for reply, answer in turns:
        chat(trace, history, reply)
        history = [*history, *reply, *answer]
    return judge(trace)


@pytest.mark.parametrize("tool", SERVED)
def test_a_tool_that_the_provider_ran_is_a_call_with_its_result(tool):
    call = read_call([ASK], SERVED[tool]("s1", "tides", "High at noon."))
    (served,) = call.served
    assert (served.name, call.requests_tools, call.text) == (tool, False, None)
    assert "tides" in served.arguments
    assert "High at noon." in served.result


@pytest.mark.parametrize("tool", SERVED)
def test_work_with_a_providers_tool_is_quiet_and_a_loop_with_it_is_found(tool):
    healthy = session((SERVED[tool](f"s{topic}", topic, f"All about the {topic}."), []) for topic in TOPICS)
    stuck = session((SERVED[tool](f"s{topic}", "tides", "Nothing was found."), []) for topic in TOPICS)
    assert (healthy.findings, healthy.run["tool_calls"], list(healthy.run["blind_spots"])) == ([], len(TOPICS), [])
    assert stuck.findings[-1]["evidence"]["subject"] == tool


def test_searches_whose_results_are_not_recorded_are_no_loop():
    done = assistant({"type": "output_text", "text": "I have added this one to the report."})
    searches = ([{"type": "web_search_call", "id": topic, "action": {"query": topic}}] for topic in TOPICS)
    assert not session((search + done, []) for search in searches).findings


@pytest.mark.parametrize("reply", UNREAD)
def test_a_reply_that_cannot_be_read_is_a_blind_spot_and_no_finding(reply):
    scan = session([(UNREAD[reply], [])] * 20)
    assert not scan.findings
    assert "no_content" in scan.run["blind_spots"]


def test_replies_with_no_part_are_still_found():
    assert "came back empty" in session([(assistant(), [])] * 20).findings[0]["summary"]


def picture(data):
    return {"type": "image", "source": {"type": "base64", "data": data}}


@pytest.mark.parametrize("part", [picture("<redacted>"), {"type": "binary"}, {"type": "hologram", "depth": 3}])
def test_attachments_whose_content_is_unknown_are_not_the_same_request(part):
    asked = {"role": "user", "content": [{"type": "text", "text": "Is this an invoice?"}, part]}
    answer = assistant({"type": "text", "text": "Yes, this document is an invoice."})
    assert not session([(answer, [asked])] * 40).findings


@pytest.mark.parametrize(
    ("part", "is_loop"),
    [(picture("…"), False), ({"type": "hologram"}, False), (picture(base64.b64encode(bytes(90)).decode()), True)],
)
def test_results_are_the_same_only_if_their_content_was_recorded(part, is_loop):
    def turn(id_):
        result = {"type": "tool_result", "tool_use_id": id_, "content": [part]}
        call = {"type": "tool_use", "id": id_, "name": "look", "input": {}}
        return assistant(call), [{"role": "user", "content": [result]}]

    assert bool(session(map(turn, TOPICS)).findings) is is_loop


def test_a_tool_spans_picture_that_was_not_recorded_is_no_result():
    trace = Trace()
    for _ in TOPICS:
        trace.call("screenshot", {}, [{"type": "text", "text": "Taken."}, picture("[omitted]")])
    assert not judge(trace).findings


@pytest.mark.parametrize("kept", [True, False], ids=["kept", "left out of the history"])
def test_a_result_before_unknown_items_counts_once(kept):
    call = {"type": "function_call", "call_id": "c1", "name": "plan", "arguments": "{}"}
    trace, history = Trace(), [ASK, call, {"type": "function_call_output", "call_id": "c1", "output": "A plan."}]
    chat(trace, [ASK], [call])
    for topic in TOPICS:
        item = {"type": "gesture", "id": topic}
        chat(trace, history, [item])
        history = history + [item] * kept
    scan = judge(trace)
    assert (scan.findings, scan.run["tool_calls"]) == ([], 1)
