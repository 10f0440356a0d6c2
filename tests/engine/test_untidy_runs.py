"""Conversations over several traces, and plain client loops."""

import json

from msgspec.structs import replace

from spinwatch.formats.batch import Batch
from tests.support.judging import judge, judge_batch
from tests.support.traces import START, Trace, loop, message


def turns(conversation, user=lambda _: None, seconds=10):
    traces = []
    for number in range(8):
        traces.append(
            Trace(start=START + seconds * number, attributes={"gen_ai.conversation.id": conversation(number)})
        )
        traces[-1].call("search", {"query": "refunds"}, "No article matches.", user=user(number))
    return judge(*traces)


def client_loop(user, result, calls=8, offset=0.0):
    """Each call is a trace, and a result shows only in the next call's input."""
    history, spans = [message("user", "Find the refund policy.")], []
    for number in range(calls):
        call_id = f"call_{user}_{number}"
        part = {"type": "tool_call", "id": call_id, "name": "search", "arguments": {"query": "refunds"}}
        reply = {"role": "assistant", "parts": [part]}
        content = {"gen_ai.input.messages": json.dumps(history), "gen_ai.output.messages": json.dumps([reply])}
        spans.append(replace(Trace(start=START + 2 * number + offset).model(**content), parent_id=0, root=True))
        history += [
            reply,
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": result(number)}]},
        ]
    return spans


def test_repeats_are_remembered_across_a_conversation():
    scan = turns(lambda _: "chat-1")
    assert scan.findings
    assert [run["input_tokens"] for run in scan.runs] == [100] * 8


def test_other_conversations_share_nothing():
    assert not turns("chat-{}".format).findings


def test_a_new_question_in_the_conversation_is_new_information():
    assert not turns(lambda _: "chat-1", "Question {}".format).findings


def test_a_scheduled_job_on_one_thread_is_no_loop():
    assert not turns(lambda _: "chat-1", seconds=3_600).findings


def test_productive_work_that_is_asked_for_again_is_no_loop():
    runs = [Trace(start=START + 60 * number, attributes={"gen_ai.conversation.id": "default"}) for number in range(4)]
    for trace in runs:
        for page in range(8):
            trace.call("read", {"page": page}, f"section {page + 10}", user="Summarise the report.")
    assert not judge(*runs).findings


def test_a_plain_client_loop_is_one_run_under_its_first_trace_id():
    spans = client_loop("ann", lambda _: "No article matches.")
    (run,) = judge_batch(Batch(spans)).runs
    assert int(run["trace_id"], 16) == spans[0].trace_id
    assert (run["model_calls"], run["tool_calls"], run["findings"][0]["signal"]) == (8, 7, "repetition")


def test_two_users_with_the_same_prompt_stay_two_runs():
    stuck, fine = (
        client_loop("ann", lambda _: "No article matches."),
        client_loop("bob", "Article {}".format, offset=0.3),
    )
    runs = judge_batch(Batch([*stuck, *fine])).runs
    found = {int(run["trace_id"], 16): (run["model_calls"], bool(run["findings"])) for run in runs}
    assert found == {stuck[0].trace_id: (8, True), fine[0].trace_id: (8, False)}


def test_a_run_without_its_root_is_still_judged():
    assert judge_batch(Batch(loop().steps)).findings
