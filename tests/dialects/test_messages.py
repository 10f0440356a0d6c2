"""The providers' forms mean the same wherever they turn up."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spinwatch import Settings
from spinwatch.dialects.content import result_text
from spinwatch.dialects.messages.history import read_request
from spinwatch.dialects.messages.tokens import read_usage
from spinwatch.dialects.reader import Reader
from spinwatch.model.steps import Usage
from tests.support.traces import Trace, message

ARGUMENTS = {"query": "refunds"}
TEXT = json.dumps(ARGUMENTS)
ASK = {"role": "user", "content": "Help me."}


def langchain(kind, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", kind], "kwargs": fields}


# Each form: the model's reply, which also reasons; the tool's answer; and the response body around the reply.
FORMS = {
    "GenAI": (
        [
            {
                "role": "assistant",
                "parts": [
                    {"type": "reasoning", "content": "Hmm."},
                    {"type": "text", "content": "Looking."},
                    {"type": "tool_call", "id": "c1", "name": "search", "arguments": ARGUMENTS},
                ],
            }
        ],
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "Nothing."}]},
        lambda reply: reply,
    ),
    "OpenAI chat": (
        [
            {
                "role": "assistant",
                "content": "<think>Hmm.</think>Looking.",
                "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "search", "arguments": TEXT}}],
            }
        ],
        {"role": "tool", "tool_call_id": "c1", "content": "Nothing."},
        lambda reply: {"choices": [{"message": reply[0]}]},
    ),
    "OpenAI Responses": (
        [
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm."}]},
            {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Looking."}]},
            {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "search", "arguments": TEXT},
        ],
        {"type": "function_call_output", "call_id": "c1", "output": "Nothing."},
        lambda reply: {"object": "response", "output": reply},
    ),
    "Anthropic": (
        [
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Hmm."},
                    {"type": "text", "text": "Looking."},
                    {"type": "tool_use", "id": "c1", "name": "search", "input": ARGUMENTS},
                ],
            }
        ],
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Nothing."}]},
        lambda reply: reply[0],
    ),
    "Bedrock": (
        [
            {
                "role": "assistant",
                "content": [
                    {"reasoningContent": {"reasoningText": {"text": "Hmm."}}},
                    {"text": "Looking."},
                    {"toolUse": {"toolUseId": "c1", "name": "search", "input": ARGUMENTS}},
                ],
            }
        ],
        {"role": "user", "content": [{"toolResult": {"toolUseId": "c1", "content": [{"text": "Nothing."}]}}]},
        lambda reply: {"output": {"message": reply[0]}},
    ),
    "Gemini": (
        [
            {
                "role": "model",
                "parts": [
                    {"text": "Hmm.", "thought": True},
                    {"text": "Looking."},
                    {"functionCall": {"name": "search", "args": ARGUMENTS}},
                ],
            }
        ],
        {"role": "user", "parts": [{"functionResponse": {"name": "search", "response": {"result": "Nothing."}}}]},
        lambda reply: {"candidates": [{"content": reply[0], "finishReason": "STOP"}]},
    ),
    "LangChain": (
        [langchain("AIMessage", content="Looking.", tool_calls=[{"id": "c1", "name": "search", "args": ARGUMENTS}])],
        langchain("ToolMessage", content="Nothing.", tool_call_id="c1"),
        lambda reply: {"generations": [[{"text": "Looking.", "message": reply[0]}]]},
    ),
}
PLACES = {
    "GenAI": ({"gen_ai.operation.name": "chat"}, "gen_ai.input.messages", "gen_ai.output.messages"),
    "OpenInference": ({"openinference.span.kind": "LLM"}, "input.value", "output.value"),
    "LangSmith": ({"langsmith.span.kind": "llm"}, "gen_ai.prompt", "gen_ai.completion"),
    "MLflow": ({"mlflow.spanType": '"CHAT_MODEL"'}, "mlflow.spanInputs", "mlflow.spanOutputs"),
    "Langfuse": (
        {"langfuse.observation.type": "generation"},
        "langfuse.observation.input",
        "langfuse.observation.output",
    ),
}


def read_call(request=None, response=None, place="GenAI", **more):
    marker, input_key, output_key = PLACES[place]
    content = {input_key: request and json.dumps(request), output_key: response and json.dumps(response)}
    return Reader(Settings()).step(Trace().add("call", marker | content | more)).model


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("form", FORMS)
def test_each_form_is_read_in_each_place(form, place):
    reply, answer, body = FORMS[form]
    first = read_call({"messages": [ASK]}, body(reply), place)
    second = read_call([ASK, *reply, answer], body(reply), place)
    assert (first.text, first.finish_reason, first.prompt.user_text) == ("Looking.", "tool_calls", "Help me.")
    assert [(call.name, call.arguments) for call in first.requested] == [("search", TEXT)]
    (answered,) = second.prompt.results
    assert (answered.name, answered.arguments, answered.result) == ("search", TEXT, "Nothing.")
    assert (second.prompt.user_text, second.prompt.has_history) == (None, True)
    assert second.prompt.continues == first.continuation


@pytest.mark.parametrize(
    ("reply", "text"),
    [({"content": ""}, ""), ({"parts": []}, ""), ({}, None), ({"content": "__REDACTED__"}, None)],
)
def test_an_empty_reply_is_not_an_unknown_one(reply, text):
    assert read_call(response=[{"role": "assistant", **reply}]).text == text


@pytest.mark.parametrize(
    ("given", "reason"),
    [(["end_turn"], "stop"), ('["tool-calls"]', "tool_calls"), ("MAX_TOKENS", "length"), ("odd", None)],
)
def test_finish_reasons_have_one_spelling(given, reason):
    assert read_call(**{"gen_ai.response.finish_reasons": given}).finish_reason == reason


def test_instructions_are_part_of_a_request():
    turns = {read_call([ASK], **{"gen_ai.system_instructions": rule}).prompt.turn for rule in ("a", "b", "a")}
    assert len(turns) == 2


def test_every_new_user_message_is_incoming():
    history = [ASK, message("assistant", "Yes?"), message("user", "One."), message("user", "Two.")]
    assert read_call(history).prompt.user_text == "One.\nTwo."


def test_tool_definitions_at_the_end_of_a_history_are_no_results():
    definition = {"role": "tool", "content": {"type": "function", "function": {"name": "search"}}}
    assert read_call([ASK, definition], place="Langfuse").prompt.results == ()


words = st.sampled_from(["x" * 900, '{"role":', "]", '", {"role": "user"}'])
nested = st.recursive(words, lambda inner: st.lists(st.fixed_dictionaries({"role": inner}), max_size=2), max_leaves=3)
messages = st.dictionaries(st.sampled_from(["role", "content"]), nested, min_size=1)


@given(st.lists(messages, max_size=8), st.sampled_from([{}, {"separators": (",", ":")}, {"indent": 2}]))
def test_a_history_read_from_its_end_is_the_whole_history(history, layout):
    assert list(read_request(json.dumps(history, **layout)).from_end) == history[::-1]


def test_the_start_of_a_long_history_is_never_parsed():
    history = json.dumps([message("user", "START" * 1_000), message("assistant", "Yes?"), message("user", "Now.")])
    broken = history.replace("START", '"', 1)
    assert next(iter(read_request(broken).from_end)) == message("user", "Now.")


def test_the_inside_of_an_envelope_is_cut_out_as_it_was_written():
    assert result_text('{"result": [{"price":1.50}]}') == '[{"price":1.50}]'


@pytest.mark.parametrize(
    "counts",
    [
        {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 30}},
        {"input_tokens": 70, "output_tokens": 10, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 0},
        {"input_tokens": 100, "output_tokens": 10, "cache_read_input_tokens": 30, "total_tokens": 110},
        {"inputTokens": 70, "outputTokens": 10, "cacheReadInputTokens": 30, "totalTokens": 110},
        {"promptTokenCount": 100, "candidatesTokenCount": 6, "thoughtsTokenCount": 4, "cachedContentTokenCount": 30},
        {"input": 70, "input_cache_read": 30, "output": 6, "output_reasoning": 4, "total": 110},
    ],
    ids=["OpenAI", "Anthropic", "MLflow", "Bedrock", "Gemini", "Langfuse"],
)
def test_input_tokens_include_the_cache(counts):
    assert read_usage(counts) == Usage(input=100, output=10, cached=30)


@pytest.mark.parametrize(
    "counts",
    [
        {"input_tokens": 60, "output_tokens": 10, "cache_read_input_tokens": 30, "cache_creation_input_tokens": 10},
        {"input_tokens": 100, "output_tokens": 10, "input_token_details": {"cache_read": 30, "cache_creation": 10}},
        {
            "inputTokens": 60,
            "outputTokens": 10,
            "cacheReadInputTokens": 30,
            "cacheWriteInputTokens": 10,
            "totalTokens": 110,
        },
        {"input": 60, "input_cache_read": 30, "input_cache_creation": 10, "output": 10},
    ],
    ids=["Anthropic", "LangChain", "Bedrock", "Langfuse"],
)
def test_cache_writes_are_part_of_the_input_and_also_counted_apart(counts):
    assert read_usage(counts) == Usage(input=100, output=10, cached=30, cache_writes=10)


def test_an_input_count_below_its_cached_part_left_the_cache_out():
    counts = {"input_tokens": 4, "cache_read.input_tokens": 900, "cache_creation.input_tokens": 96}
    assert read_call(**{f"gen_ai.usage.{name}": count for name, count in counts.items()}).usage.input == 1_000


@pytest.mark.parametrize(
    ("output", "total", "counted"),
    [(50, 180, 80), (10, None, 40), (80, 180, 80), (80, None, 80)],
    ids=["the total shows it", "less than its part", "included", "no sign"],
)
def test_reasoning_is_added_to_an_output_count_that_left_it_out(output, total, counted):
    counts = {"input_tokens": 100, "output_tokens": output, "reasoning.output_tokens": 30, "total_tokens": total}
    assert read_call(**{f"gen_ai.usage.{name}": count for name, count in counts.items()}).usage == Usage(100, counted)


def test_an_empty_attribute_does_not_hide_another_name_for_its_field():
    span = Trace().model()
    span.attributes["gen_ai.response.model"] = None
    assert Reader(Settings()).step(span).model.model == "gpt-4o"
