"""OTLP/JSON. Unknown fields are ignored, as the specification asks."""

from __future__ import annotations

import json
import re
from typing import Any

import msgspec
from msgspec import Struct

from spinwatch.formats.batch import (
    MAX_VALUE_DEPTH,
    NANO,
    Batch,
    DecodeError,
    has_local_parent,
    is_root,
    parse_id,
    shallow,
)
from spinwatch.model.spans import Attributes, LogRecord, Span, SpanEvent, log_record

_Integer = int | str | float | None


class _Message(Struct, rename="camel", gc=False):
    """A message of the protocol. Every field may be null, which means that it is absent."""


class _Array(_Message):
    """`ArrayValue`"""

    values: list[_Value | None] | None = None


class _Table(_Message):
    """`KeyValueList`"""

    values: list[_Pair] | None = None


class _Value(_Message):
    """`AnyValue`. Some backends put other things where a string belongs."""

    string_value: Any = None
    int_value: _Integer = None
    double_value: float | str | None = None
    bool_value: bool | None = None
    array_value: _Array | None = None
    kvlist_value: _Table | None = None
    bytes_value: str | None = None


class _Pair(_Message):
    """`KeyValue`"""

    key: str | None = None
    value: _Value | None = None


class _Event(_Message):
    """`Span.Event`"""

    name: str | None = None
    time_unix_nano: _Integer = None
    attributes: list[_Pair] | None = None


class _Link(_Message):
    """`Span.Link`, and the ids that spans and log records have too."""

    trace_id: str | None = None
    span_id: str | None = None


class _Status(_Message):
    """`Status`"""

    code: int | str | None = None
    message: str | None = None


class _Span(_Link):
    """`Span`"""

    parent_span_id: str | None = None
    name: str | None = None
    kind: int | str | None = None
    flags: int | None = None
    start_time_unix_nano: _Integer = None
    end_time_unix_nano: _Integer = None
    attributes: list[_Pair] | None = None
    dropped_attributes_count: int | None = None
    events: list[_Event] | None = None
    links: list[_Link] | None = None
    status: _Status | None = None


class _Log(_Link):
    """`LogRecord`"""

    event_name: str | None = None
    time_unix_nano: _Integer = None
    observed_time_unix_nano: _Integer = None
    attributes: list[_Pair] | None = None
    body: _Value | None = None


class _Library(_Message):
    """`InstrumentationScope`"""

    name: str | None = None


class _Scope(_Message):
    """`ScopeSpans` or `ScopeLogs`"""

    scope: _Library | None = None
    instrumentation_library: _Library | None = None
    spans: list[_Span] | None = None
    log_records: list[_Log] | None = None


class _Resource(_Message):
    """`Resource`"""

    attributes: list[_Pair] | None = None


class _Group(_Message):
    """`ResourceSpans` or `ResourceLogs`"""

    resource: _Resource | None = None
    scope_spans: list[_Scope] | None = None
    instrumentation_library_spans: list[_Scope] | None = None
    scope_logs: list[_Scope] | None = None


class _Request(_Message):
    """`ExportTraceServiceRequest` or `ExportLogsServiceRequest`"""

    resource_spans: list[_Group] | None = None
    resource_logs: list[_Group] | None = None


_decode = msgspec.json.Decoder(_Request).decode
_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR")
_CLIENT_KINDS = (3, "3", "SPAN_KIND_CLIENT")
_SNAKE = re.compile(r"_([a-z])")


def decode_quickly(data: bytes) -> Batch | None:
    """Decode a well-formed request; None if `data` is anything else."""
    try:
        request = _decode(data)
    except (ValueError, RecursionError):
        return None
    return None if request.resource_spans is None and request.resource_logs is None else _batch(request)


def decode(data: bytes) -> Batch:
    return decode_quickly(data) or from_value(load(data))


def load(data: bytes) -> Any:
    """Parse JSON as leniently as its writers are: with NaN, lone surrogates and bad UTF-8."""
    try:
        return json.loads(data.decode("utf-8", "replace"), strict=False)
    except RecursionError:
        raise DecodeError("nested too deeply") from None
    except ValueError as error:
        raise DecodeError(f"not valid JSON ({getattr(error, 'msg', 'a number is too long')})") from None


def from_value(value: Any) -> Batch:
    """Decode a parsed request. An odd attribute costs that attribute, and an odd span that span."""
    try:
        if isinstance(value, dict) and ("resource_spans" in value or "resource_logs" in value):
            value = _camel_case(value)
        return _batch(msgspec.convert(_mended(value), _Request, strict=False))
    except RecursionError:
        raise DecodeError("nested too deeply") from None
    except ValueError as error:
        raise DecodeError(f"not valid OTLP ({str(error)[:200]})") from None


def attributes_from(pairs: Any) -> dict[str, Any]:
    """The attributes in a parsed list of keys and values, spelt in either case."""
    return _attributes(_usable_pairs(_camel_case(pairs)))


