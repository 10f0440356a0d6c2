"""The JSON that Jaeger's interface offers for download."""

from __future__ import annotations

from typing import Any

from spinwatch.formats.batch import Batch, parse_id
from spinwatch.model.spans import Attributes, Span, SpanEvent

_MICRO = 1e-6


def recognises(row: dict[str, Any]) -> bool:
    return "spans" in row and ("traceID" in row or "processes" in row)


def decode(trace: dict[str, Any], batch: Batch) -> None:
    processes = trace.get("processes") or {}
    for span in trace["spans"]:
        process = span.get("process") or processes.get(span.get("processID"), {})
        batch.spans.append(_span(span, {"service.name": process.get("serviceName"), **_tags(process.get("tags"))}))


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
        trace_id=parse_id(span["traceID"], 16),
        span_id=parse_id(span["spanID"], 8),
        parent_id=parent_id,
        name=str(span.get("operationName", "")),
        start=start * _MICRO,
        end=(start + int(span.get("duration", 0))) * _MICRO,
        attributes=tags,
        resource=resource,
        events=tuple(_event(log) for log in span.get("logs") or ()),
        links=tuple((trace_id, span_id) for is_parent, trace_id, span_id in references if not is_parent),
        error=str(tags.get("otel.status_description", "")) if failed else None,
        dropped_attributes=int(tags.get("otel.dropped_attributes_count", 0)),
        client=tags.get("span.kind") == "client",
        root=not parent_id,
        library=str(tags.get("otel.scope.name") or tags.get("otel.library.name") or ""),
    )


def _event(log: dict[str, Any]) -> SpanEvent:
    fields = _tags(log.get("fields"))
    return SpanEvent(str(fields.get("event", "")), int(log.get("timestamp", 0)) * _MICRO, fields)


def _tags(tags: list[dict[str, Any]] | None) -> dict[str, Any]:
    return {str(tag["key"]): tag.get("value") for tag in tags or ()}
