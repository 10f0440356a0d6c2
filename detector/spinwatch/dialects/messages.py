"""Read chat messages in the shapes that providers and instrumentations use."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Raw, Struct

from spinwatch.dialects.content import arguments_text, known, result_text
from spinwatch.dialects.values import as_items, as_structure, as_text, dig, first
from spinwatch.model.steps import ModelCall, Prompt, ToolCall, Usage
from spinwatch.text.basics import digest, label, parse_json

# Only the end of a history is new. A longer one is split without being parsed.
_PARSED_WHOLE_CHARS = 4_000
_MAX_TAIL_MESSAGES = 256
_split = msgspec.json.Decoder(list[Raw]).decode

_ASSISTANT = ("assistant", "model", "ai")
_USER = ("user", "human")
_SYSTEM = ("system", "developer")
_CALL_TYPES = ("tool_call", "tool-call", "tool_use", "function_call", "function")
_RESULT_TYPES = ("tool_call_response", "tool-result", "tool_result", "function_call_output")
_CALL_KEYS = ("toolUse", "function_call", "functionCall", "tool_call")
_RESULT_KEYS = ("toolResult", "function_response", "functionResponse")
_ID_KEYS = ("tool_call_id", "call_id", "toolCallId", "toolUseId", "tool_use_id", "id")


class Message(Struct):
    role: object
    texts: list[str]
    # The parts as they came: few are ever looked into.
    calls: list[Any]
    results: list[Any]
    attachments: list[Any] = []

    @property
    def text(self) -> str | None:
        return known("\n".join(self.texts), None) if self.texts else None


def message_list(value: object) -> Sequence[Any]:
    """Messages from JSON text or a structured value."""
    if isinstance(value, str) and len(value) > _PARSED_WHOLE_CHARS:
        try:
            return _split(value)
        except (ValueError, RecursionError):
            return ()
    return () if value is None else as_items(as_structure(value))


def read_message(raw: Any) -> Message:
    if type(raw) is Raw:
        raw = parse_json(raw)
    if type(raw) is not dict and not isinstance(raw, Mapping):
        return Message(None, [], [], [])
    message = Message(raw.get("role"), [], [], [])
    body = raw.get("parts") or raw.get("content") or raw.get("contents")
    if type(body) is str:
        if message.role == "tool":
            message.results.append(raw)
        else:
            message.texts.append(body)
    else:
        for part in body if type(body) is list else as_items(body):
            _read_part(part, message)
    if "tool_calls" in raw:
        message.calls += (dig(call, "tool_call") or call for call in as_items(raw["tool_calls"]))
    if message.role == "tool" and not message.results:
        message.results.append(raw)
    return message


def model_call(
    model: object,
    usage: Usage | None,
    response_id: object,
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    *,
    failed: bool,
    standalone: bool,
    input_chars: int = 0,
) -> ModelCall:
    """Build a model call. Only a `standalone` one, which is a trace by itself, needs keys to be stitched by."""
    reply = _joined([read_message(raw) for raw in outputs[:_MAX_TAIL_MESSAGES]])
    prompt, continuation = Prompt(), None
    if inputs:
        prompt = _prompt(inputs, input_chars, standalone=standalone)
        continuation = _link(read_message(inputs[-1]), reply) if standalone and outputs else None
    return ModelCall(
        label(model), usage, label(response_id), reply.text, bool(reply.calls), prompt, continuation, failed
    )


def last_text(messages: Sequence[Any]) -> str | None:
    return read_message(messages[-1]).text if messages else None


def _read_part(part: Any, message: Message) -> None:
    if type(part) is not dict and not isinstance(part, Mapping):
        if isinstance(part, str):
            message.texts.append(part)
        return
    kind = part.get("type")
    if kind in _CALL_TYPES:
        message.calls.append(part)
    elif kind in _RESULT_TYPES:
        message.results.append(part)
    elif isinstance(text := part.get("content") or part.get("text") or dig(part, "message_content", "text"), str):
        if kind not in ("reasoning", "thinking") and not part.get("thought"):
            message.texts.append(text)
    elif (call := first(part, *_CALL_KEYS)) is not None:
        message.calls.append(call)
    elif (result := first(part, *_RESULT_KEYS)) is not None:
        message.results.append(result)
    elif message.role in _USER:
        message.attachments.append(part)


def _joined(messages: list[Message]) -> Message:
    """Some SDKs put one reply's text and each of its calls in a message of their own."""
    if len(messages) == 1:
        return messages[0]
    texts = [text for message in messages for text in message.texts]
    return Message("assistant", texts, [call for message in messages for call in message.calls], [])


def _prompt(inputs: Sequence[Any], characters: int, *, standalone: bool) -> Prompt:
    news: list[Message] = []
    replies: list[Message] = []
    before = None
    for raw in reversed(inputs[-_MAX_TAIL_MESSAGES:]):
        message = read_message(raw)
        if message.role in _ASSISTANT:
            replies.insert(0, message)
        elif replies:
            before = message
            break
        else:
            news.insert(0, message)
    asked = next((each for each in reversed(news) if each.role in _USER and not each.results), None)
    user_text, turn = asked.text if asked else None, None
    if asked and (user_text is not None or asked.attachments):
        instructions = () if replies else [each.text for each in news if each.role in _SYSTEM]
        turn = hash((user_text, as_text(asked.attachments) if asked.attachments else None, *instructions))
    if not replies:
        return Prompt(user_text, characters=characters, turn=turn)
    reply = _joined(replies)
    continues = _link(before, reply) if standalone and before is not None else None
    return Prompt(user_text, tuple(_answered(reply, news)), continues, characters, turn)


def _answered(reply: Message, news: list[Message]) -> Iterator[ToolCall]:
    calls = [call for call in reply.calls if isinstance(call, Mapping)]
    by_id = {_call_id(call): call for call in calls}
    results = (result for message in news for result in message.results if isinstance(result, Mapping))
    for position, result in enumerate(results):
        call_id = _call_id(result)
        call = (by_id.get(call_id) if call_id else None) or (calls[position] if position < len(calls) else {})
        function = call["function"] if isinstance(call.get("function"), Mapping) else call
        yield ToolCall(
            name=label(first(function, "name", "toolName")) or "tool",
            call_id=call_id,
            arguments=arguments_text(first(function, "arguments", "input", "args")),
            result=result_text(first(result, "response", "result", "output", "content")),
            failed=result.get("is_error") is True or result.get("status") == "error",
        )


def _call_id(part: Any) -> str | None:
    return label(first(part, *_ID_KEYS)) if isinstance(part, Mapping) else None


def _link(last_input: Message, reply: Message) -> int:
    """A digest of the place where one call's history ends and its reply begins."""
    ids = [call_id for call in reply.calls if (call_id := _call_id(call))]
    given = [as_text(_call_id(result)) for result in last_input.results] or last_input.texts
    return digest(repr((given, ids or reply.texts)))
