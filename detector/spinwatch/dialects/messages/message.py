"""Read one message, whichever provider's form it is in."""

from __future__ import annotations

import re
from typing import Any

from msgspec import Struct

from spinwatch.dialects.content import known
from spinwatch.dialects.messages.parts import Kind, call_arguments, call_id, classify
from spinwatch.dialects.values import as_items, as_structure, as_text, first, is_table

ASSISTANT = "assistant"
USER = "user"
SYSTEM = "system"
TOOL = "tool"
_ROLES = {
    **dict.fromkeys(("assistant", "model", "ai", "aimessagechunk", "chatbot"), ASSISTANT),
    **dict.fromkeys(("user", "human"), USER),
    **dict.fromkeys(("system", "developer"), SYSTEM),
    **dict.fromkeys(("tool", "function"), TOOL),
}
# Where OpenAI's chat form has media: beside the content, and not in it.
_MEDIA_KEYS = ("audio", "images")
_BODY_KEYS = frozenset({"parts", "content", "contents", "blocks"})
_USUAL_KEYS = _BODY_KEYS | {"role", "finish_reason"}
# The fields of a message that hold no part of it.
_ABOUT_A_MESSAGE = re.compile(r"(?:role|type|id|name|index|model|status|reason|usage|metadata)\Z")
# Flat attributes cannot nest, so some instrumentations write a message's blocks as JSON text.
_BLOCKS_AS_TEXT = re.compile(r'\[\{"(?:text"|tool[UR]|reasoningContent"|type": ?"(?:text|tool_|thinking|image|input_))')
_REASONING_KEYS = ("content", "text", "thinking", "reasoning", "reasoningText", "summary")
_THINKING_TAG = re.compile(r"\A\s*+<(think|thinking)>")


class Message(Struct, gc=False):
    """One message, sorted into its kinds of part."""

    role: str | None = None
    texts: list[str] = []
    # These parts stay as they came, since few are ever looked into.
    calls: list[Any] = []
    results: list[Any] = []
    # Media, and parts of a type that is not known.
    attachments: list[Any] = []
    # The words of each part of reasoning. They are empty where a provider hides them.
    reasoning: list[str] = []
    # False if only the role was recorded, as instrumentations do when content is off.
    has_body: bool = False
    finish_reason: object = None

    @property
    def text(self) -> str | None:
        """Its words: empty if it is known to have none, and None if they were not recorded."""
        if not self.texts:
            return "" if self.has_body else None
        if len(self.texts) == 1:
            return known(self.texts[0], None)
        hidden = any(known(text, None) is None for text in self.texts)
        return None if hidden else "\n".join(self.texts)

    @property
    def is_empty(self) -> bool:
        """Whether it has no part at all."""
        return not (self.texts or self.calls or self.results or self.attachments or self.reasoning)


def read_message(raw: Any) -> Message:
    """One item of a history or of a reply."""
    if not is_table(raw):
        return _read_bare(raw)
    if "role" not in raw:
        raw = _unwrapped(raw)
        if (item := _part_as_message(raw)) is not None:
            return item
    message = Message(role=_role(raw), finish_reason=raw.get("finish_reason"))
    body = raw.get("parts") or raw.get("content") or raw.get("contents") or raw.get("blocks") or raw.get("refusal")
    message.has_body = body is not None or "content" in raw or "parts" in raw
    if message.role == TOOL:
        _read_tool_body(raw, body, message)
        return message
    _read_body(body, message)
    listed = raw.get("tool_calls") or raw.get("function_call")
    if listed:
        # Where both are present, the list repeats the calls among the parts.
        calls = as_items(as_structure(listed))
        message.calls = [call.get("tool_call", call) for call in calls if is_table(call)]
    if message.calls and not message.has_body:
        message.has_body = call_arguments(message.calls[0]) is not None
    if message.has_body and message.role != SYSTEM and not raw.keys() <= _USUAL_KEYS:
        message.attachments += _parts_in_other_fields(raw, message)
    return message


def joined(messages: list[Message]) -> Message:
    """One reply from several messages. Some SDKs put its text and each of its calls in a message of their own."""
    if len(messages) == 1:
        return messages[0]
    whole = Message(role=ASSISTANT)
    for message in messages:
        whole.texts += message.texts
        whole.calls += message.calls
        whole.results += message.results
        whole.attachments += message.attachments
        whole.reasoning += message.reasoning
        whole.has_body = whole.has_body or message.has_body
        whole.finish_reason = message.finish_reason or whole.finish_reason
    return whole


def _parts_in_other_fields(raw: Any, message: Message) -> list[Any]:
    """Parts in fields of their own. A message that seems empty may have its content in any field that is not known."""
    if not message.is_empty:
        return [raw[key] for key in _MEDIA_KEYS if raw.get(key)]
    others = (value for key, value in raw.items() if key not in _BODY_KEYS and not _ABOUT_A_MESSAGE.search(str(key)))
    return [value for value in others if _holds_something(value)]


