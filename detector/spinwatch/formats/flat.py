"""One span as one JSON object: from Phoenix, MLflow, any-agent, the console exporter, a data frame or a database."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from spinwatch.formats import otlp_json
from spinwatch.formats.batch import Batch, has_local_parent, is_root
from spinwatch.formats.fields import any_id, field, seconds
from spinwatch.model.spans import Span, SpanEvent
from spinwatch.text.basics import parse_json

_TRACE_ID = ("trace_id", "traceId", "context.trace_id", "TraceId")
_SPAN_ID = ("span_id", "spanId", "context.span_id", "SpanId")
_PARENT_ID = ("parent_id", "parent_span_id", "parentSpanId", "parentId", "ParentSpanId")
_START = ("start_time", "startTime", "start_time_unix_nano", "startTimeUnixNano")
_END = ("end_time", "endTime", "end_time_unix_nano", "endTimeUnixNano")
_EVENT_TIME = ("timestamp", "time_unix_nano", "timeUnixNano", "time")
_ERROR_CODES = ("ERROR", "STATUS_CODE_ERROR", "2")
_CLIENT_KINDS = ("CLIENT", "SPANKIND.CLIENT", "SPAN_KIND_CLIENT", "3")
_COLUMN = "attributes."
_PHOENIX_KINDS = ("LLM", "TOOL", "AGENT", "CHAIN", "RETRIEVER", "RERANKER", "EMBEDDING", "GUARDRAIL", "EVALUATOR")
# Phoenix parses these from JSON text, so their inner structure is no part of an attribute's name.
_WHOLE_VALUES = ("metadata", ".value", ".parameters", ".arguments", ".result", ".messages", "_instructions")


def recognises(row: dict[str, Any]) -> bool:
    span_id = field(_with_context(row), *_SPAN_ID)
    return isinstance(span_id, str | int) and any(name in row for name in _START)


def transposed(columns: dict[str, Any]) -> list[dict[str, Any]] | None:
    """The rows of a data frame that was saved by columns, as pandas does by default. None for anything else."""
    span_ids = field(columns, *_SPAN_ID, "spans")
    if not isinstance(span_ids, dict):
        return None
    rows: dict[str, dict[str, Any]] = {index: {} for index in span_ids}
    for name, cells in columns.items():
        for index, cell in cells.items() if isinstance(cells, dict) else ():
            rows.get(index, {})[name] = cell
    return list(rows.values())


def decode(row: dict[str, Any], batch: Batch) -> None:
    trace_id, span_id = _ids(row)
    if not (trace_id and span_id):
        raise ValueError("a span needs a trace id and a span id")
    parent = row.get("parent")
    parent_id = any_id(field(parent, *_SPAN_ID) if isinstance(parent, dict) else field(row, *_PARENT_ID), 8)
    start = seconds(field(row, *_START))
    flags = int(field(row, "flags") or 0)
    scope = field(row, "instrumentation_scope", "instrumentationScope", "scope")
    span = Span(
        trace_id=trace_id,
        span_id=span_id,
        parent_id=parent_id,
        name=str(field(row, "name") or ""),
        start=start,
        end=seconds(field(row, *_END) or start),
        attributes=_span_attributes(row),
        resource=_resource(row),
        events=tuple(_event(event, start) for event in field(row, "events") or ()),
        links=tuple(_ids(link) for link in field(row, "links") or ()),
        error=_error(row),
        dropped_attributes=int(field(row, "dropped_attributes_count", "droppedAttributesCount") or 0),
        client=str(row.get("kind")).upper() in _CLIENT_KINDS,
        root=is_root(parent_id, flags),
        local_parent=has_local_parent(flags),
        library=str(scope.get("name") or "") if isinstance(scope, dict) else "",
    )
    batch.spans.append(span)


def _with_context(row: dict[str, Any]) -> dict[str, Any]:
    context = row.get("context")
    return context if isinstance(context, dict) else row


def _ids(row: dict[str, Any]) -> tuple[int, int]:
    context = _with_context(row)
    return any_id(field(context, *_TRACE_ID), 16), any_id(field(context, *_SPAN_ID), 8)


def _table(attributes: Any) -> dict[str, Any]:
    if isinstance(attributes, str):
        attributes = parse_json(attributes)
    return dict(attributes) if isinstance(attributes, dict) else otlp_json.attributes_from(attributes)


def _span_attributes(row: dict[str, Any]) -> dict[str, Any]:
    attributes = _table(row.get("attributes"))
    attributes |= {name.removeprefix(_COLUMN): field(row, name) for name in row if name.startswith(_COLUMN)}
    attributes = {name: value for name, value in attributes.items() if value is not None}
    if "span_kind" not in row:
        return attributes
    # Phoenix takes the kind out of the attributes, and nests what was flat.
    flattened = dict(pair for name, value in attributes.items() for pair in _flattened(name, value))
    if row["span_kind"] in _PHOENIX_KINDS:
        flattened.setdefault("openinference.span.kind", row["span_kind"])
    return flattened


def _flattened(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    is_nested = isinstance(value, dict) or (isinstance(value, list) and value and isinstance(value[0], dict))
    if not is_nested:
        if value is not None:
            yield name, value
    elif name.endswith(_WHOLE_VALUES):
        yield name, json.dumps(value, ensure_ascii=False)
    else:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _flattened(f"{name}.{key}", item)


def _resource(row: dict[str, Any]) -> dict[str, Any]:
    resource = field(row, "resource", "resource_attributes", "resourceAttributes")
    if isinstance(resource, dict) and "attributes" in resource:
        resource = resource["attributes"]
    service = field(row, "service_name", "serviceName")
    return _table(resource) | ({"service.name": service} if service else {})


def _event(event: dict[str, Any], start: float) -> SpanEvent:
    time = seconds(field(event, *_EVENT_TIME) or start)
    return SpanEvent(str(event.get("name") or ""), time, _table(event.get("attributes")))


def _error(row: dict[str, Any]) -> str | None:
    status = row["status"] if isinstance(row.get("status"), dict) else row
    if str(field(status, "status_code", "statusCode", "code", "status")).upper() not in _ERROR_CODES:
        return None
    return str(field(status, "status_message", "statusMessage", "description", "message") or "")
