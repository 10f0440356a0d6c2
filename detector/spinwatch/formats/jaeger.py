"""The JSON that Jaeger's interface offers for download."""

from __future__ import annotations

from typing import Any

from spinwatch.formats.batch import Batch, parse_id
from spinwatch.model.spans import Attributes, Span, SpanEvent

_MICRO = 1e-6


def recognises(value: dict[str, Any]) -> bool:
    return isinstance(value.get("data"), list) or ("traceID" in value and "spans" in value)


def decode(value: dict[str, Any]) -> Batch:
    batch = Batch()
    for trace in value.get("data", [value]):
        processes = trace.get("processes") or {}
        for span in trace["spans"]:
            process = span.get("process") or processes.get(span.get("processID"), {})
            batch.spans.append(_span(span, {"service.name": process.get("serviceName"), **_tags(process.get("tags"))}))
    return batch


def _span(span: dict[str, Any], resource: Attributes) -> Span:
    tags = _tags(span.get("tags"))
    references = [
        (each.get("refType") == "CHILD_OF", parse_id(each["traceID"], 16), parse_id(each["spanID"], 8))
        for each in span.get("references") or ()
    ]
    parent_id = next((span_id for is_parent, _, span_id in references if is_parent), 0)
    start = int(span["startTime"])
    failed = tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR"
    return Span(
        parse_id(span["traceID"], 16),
        parse_id(span["spanID"], 8),
        parent_id,
        str(span.get("operationName", "")),
        start * _MICRO,
        (start + int(span.get("duration", 0))) * _MICRO,
        tags,
        resource,
        tuple(_event(log) for log in span.get("logs") or ()),
        tuple((trace_id, span_id) for is_parent, trace_id, span_id in references if not is_parent),
        str(tags.get("otel.status_description", "")) if failed else None,
        int(tags.get("otel.dropped_attributes_count", 0)),
        tags.get("span.kind") == "client",
        not parent_id,
    )


def _event(log: dict[str, Any]) -> SpanEvent:
    fields = _tags(log.get("fields"))
    return SpanEvent(str(fields.get("event", "")), int(log.get("timestamp", 0)) * _MICRO, fields)


def _tags(tags: list[dict[str, Any]] | None) -> dict[str, Any]:
    return {str(tag["key"]): tag.get("value") for tag in tags or ()}
