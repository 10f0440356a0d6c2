"""Get at what a tool was given and what it returned: take off envelopes, and know content that is not there."""

from __future__ import annotations

import re

import msgspec
from msgspec import Raw, Struct

from spinwatch.dialects.values import as_text, raw_fields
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
_RESULT_ENVELOPE = re.compile(r'"(?:type|text|result|lc|output|content|blocks|tool_call_id)"')
_ARGUMENTS_ENVELOPE = re.compile(r'\{\s*"(?:args|kwargs|input_str)"')
_MAX_LAYERS = 5
_REPR = re.compile(r"\A(?:[A-Z]\w*+\(\s*+\w++=|<[\w.]++ object at )")
_MESSAGE_REPR = re.compile(r"""content=(['"])(.*)\1 (?:name|id|tool_call_id)=['"]""", re.S)
_MCP_RESULT_KEYS = frozenset({"content", "isError", "is_error", "structuredContent", "_meta", "meta"})
_CALL_KEYS = frozenset({"args", "kwargs", "sanitize_inputs_outputs"})
_VALUE_TYPES = ("text", "json", "error-text", "error-json")


class _TextBlock(Struct, forbid_unknown_fields=True):
    """A piece of text in a list of content blocks. With any other field, it is the tool's own data."""

    text: str | None = None
    content: str | None = None
    type: str = "text"
    annotations: Raw = Raw()
    citations: Raw = Raw()
    cache_control: Raw = Raw()
    meta: Raw = Raw()
    id: Raw = Raw()


_text_blocks = msgspec.json.Decoder(list[_TextBlock]).decode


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


def is_repr(text: str) -> bool:
    """Whether `text` is a Python object's repr, which is all that some instrumentations record."""
    return _REPR.match(text) is not None


def result_text(value: object, length_limit: int | None = None) -> str | None:
    """What a tool returned. The inside of an envelope is cut out of the text, and never parsed and written again."""
    text = known(as_text(value), length_limit)
    for _ in range(_MAX_LAYERS):
        if text is None or (inside := _inside(text)) is None:
            break
        text = known(inside, None)
    return text


def arguments_text(value: object, length_limit: int | None = None) -> str | None:
    """What a tool was given, without the wrapping that decorators put around a function's arguments."""
    text = known(as_text(value), length_limit)
    if text is None or not _ARGUMENTS_ENVELOPE.match(text):
        return text
    fields = raw_fields(text)
    if "input_str" in fields:
        named = fields.get("inputs")
        return _unquoted(fields["input_str"] if named is None or _is_empty(named) else named)
    if "kwargs" not in fields or not fields.keys() <= _CALL_KEYS:
        return text
    if "args" not in fields or _is_empty(fields["args"]):
        return as_text(fields["kwargs"])
    return f"[{as_text(fields['args'])}, {as_text(fields['kwargs'])}]"


def _inside(text: str) -> str | None:
    """What one layer of envelope holds, or None if `text` is not an envelope."""
    opening = text[:1]
    if opening == '"':
        quoted = parse_json(text)
        return quoted if isinstance(quoted, str) else None
    if text.startswith("content=") and "tool_call_id=" in text[-200:]:
        shown = _MESSAGE_REPR.match(text)
        return shown[2] if shown else None
    if opening not in ("[", "{") or not _RESULT_ENVELOPE.search(text, 0, _ENVELOPE_HEAD):
        return None
    if opening == "[":
        return _joined_blocks(text)
    payload = _payload(raw_fields(text))
    return None if payload is None else _unquoted(payload)


def _payload(fields: dict[str, Raw]) -> Raw | None:
    keys = fields.keys()
    kind = parse_json(fields["type"]) if "type" in keys else None
    if kind == "tool" and "data" in keys:  # a LangChain message
        return raw_fields(fields["data"]).get("content")
    if "lc" in keys and "kwargs" in keys:  # a serialised LangChain object
        return raw_fields(fields["kwargs"]).get("content")
    if "tool_call_id" in keys or keys <= _MCP_RESULT_KEYS:
        return fields.get("content")
    if "raw_input" in keys:  # LlamaIndex
        return fields.get("raw_output")
    if keys <= {"output", "kwargs"}:
        return fields.get("output")
    if keys <= {"type", "value", "text"} and kind in _VALUE_TYPES:
        return fields.get("value") or fields.get("text")
    return fields["result"] if keys == {"result"} else None


def _joined_blocks(text: str) -> str | None:
    try:
        blocks = _text_blocks(text)
    except (ValueError, RecursionError):
        return None
    texts = [block.content if block.text is None else block.text for block in blocks if block.type.endswith("text")]
    if not blocks or len(texts) < len(blocks) or None in texts:
        return None
    return "\n".join(map(str, texts))


def _unquoted(value: Raw) -> str | None:
    is_string = bytes(memoryview(value)[:1]) == b'"'
    return as_text(parse_json(value) if is_string else value)


def _is_empty(value: Raw) -> bool:
    return len(value) <= len("null") and not parse_json(value)
