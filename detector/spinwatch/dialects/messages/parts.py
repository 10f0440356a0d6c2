"""Tell the parts of a message apart by their shape, and read tool calls and results.

Providers keep adding tools of their own, each with a new type of part. So no tool is named here.
"""

from __future__ import annotations

import re
from enum import Enum
from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from spinwatch.dialects.content import arguments_text, result_text
from spinwatch.dialects.messages.media import lacks_media, shows_its_content
from spinwatch.dialects.values import first, is_table
from spinwatch.model.steps import UNNAMED_TOOL, ToolCall
from spinwatch.text.basics import label

_MAX_TYPE_CHARS = 80
_WORD_BREAK = re.compile(r"-|(?<=[a-z])(?=[A-Z])")
_CALL = re.compile(r"(?:_call|tool_use|\Afunction|\Aexecutable_code)\Z")
_RESULT = re.compile(r"(?:call|tool|function|execution|search)_(?:output|response|result|return)\Z")
_REASONING = re.compile(r"reasoning|thinking|\Athought\Z")
# Calls of the application's own tools. Their arguments are under one of `_ARGUMENT_KEYS`, or were not recorded.
_FUNCTION_TYPES = (None, "tool_call", "tool-call", "tool_use", "function_call", "function", "custom_tool_call")
_ID_KEYS = ("tool_call_id", "call_id", "toolCallId", "toolUseId", "tool_use_id", "id")
_NAME_KEYS = ("name", "toolName", "tool_name")
_ARGUMENT_KEYS = ("arguments", "input", "args")
_RESULT_KEYS = ("response", "result", "output", "content", "results", "outputs", "error")
_STANDARD_CALL_KEYS = frozenset({"type", "id", "name", "arguments"})
_NOT_ARGUMENTS = frozenset({"type", "status", "index", "container_id", *_ID_KEYS, *_NAME_KEYS, *_RESULT_KEYS})


class Kind(Enum):
    """What a part of a message is, apart from text."""

    CALL = "call"
    RESULT = "result"
    REASONING = "reasoning"


def classify(part: Any) -> tuple[Kind | None, Any]:
    """A part's kind, and the table that holds its fields. Its type tells, or in Gemini's and Bedrock's form a key."""
    named = part.get("type") or part.get("block_type")
    if type(named) is str:
        return _kind_of(named[:_MAX_TYPE_CHARS]), part
    if part.get("thought") is True:
        return Kind.REASONING, part
    for key, fields in part.items():
        if is_table(fields) and (kind := _kind_of(str(key)[:_MAX_TYPE_CHARS])):
            if kind is Kind.CALL and call_name(fields) is None:
                return kind, {"type": key, **fields}
            return kind, fields
    return None, part


def call_id(part: Any) -> str | None:
    """The id that ties a call to its result."""
    return label(first(part, _ID_KEYS)) if is_table(part) else None


def call_name(part: Any) -> str | None:
    """The tool's name. A built-in tool that has none is named after its type: `shell_call` is `shell`."""
    name = _tool_name(first(_function(part), _NAME_KEYS))
    if name or not is_built_in(part):
        return name
    return label(_snake_case(str(part["type"])[:_MAX_TYPE_CHARS]).partition("_call")[0])


def call_arguments(part: Any) -> object:
    """What a call was given. For a built-in tool, that is every field which does not serve to keep track of it."""
    arguments = first(_function(part), _ARGUMENT_KEYS)
    if arguments is not None or not is_built_in(part):
        return arguments
    return {key: value for key, value in _details(part).items() if value and key not in _NOT_ARGUMENTS} or None


def result_value(part: Any) -> object:
    return first(_details(part), _RESULT_KEYS)


def is_run_by_provider(call: Any) -> bool:
    """Whether a call needs no answer. A built-in tool that the application must run has a `call_id` to answer to."""
    return is_built_in(call) and not call.get("call_id")


def requested_call(part: Any) -> ToolCall:
    """A call that has no result yet."""
    # In GenAI's form, which is the commonest, each field has its first name.
    if part.get("type") == "tool_call" and part.keys() <= _STANDARD_CALL_KEYS:
        name = _tool_name(part.get("name"))
        return ToolCall(name or UNNAMED_TOOL, label(part.get("id")), arguments_text(part.get("arguments")))
    return ToolCall(call_name(part) or UNNAMED_TOOL, call_id(part), arguments_text(call_arguments(part)))


def answered_call(call: Any, result: Any) -> ToolCall:
    """A call with its result. Some built-in tools have both in one part."""
    text = result_text(result_value(result))
    if text is not None and (lacks_media(text) or _has_unread_block(result)):
        text = None
    failed = result.get("is_error") is True or result.get("status") in ("error", "failed")
    return replace(requested_call(call), call_id=call_id(result), result=text, failed=failed)


@lru_cache(maxsize=256)
def _kind_of(name: str) -> Kind | None:
    name = _snake_case(name)
    if _CALL.search(name):
        return Kind.CALL
    if _RESULT.search(name):
        return Kind.RESULT
    return Kind.REASONING if _REASONING.search(name) else None


def _snake_case(name: str) -> str:
    return _WORD_BREAK.sub("_", name).lower()


def is_built_in(part: Any) -> bool:
    """Whether a call is of one of the provider's own tools."""
    if not is_table(part) or part.get("type") in _FUNCTION_TYPES or "function" in part:
        return False
    return classify(part)[0] is Kind.CALL


def _tool_name(value: object) -> str | None:
    name = label(value)
    return name and name.strip("'")  # CrewAI records the name's repr


def _function(part: Any) -> Any:
    if not is_table(part):
        return {}
    function = part.get("function")
    return function if is_table(function) else part


def _details(part: Any) -> Any:
    """The GenAI convention keeps a server tool's fields under a key that repeats the part's type."""
    inner = part.get(str(part.get("type")))
    return inner if is_table(inner) else part


def _has_unread_block(result: Any) -> bool:
    """Whether a result's content has a block that is no text, and that does not show what it holds."""
    blocks = result.get("content")
    if type(blocks) is not list:
        return False
    typed = (block for block in blocks if is_table(block) and "type" in block)
    return any(not str(block["type"]).endswith(("text", "json")) and not shows_its_content(block) for block in typed)
