"""Get at what a tool was given and what it returned: take off envelopes, and know content that is not there."""

from __future__ import annotations

import re
from typing import Any

from spinwatch.dialects.values import as_text, dig
from spinwatch.text.basics import parse_json

_MAX_PLACEHOLDER_CHARS = 80
_PLACEHOLDER = re.compile(
    r"""["']?(?:[\[<(_*]{1,3}\ ?(?:content[ _])?(?:redacted|elided|scrubbed|masked|hidden|omitted|filtered|removed
        |truncated|not[ _](?:serializable|captured|recorded|specified))
        [^\]>)]{0,60}[\]>)_*]{1,3}|redacted|\*{3,})["']?""",
    re.I | re.X,
)
_CUT_MARK = re.compile(r"(?:[\[<(][^\[<(\n]{0,30}truncated[^\[<(\n]{0,40}[\]>)]|(?:\.\.\.|…) ?truncated)\W{0,3}$", re.I)
_JSON_START = ('{"', "[{", '["', "{\n", "[\n")
# An envelope shows one of these near its start. Checking first spares parsing every plain result.
_ENVELOPE_HEAD = 160
_ENVELOPE = re.compile(r'"(?:type|text|result|lc|output|content|args|input_str)"')
_MAX_LAYERS = 4
_MESSAGE_REPR = re.compile(r"""content=(['"])(.*)\1 (?:name|id|tool_call_id)=['"]""", re.S)


def known(text: str | None, length_limit: int | None) -> str | None:
    """`text`, or None if it is a placeholder or was cut short."""
    if text is None or len(text) == length_limit:
        return None
    if len(text) <= _MAX_PLACEHOLDER_CHARS and _PLACEHOLDER.fullmatch(text):
        return None
    tail = text[-_MAX_PLACEHOLDER_CHARS:]
    if "truncated" in tail.lower() and _CUT_MARK.search(tail):
        return None
    if text.startswith(_JSON_START) and not tail.rstrip().endswith(("}", "]")):
        return None if text.count("{") + text.count("[") > text.count("}") + text.count("]") else text
    return text


def result_text(value: object, length_limit: int | None = None) -> str | None:
    text = known(as_text(value), length_limit)
    if text is None:
        return None
    if text.startswith("content=") and "tool_call_id=" in text[-200:] and (shown := _MESSAGE_REPR.match(text)):
        return shown[2]
    if not (text[:1] == '"' or (text[:1] in "[{" and _ENVELOPE.search(text, 0, _ENVELOPE_HEAD))):
        return text
    parsed = inner = parse_json(text)
    for _ in range(_MAX_LAYERS):
        if (opened := _open_result(inner)) is None:
            break
        inner = opened
    return text if inner is parsed and not isinstance(inner, str) else known(as_text(inner), None)


def arguments_text(value: object, length_limit: int | None = None) -> str | None:
    text = known(as_text(value), length_limit)
    if text is None or not ('"input_str"' in text[:_ENVELOPE_HEAD] or '"sanitize_inputs_outputs"' in text):
        return text
    call = parse_json(text)
    if not isinstance(call, dict):
        return text
    if "input_str" in call:
        return as_text(call.get("inputs") or call["input_str"])
    return as_text([call["args"], call.get("kwargs")] if call.get("args") else call.get("kwargs", call))


def _open_result(value: Any) -> Any:
    """What one layer of envelope holds, or None if `value` is not an envelope."""
    if isinstance(value, list):
        blocks = [block.get("text") if _is_text_block(block) else None for block in value]
        return "\n".join(map(str, blocks)) if blocks and None not in blocks else None
    if not isinstance(value, dict):
        return None
    keys = value.keys()
    if value.get("type") == "tool" and "data" in keys:  # a LangChain message
        return dig(value, "data", "content")
    if "lc" in keys:  # a serialised LangChain object
        return dig(value, "kwargs", "content")
    if "tool_call_id" in keys or ("content" in keys and keys <= {"content", "isError", "structuredContent", "_meta"}):
        return value.get("content")
    if keys == {"output", "kwargs"}:
        return value["output"]
    if keys == {"type", "value"} and value["type"] in ("text", "json", "error-text", "error-json"):
        return value["value"]
    return value["result"] if keys == {"result"} else None


def _is_text_block(block: Any) -> bool:
    return isinstance(block, dict) and "text" in block and block.keys() <= {"type", "text", "annotations", "meta"}
