"""OTLP in protobuf."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from google.protobuf.message import DecodeError as ProtobufError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1 import trace_pb2

from spinwatch.formats.batch import MAX_VALUE_DEPTH, NANO, Batch, DecodeError, has_local_parent, is_root
from spinwatch.model.spans import Attributes, LogRecord, Span, SpanEvent, log_record

_CLIENT = trace_pb2.Span.SPAN_KIND_CLIENT
_ERROR = trace_pb2.Status.STATUS_CODE_ERROR


def decode_traces(data: bytes) -> Batch:
    batch = Batch()
    for group in _parse(trace_pb2.TracesData, data).resource_spans:
        resource = _attributes(group.resource.attributes)
        for scope in group.scope_spans:
            library = scope.scope.name
            for span in scope.spans:
                if (read := _span(span, resource, library)) is None:
                    batch.rejected += 1
                else:
                    batch.spans.append(read)
    return batch


def decode_logs(data: bytes) -> Batch:
    batch = Batch()
    for group in _parse(LogsData, data).resource_logs:
        resource = _attributes(group.resource.attributes)
        for scope in group.scope_logs:
            batch.logs += (_log(log, resource) for log in scope.log_records)
    return batch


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
        raise DecodeError("not valid OTLP protobuf: it may be cut off, or nested too deeply") from None


def _span(span: trace_pb2.Span, resource: Attributes, library: str) -> Span | None:
    trace_bytes = span.trace_id
    span_bytes = span.span_id
    trace_id = int.from_bytes(trace_bytes)
    span_id = int.from_bytes(span_bytes)
    if len(trace_bytes) != 16 or len(span_bytes) != 8 or not (trace_id and span_id):
        return None
    parent_id = int.from_bytes(span.parent_span_id[:8])
    status = span.status
    return Span(
        trace_id,
        span_id,
        parent_id,
        name=span.name,
        start=span.start_time_unix_nano * NANO,
        end=span.end_time_unix_nano * NANO,
        attributes=_attributes(span.attributes),
        resource=resource,
        events=tuple(map(_event, span.events)) if span.events else (),
        links=tuple(map(_ids, span.links)) if span.links else (),
        error=status.message if status.code == _ERROR else None,
        dropped_attributes=span.dropped_attributes_count,
        client=span.kind == _CLIENT,
        root=is_root(parent_id, span.flags),
        local_parent=has_local_parent(span.flags),
        library=library,
    )


def _event(event: trace_pb2.Span.Event) -> SpanEvent:
    return SpanEvent(event.name, event.time_unix_nano * NANO, _attributes(event.attributes))


def _log(log: Any, resource: Attributes) -> LogRecord:
    return log_record(
        *_ids(log),
        name=log.event_name,
        time=(log.time_unix_nano or log.observed_time_unix_nano) * NANO,
        attributes=_attributes(log.attributes),
        body=_value(log.body, MAX_VALUE_DEPTH),
        resource=resource,
    )


def _ids(message: Any) -> tuple[int, int]:
    return int.from_bytes(message.trace_id[:16]), int.from_bytes(message.span_id[:8])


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
