"""What the Python SDK's console exporters print: one JSON object for each span or log record."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from spinwatch.formats.batch import Batch, parse_id
from spinwatch.model.spans import Span, SpanEvent, log_record


def recognises(value: dict[str, Any]) -> bool:
    return ("context" in value and "end_time" in value) or (
        "severity_number" in value and "observed_timestamp" in value
    )


def decode(value: dict[str, Any]) -> Batch:
    attributes = dict(value.get("attributes") or {})
    if "context" not in value:
        time = _seconds(value.get("timestamp") or value["observed_timestamp"])
        name = str(value.get("event_name") or "")
        return Batch(logs=[log_record(*_ids(value), name, time, attributes, value.get("body"))])
    status, parent_id = value.get("status") or {}, parse_id(value.get("parent_id"), 8)
    span = Span(
        *_ids(value["context"]),
        parent_id,
        str(value.get("name", "")),
        _seconds(value["start_time"]),
        _seconds(value["end_time"]),
        attributes,
        dict((value.get("resource") or {}).get("attributes") or {}),
        tuple(
            SpanEvent(str(event["name"]), _seconds(event["timestamp"]), dict(event.get("attributes") or {}))
            for event in value.get("events") or ()
        ),
        tuple(_ids(link["context"]) for link in value.get("links") or ()),
        str(status.get("description") or "") if status.get("status_code") == "ERROR" else None,
        client=value.get("kind") == "SpanKind.CLIENT",
        root=not parent_id,
    )
    return Batch(spans=[span])


def _ids(context: dict[str, Any]) -> tuple[int, int]:
    return parse_id(context.get("trace_id"), 16), parse_id(context.get("span_id"), 8)


def _seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()
