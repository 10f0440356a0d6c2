"""Read a model call's output: a list of messages, or a provider's whole response body."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any

from msgspec import Struct

from spinwatch.dialects.content import is_repr, known
from spinwatch.dialects.messages.message import Message, joined, read_message
from spinwatch.dialects.messages.parts import answered_call, call_id, is_run_by_provider, requested_call
from spinwatch.dialects.messages.tokens import read_usage
from spinwatch.dialects.values import as_items, as_text, dig, first, is_table
from spinwatch.model.steps import FinishReason, ToolCall, Usage
from spinwatch.text.basics import parse_json

_MAX_MESSAGES = 256
_MAX_CALLS = 256
_MAX_WRAPPINGS = 4
_JSON_STARTS = ("[", "{", '"')
_SEQUENCES = (list, tuple)
_SPELLINGS: dict[FinishReason, str] = {
    "stop": "stop endturn stopsequence complete eos",
    "tool_calls": "toolcalls toolcall tooluse functioncall functioncalls",
    "length": "length maxtokens maxoutputtokens modelcontextwindowexceeded modellength",
    "content_filter": "contentfilter contentfiltered refusal safety recitation blocklist prohibitedcontent spii "
    "guardrailintervened",
    "error": "error malformedfunctioncall",
}
_FINISH_REASONS = {spelling: reason for reason, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_NOT_LETTERS = re.compile("[^a-z]")
_MAX_REASON_CHARS = 60
# In a response's repr, the counts and the reason come at the end.
_REPR_TAIL_CHARS = 1_000
_REPR_COUNT = re.compile(r"\b(\w{1,30}_tokens)=(\d{1,12})")
_REPR_REASON = re.compile(r"\b(?:finish|stop)_reason='(\w+)'")
_REPR_TEXT = re.compile(r"""\bTextPart\(text=(?:'((?:[^'\\]++|\\.)*+)'|"((?:[^"\\]++|\\.)*+)")""")


class Response(Struct, gc=False):
    """A model call's output. A whole response body also tells the fields after `reply`."""

    reply: Message | None = None
    response_id: object = None
    model: object = None
    usage: Usage | None = None
    finish_reason: object = None


def read_response(value: Any) -> Response:
    """The output in a list of messages, a provider's response body or bare words, as JSON text or structured."""
    if isinstance(value, bytes):
        value = as_text(value)
    if isinstance(value, str) and value.startswith(_JSON_STARTS):
        value = parse_json(value)
    if isinstance(value, str):
        return _from_text(value)
    response = Response()
    items = value if type(value) is list else _items_in_body(value, response)
    if not items:
        return response
    if is_table(items[0]) and "candidates" in items[0]:  # the chunks of one of Gemini's streams
        _note_fields(items[-1] if is_table(items[-1]) else {}, response)
        items = [dig(chunk, "candidates", 0) for chunk in items]
    response.reply = joined(list(map(read_message, items[:_MAX_MESSAGES])))
    response.finish_reason = response.finish_reason or response.reply.finish_reason
    return response


def tool_calls(reply: Message) -> tuple[tuple[ToolCall, ...], tuple[ToolCall, ...]]:
    """The calls that a reply asks the application for, and those that the provider ran on the way to it."""
    requested = []
    served = []
    results = reply.results[:_MAX_CALLS]
    result_ids = list(map(call_id, results))
    for call in reply.calls[:_MAX_CALLS]:
        if result_ids and call_id(call) in result_ids:
            position = result_ids.index(call_id(call))
            del result_ids[position]
            served.append(answered_call(call, results.pop(position)))
        elif is_run_by_provider(call):
            served.append(answered_call(call, call))
        else:
            requested.append(requested_call(call))
    return tuple(requested), tuple(served)


def finish_reason(*candidates: object) -> FinishReason | None:
    """The first reason that is known, in one spelling. Each may come alone, in a list, or in a list written as text."""
    for value in candidates:
        text = value[0] if isinstance(value, _SEQUENCES) and value else value
        if isinstance(text, str) and (reason := _reason_named(text[:_MAX_REASON_CHARS])):
            return reason
    return None


@lru_cache(maxsize=64)
def _reason_named(text: str) -> FinishReason | None:
    spelling = text.partition(",")[0].rpartition(".")[2].lower()
    return _FINISH_REASONS.get(_NOT_LETTERS.sub("", spelling))


def _items_in_body(value: Any, response: Response) -> list[Any]:
    """The messages inside a response body. What its layers say about the call is noted in `response`."""
    for _ in range(_MAX_WRAPPINGS):
        if not is_table(value):
            break
        _note_fields(value, response)
        inside = _inside(value)
        if inside is None:
            break
        value = inside
    return [value] if isinstance(value, str) else as_items(value)


def _inside(body: Any) -> Any:
    """The next thing inside a response body on the way to its messages. None if `body` is a message."""
    if "role" in body:
        return None
    if "lc" in body:
        return body.get("kwargs")
    if "generations" in body:
        generation = dig(body, "generations", 0)
        return generation if is_table(generation) else dig(generation, 0)
    # Further choices are alternatives, not more of the reply.
    chosen = dig(body, "choices", 0) or dig(body, "candidates", 0)
    return chosen or first(body, ("output", "message"))


def _note_fields(body: Any, response: Response) -> None:
    metadata = body.get("response_metadata") or body.get("llm_output")
    if is_table(metadata):
        _note_fields({**metadata, "response_metadata": None, "llm_output": None}, response)
    own_id = first(body, ("id", "responseId", "response_id"))
    # LangChain gives a message an id of its own, which no other record of the call shares.
    if response.response_id is None and type(own_id) is str and not own_id.startswith(("run-", "lc_")):
        response.response_id = own_id
    response.model = response.model or first(body, ("model", "modelVersion", "model_version", "model_name"))
    counts = first(body, ("usage_metadata", "usageMetadata", "usage", "token_usage"))
    response.usage = response.usage or read_usage(counts)
    reason = first(body, ("finish_reason", "stop_reason", "stopReason", "finishReason"))
    response.finish_reason = response.finish_reason or reason or dig(body.get("incomplete_details"), "reason")


def _from_text(text: str) -> Response:
    if not is_repr(text):
        return Response() if known(text, None) is None else Response(reply=read_message(text))
    tail = text[-_REPR_TAIL_CHARS:]
    words = [single or double for single, double in _REPR_TEXT.findall(text)]
    reason = _REPR_REASON.search(tail)
    return Response(
        reply=Message(texts=[each.replace("\\n", "\n") for each in words]) if words else None,
        usage=read_usage(dict(_REPR_COUNT.findall(tail))),
        finish_reason=reason[1] if reason else None,
    )
