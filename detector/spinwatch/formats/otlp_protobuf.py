"""OTLP in protobuf."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError as ProtobufError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1 import trace_pb2

from spinwatch.formats.batch import MAX_VALUE_DEPTH, NANO, Batch, DecodeError, has_local_parent, is_root
from spinwatch.model.spans import Attributes, Span, SpanEvent, log_record

_CLIENT = trace_pb2.Span.SPAN_KIND_CLIENT
_ERROR = trace_pb2.Status.STATUS_CODE_ERROR


def decode_traces(data: bytes) -> Batch:
    batch = Batch()
    for group in _parse(trace_pb2.TracesData, data).resource_spans:
        resource = _attributes(group.resource.attributes)
        for scope in group.scope_spans:
            for span in scope.spans:
                if (read := _span(span, resource)) is None:
                    batch.rejected += 1
                else:
                    batch.spans.append(read)
    return batch


def decode_logs(data: bytes) -> Batch:
    return Batch(
        logs=[
            log_record(
                int.from_bytes(log.trace_id[:16]),
                int.from_bytes(log.span_id[:8]),
                log.event_name,
                (log.time_unix_nano or log.observed_time_unix_nano) * NANO,
                _attributes(log.attributes),
                _value(log.body, MAX_VALUE_DEPTH),
            )
            for group in _parse(LogsData, data).resource_logs
            for scope in group.scope_logs
            for log in scope.log_records
        ]
    )


def decode(data: bytes) -> Batch:
    """Decode a message that may hold traces or logs. The two share their outer fields."""
    try:
        batch = decode_traces(data)
    except DecodeError:
        return decode_logs(data)
    return batch if batch.spans or not batch.rejected else decode_logs(data)


def _parse(kind: Any, data: bytes) -> Any:
    try:
        return kind.FromString(data)
    except (ProtobufError, UnicodeDecodeError, RecursionError):
        raise DecodeError("not valid OTLP protobuf, or nested too deeply") from None


def _span(span: trace_pb2.Span, resource: Attributes) -> Span | None:
    trace, own, parent = span.trace_id, span.span_id, span.parent_span_id
    trace_id, span_id, parent_id = int.from_bytes(trace), int.from_bytes(own), int.from_bytes(parent[:8])
    if len(trace) != 16 or len(own) != 8 or not (trace_id and span_id):
        return None
    events, links, status = span.events, span.links, span.status
    return Span(
        trace_id,
        span_id,
        parent_id,
        span.name,
        span.start_time_unix_nano * NANO,
        span.end_time_unix_nano * NANO,
        _attributes(span.attributes),
        resource,
        tuple(SpanEvent(e.name, e.time_unix_nano * NANO, _attributes(e.attributes)) for e in events) if events else (),
        tuple((int.from_bytes(each.trace_id[:16]), int.from_bytes(each.span_id[:8])) for each in links)
        if links
        else (),
        status.message if status.code == _ERROR else None,
        span.dropped_attributes_count,
        span.kind == _CLIENT,
        root=is_root(parent_id, span.flags),
        local_parent=has_local_parent(span.flags),
    )


def _attributes(pairs: Iterable[KeyValue], depth: int = MAX_VALUE_DEPTH) -> dict[str, Any]:
    return {pair.key: (value := pair.value).string_value or _value(value, depth) for pair in pairs}


def _value(value: AnyValue, depth: int) -> Any:
    kind = value.WhichOneof("value")
    if kind is None or not depth:
        return None
    if kind == "array_value":
        return [_value(item, depth - 1) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values, depth - 1)
    return value.bytes_value.hex() if kind == "bytes_value" else getattr(value, kind)
