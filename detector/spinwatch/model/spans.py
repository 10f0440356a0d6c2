"""Telemetry in one shape, whichever way it came in. Times are seconds since the epoch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

Attributes = Mapping[str, Any]


class SpanEvent(Struct, frozen=True, gc=False):
    """Something that was noted on a span, or logged, at one time."""

    name: str
    time: float
    attributes: Attributes


class Span(Struct, frozen=True, gc=False):
    """One span as it was recorded, before any dialect has read it."""

    trace_id: int
    span_id: int
    parent_id: int
    name: str
    start: float
    end: float
    attributes: Attributes
    resource: Attributes
    events: tuple[SpanEvent, ...] = ()
    links: tuple[tuple[int, int], ...] = ()
    # The status message if the status is an error, else None.
    error: str | None = None
    dropped_attributes: int = 0
    client: bool = False
    # Whether it is the top of its trace in its own process: it has no parent, or one in another process.
    root: bool = False
    length_limit: int | None = None
    # Whether its parent is known to be in the same process. Some senders and formats do not say.
    local_parent: bool = False
    # The name of the instrumentation scope that made it, where the format keeps that.
    library: str = ""


class LogRecord(Struct, frozen=True):
    """A named log event. A structured body is folded into the event's attributes."""

    trace_id: int
    span_id: int
    event: SpanEvent
    resource: Attributes = {}


def log_record(
    trace_id: int,
    span_id: int,
    name: str | None,
    time: float,
    attributes: Attributes,
    body: object,
    resource: Attributes | None = None,
) -> LogRecord:
    fields = {**body, **attributes} if isinstance(body, Mapping) else dict(attributes)
    # The attribute comes first, since Rust's log bridge fills a record's own name with a place in the source.
    event = SpanEvent(str(fields.get("event.name") or name or ""), time, fields)
    return LogRecord(trace_id, span_id, event, resource or {})


def trace_hex(trace_id: int) -> str:
    return f"{trace_id:032x}"


def span_hex(span_id: int) -> str:
    return f"{span_id:016x}"
