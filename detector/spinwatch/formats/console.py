"""A log record as the Python SDK's console exporter prints it. Its spans are read by `flat`."""

from __future__ import annotations

from typing import Any

from spinwatch.formats.batch import Batch, parse_id
from spinwatch.formats.fields import seconds
from spinwatch.model.spans import log_record


def recognises(row: dict[str, Any]) -> bool:
    return "severity_number" in row and "observed_timestamp" in row


def decode(row: dict[str, Any], batch: Batch) -> None:
    record = log_record(
        trace_id=parse_id(row.get("trace_id"), 16),
        span_id=parse_id(row.get("span_id"), 8),
        name=str(row.get("event_name") or ""),
        time=seconds(row.get("timestamp") or row["observed_timestamp"]),
        attributes=dict(row.get("attributes") or {}),
        body=row.get("body"),
    )
    batch.logs.append(record)
