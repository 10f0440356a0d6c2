"""OTLP/JSON. Unknown fields are ignored, as the specification asks."""

from __future__ import annotations

import json
import re
from typing import Any

import msgspec
from msgspec import Struct

from spinwatch.formats.batch import MAX_VALUE_DEPTH, NANO, Batch, DecodeError, has_local_parent, is_root, parse_id
from spinwatch.model.spans import Attributes, LogRecord, Span, SpanEvent, log_record

_Integer = int | str | float | None


class _Message(Struct, rename="camel", gc=False):
    pass


class _Array(_Message):
    values: list[_Value] | None = None


class _Table(_Message):
    values: list[_Pair] | None = None


class _Value(_Message):
    string_value: str | None = None
    int_value: _Integer = None
    double_value: float | str | None = None
    bool_value: bool | None = None
    array_value: _Array | None = None
    kvlist_value: _Table | None = None
    bytes_value: str | None = None


class _Pair(_Message):
    key: str = ""
    value: _Value | None = None


class _Event(_Message):
    name: str = ""
    time_unix_nano: _Integer = 0
    attributes: list[_Pair] | None = None


class _Link(_Message):
    trace_id: str = ""
    span_id: str = ""


class _Status(_Message):
    code: int | str | None = 0
    message: str | None = None


class _Span(_Link):
    parent_span_id: str | None = None
    name: str = ""
    kind: int | str | None = 0
    flags: int | None = 0
    start_time_unix_nano: _Integer = 0
    end_time_unix_nano: _Integer = 0
    attributes: list[_Pair] | None = None
    dropped_attributes_count: int | None = 0
    events: list[_Event] | None = None
    links: list[_Link] | None = None
    status: _Status | None = None


class _Log(_Link):
    event_name: str | None = None
    time_unix_nano: _Integer = 0
    observed_time_unix_nano: _Integer = 0
    attributes: list[_Pair] | None = None
    body: _Value | None = None


class _Scope(_Message):
    spans: list[_Span] | None = None
    log_records: list[_Log] | None = None


class _Resource(_Message):
    attributes: list[_Pair] | None = None


class _Group(_Message):
    resource: _Resource | None = None
    scope_spans: list[_Scope] | None = None
    instrumentation_library_spans: list[_Scope] | None = None
    scope_logs: list[_Scope] | None = None


class _Request(_Message):
    resource_spans: list[_Group] | None = None
    resource_logs: list[_Group] | None = None


_decode = msgspec.json.Decoder(_Request).decode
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
    try:
        if isinstance(value, dict) and ("resource_spans" in value or "resource_logs" in value):
            value = _camel_case(value)
        return _batch(msgspec.convert(value, _Request, strict=False))
    except RecursionError:
        raise DecodeError("nested too deeply") from None
    except ValueError as error:
        raise DecodeError(f"not valid OTLP ({str(error)[:200]})") from None


def _camel_case(value: Any) -> Any:
    if isinstance(value, dict):
        return {_SNAKE.sub(lambda match: match[1].upper(), key): _camel_case(item) for key, item in value.items()}
    return [_camel_case(item) for item in value] if isinstance(value, list) else value


def _batch(request: _Request) -> Batch:
    batch = Batch()
    for group in (*(request.resource_spans or ()), *(request.resource_logs or ())):
        resource = _attributes(group.resource.attributes if group.resource else None)
        for scope in group.scope_spans or group.instrumentation_library_spans or group.scope_logs or ():
            for item in (*(scope.spans or ()), *(scope.log_records or ())):
                try:
                    if isinstance(item, _Span):
                        batch.spans.append(_span(item, resource))
                    else:
                        batch.logs.append(_log(item))
                except (ValueError, OverflowError):
                    batch.rejected += 1
    return batch


def _span(span: _Span, resource: Attributes) -> Span:
    trace_id, span_id, parent_id = (
        parse_id(span.trace_id, 16),
        parse_id(span.span_id, 8),
        parse_id(span.parent_span_id, 8),
    )
    if not (trace_id and span_id):
        raise ValueError("a span needs a trace id and a span id")
    status = span.status
    return Span(
        trace_id,
        span_id,
        parent_id,
        span.name,
        _seconds(span.start_time_unix_nano),
        _seconds(span.end_time_unix_nano),
        _attributes(span.attributes),
        resource,
        tuple(SpanEvent(e.name, _seconds(e.time_unix_nano), _attributes(e.attributes)) for e in span.events or ()),
        tuple((parse_id(link.trace_id, 16), parse_id(link.span_id, 8)) for link in span.links or ()),
        (status.message or "") if status and status.code in (2, "STATUS_CODE_ERROR") else None,
        span.dropped_attributes_count or 0,
        span.kind in (3, "SPAN_KIND_CLIENT"),
        root=is_root(parent_id, span.flags or 0),
        local_parent=has_local_parent(span.flags or 0),
    )


def _log(log: _Log) -> LogRecord:
    time = _seconds(log.time_unix_nano) or _seconds(log.observed_time_unix_nano)
    ids = parse_id(log.trace_id, 16), parse_id(log.span_id, 8)
    return log_record(*ids, log.event_name, time, _attributes(log.attributes), _value(log.body, MAX_VALUE_DEPTH))


def _seconds(nanoseconds: _Integer) -> float:
    return int(nanoseconds or 0) * NANO


def _attributes(pairs: list[_Pair] | None, depth: int = MAX_VALUE_DEPTH) -> dict[str, Any]:
    return {
        pair.key: text if (value := pair.value) and (text := value.string_value) is not None else _value(value, depth)
        for pair in pairs or ()
    }


def _value(value: _Value | None, depth: int) -> Any:
    if value is None or not depth:
        return None
    if (number := value.int_value) is not None:
        return int(number) if isinstance(number, str) and len(number) < 21 and number.isdecimal() else number
    if value.array_value is not None:
        return [_value(item, depth - 1) for item in value.array_value.values or ()]
    if value.kvlist_value is not None:
        return _attributes(value.kvlist_value.values, depth - 1)
    plain = (value.string_value, value.double_value, value.bool_value, value.bytes_value)
    return next((each for each in plain if each is not None), None)