def _holds_something(value: Any) -> bool:
    return any(value.values()) if is_table(value) else bool(value)


def _role(raw: Any) -> str | None:
    named = raw.get("role") or raw.get("type")
    if type(named) is not str:
        return None
    return _ROLES.get(named) or _ROLES.get(named.lower().removeprefix("messagerole."))


def _read_bare(raw: Any) -> Message:
    """A bare string, or LangChain's pair of a role and its content."""
    if isinstance(raw, list | tuple) and len(raw) == 2 and isinstance(raw[0], str):
        return read_message({"role": raw[0], "content": raw[1]})
    message = Message(has_body=isinstance(raw, str))
    if message.has_body:
        _read_body(raw, message)
    return message


def _unwrapped(raw: Any) -> Any:
    """The message inside a choice, a candidate, or one of LangChain's serialisations."""
    finish_reason = first(raw, ("finish_reason", "finishReason"))
    if is_table(raw.get("message")):
        raw = raw["message"]
    elif is_table(raw.get("content")) and "parts" in raw["content"]:
        raw = raw["content"]
    if "lc" in raw and is_table(raw.get("kwargs")):
        class_name = str(as_items(raw.get("id"))[-1:]).strip("[']")
        raw = {"type": class_name.removesuffix("Chunk").removesuffix("Message"), **raw["kwargs"]}
    elif "type" in raw and is_table(raw.get("data")):
        raw = {"type": raw["type"], **raw["data"]}
    return {**raw, "finish_reason": finish_reason} if finish_reason else raw


def _part_as_message(raw: Any) -> Message | None:
    """A part that stands where a message should, as calls, results and reasoning do in OpenAI's Responses."""
    if "role" in raw:
        return None
    # In LangChain's form, the type is the role.
    if _role(raw) is not None and ("content" in raw or raw["type"] != "function"):
        return None
    kind, _ = classify(raw)
    if kind is None and ("type" not in raw or raw["type"] == "message") and "text" not in raw:
        return None
    message = Message(has_body=True, finish_reason=raw.get("finish_reason"))
    if kind is not None:
        message.role = TOOL if kind is Kind.RESULT else ASSISTANT
    _read_part(raw, message)
    return message


def _read_body(body: Any, message: Message) -> None:
    if type(body) is str and body[:1] == "[" and _BLOCKS_AS_TEXT.match(body):
        body = as_structure(body) or body
    if type(body) is str:
        _read_text(body, message)
        return
    for part in body if type(body) is list else as_items(body):
        _read_part(part, message)


def _read_tool_body(raw: Any, body: Any, message: Message) -> None:
    """A tool's message either holds results among its parts, or is one result itself."""
    if is_table(body) and call_id(raw) is None and first(body, ("function", "input_schema", "parameters")):
        message.role = None  # Langfuse appends the tools' definitions to a history in this form
        return
    if type(body) is not str:
        _read_body(body, message)
    if not message.results:
        as_words = message.texts and not message.attachments and "content" not in raw
        message.results.append({**raw, "content": "\n".join(message.texts)} if as_words else raw)
    message.texts = []


def _read_part(part: Any, message: Message) -> None:
    if not is_table(part):
        if isinstance(part, str):
            _read_text(part, message)
        return
    if "message_content" in part and is_table(part["message_content"]):  # OpenInference
        part = part.get("tool_call") or part["message_content"]
        if is_table(part) and "function" in part:
            message.calls.append(part)
        else:
            _read_part(part, message)
        return
    kind, fields = classify(part)
    if kind is Kind.CALL:
        message.calls.append(fields)
    elif kind is Kind.RESULT:
        message.results.append(fields)
    elif kind is Kind.REASONING:
        message.reasoning.append(as_text(first(fields, _REASONING_KEYS) or "") or "")
    elif (text := _text_in(part)) is not None:
        _read_text(text, message)
    else:
        message.attachments.append(part)


def _text_in(part: Any) -> str | None:
    """The words of a part of text. What another type of part has under the same keys may be anything."""
    named = part.get("type") or part.get("block_type") or "text"
    text = first(part, ("text", "content", "refusal"))
    return text if isinstance(text, str) and str(named).endswith(("text", "refusal")) else None


def _read_text(text: str, message: Message) -> None:
    # Open models put their reasoning in tags at the start of a reply.
    if message.role != USER and (tag := _THINKING_TAG.match(text)):
        reasoning, _, reply = text[tag.end() :].partition(f"</{tag[1]}>")
        message.reasoning.append(reasoning)
        text = reply.lstrip()
    if text:
        message.texts.append(text)