def _camel_case(value: Any) -> Any:
    if isinstance(value, dict):
        return {_SNAKE.sub(lambda match: match[1].upper(), key): _camel_case(item) for key, item in value.items()}
    return [_camel_case(item) for item in value] if isinstance(value, list) else value


def _mended(value: Any) -> Any:
    """A part of a request without its nulls and its odd attributes."""
    if isinstance(value, list):
        return [_mended(item) for item in value if item is not None]
    if not isinstance(value, dict):
        return value
    mended = {key: _mended(item) for key, item in value.items() if key not in ("attributes", "body")}
    mended["attributes"] = _usable_pairs(value.get("attributes"))
    mended["body"] = _converted(value.get("body"), _Value)
    for key, kind in (("spans", _Span), ("logRecords", _Log)):
        if isinstance(mended.get(key), list):
            # With such an id, the item is counted as rejected.
            mended[key] = [_converted(item, kind) or kind(trace_id="unusable") for item in mended[key]]
    return mended


def _usable_pairs(pairs: Any) -> list[_Pair]:
    if isinstance(pairs, dict):  # a plain table, as people write by hand
        return [_Pair(key, _Value(string_value=value)) for key, value in pairs.items()]
    converted = (_converted(pair, _Pair) for pair in pairs) if isinstance(pairs, list) else ()
    return [pair for pair in converted if pair is not None]


def _converted(value: Any, kind: Any) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)
    except ValueError:
        return None


def _batch(request: _Request) -> Batch:
    batch = Batch()
    for group in (*(request.resource_spans or ()), *(request.resource_logs or ())):
        resource = _attributes(group.resource.attributes if group.resource else None)
        for scope in group.scope_spans or group.instrumentation_library_spans or group.scope_logs or ():
            library = scope.scope or scope.instrumentation_library or _Library()
            for item in (*(scope.spans or ()), *(scope.log_records or ())):
                try:
                    if isinstance(item, _Span):
                        batch.spans.append(_span(item, resource, library.name or ""))
                    else:
                        batch.logs.append(_log(item, resource))
                except (ValueError, OverflowError):
                    batch.rejected += 1
    return batch


def _span(span: _Span, resource: Attributes, library: str) -> Span:
    trace_id, span_id = _ids(span)
    if not (trace_id and span_id):
        raise ValueError("a span needs a trace id and a span id")
    parent_id = parse_id(span.parent_span_id, 8)
    status = span.status
    failed = status is not None and status.code in _ERROR_CODES
    return Span(
        trace_id,
        span_id,
        parent_id,
        name=span.name or "",
        start=_seconds(span.start_time_unix_nano),
        end=_seconds(span.end_time_unix_nano),
        attributes=_attributes(span.attributes),
        resource=resource,
        events=tuple(map(_event, span.events or ())),
        links=tuple(map(_ids, span.links or ())),
        error=(status.message or "") if status and failed else None,
        dropped_attributes=span.dropped_attributes_count or 0,
        client=span.kind in _CLIENT_KINDS,
        root=is_root(parent_id, span.flags or 0),
        local_parent=has_local_parent(span.flags or 0),
        library=library,
    )


def _event(event: _Event) -> SpanEvent:
    return SpanEvent(event.name or "", _seconds(event.time_unix_nano), _attributes(event.attributes))


def _log(log: _Log, resource: Attributes) -> LogRecord:
    return log_record(
        *_ids(log),
        name=log.event_name,
        time=_seconds(log.time_unix_nano) or _seconds(log.observed_time_unix_nano),
        attributes=_attributes(log.attributes),
        body=_value(log.body, MAX_VALUE_DEPTH),
        resource=resource,
    )


def _ids(link: _Link) -> tuple[int, int]:
    return parse_id(link.trace_id, 16), parse_id(link.span_id, 8)


def _seconds(nanoseconds: _Integer) -> float:
    return int(nanoseconds or 0) * NANO


def _attributes(pairs: list[_Pair] | None, depth: int = MAX_VALUE_DEPTH) -> dict[str, Any]:
    attributes = {}
    for pair in pairs or ():
        value = pair.value
        # Most values are strings, and this loop is where decoding spends its time.
        is_text = value is not None and type(value.string_value) is str
        attributes[pair.key or ""] = value.string_value if value and is_text else _value(value, depth)
    return attributes


def _value(value: _Value | None, depth: int) -> Any:
    if value is None or not depth:
        return None
    if (number := value.int_value) is not None:
        return int(number) if isinstance(number, str) and len(number) < 21 and number.isdecimal() else number
    if value.array_value is not None:
        return [_value(item, depth - 1) for item in value.array_value.values or ()]
    if value.kvlist_value is not None:
        return _attributes(value.kvlist_value.values, depth - 1)
    plain = (shallow(value.string_value, depth), value.double_value, value.bool_value, value.bytes_value)
    return next((each for each in plain if each is not None), None)
