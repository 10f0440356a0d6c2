"""Langfuse's observations, from its API, its interface or blob storage, as the spans that its SDK sent."""

from __future__ import annotations

import json
from typing import Any

from msgspec.structs import replace

from spinwatch.formats.batch import Batch
from spinwatch.formats.fields import any_id, field, seconds
from spinwatch.model.spans import Span
from spinwatch.text.basics import parse_json

_PREFIX = "langfuse.observation."
_START = ("startTime", "start_time")
_TRACE_ID = ("traceId", "trace_id")
_SESSION = ("sessionId", "session_id")


def recognises(row: dict[str, Any]) -> bool:
    return _is_observation(row) or any(map(_is_observation, _observations(row)))


def decode(row: dict[str, Any], batch: Batch) -> None:
    if _is_observation(row):
        batch.spans.append(_span(row, session=None))
        return
    trace = row["trace"] if isinstance(row.get("trace"), dict) else row
    spans = []
    for observation in _observations(row):
        try:
            spans.append(_span(observation, session=field(trace, *_SESSION)))
        except (AttributeError, TypeError, ValueError, OverflowError):
            batch.rejected += 1
    batch.spans += _under_one_root(spans, str(trace.get("name") or ""))


def _is_observation(row: Any) -> bool:
    if not isinstance(row, dict) or "span_id" in row or "spanId" in row:
        return False
    return "id" in row and "type" in row and None not in (field(row, *_START), field(row, *_TRACE_ID))


def _observations(trace: dict[str, Any]) -> list[Any]:
    observations = trace.get("observations")
    return observations if isinstance(observations, list) else []


def _span(row: dict[str, Any], session: object) -> Span:
    metadata = _table(row.get("metadata"))
    fields = {
        "type": str(row["type"]).lower() if "type" in row else None,
        "input": _text(row.get("input")),
        "output": _text(row.get("output")),
        "model.name": field(row, "model", "providedModelName", "provided_model_name"),
        "usage_details": _table(field(row, "usageDetails", "usage_details")) or _old_usage(row),
        **{f"metadata.{key}": value for key, value in metadata.items() if isinstance(value, str)},
    }
    # Langfuse keeps the attributes of a span that another library made in the metadata.
    attributes = _table(metadata.get("attributes")) | {_PREFIX + key: value for key, value in fields.items()}
    attributes["session.id"] = field(row, *_SESSION) or session or attributes.get("session.id")
    parent_id = any_id(field(row, "parentObservationId", "parent_observation_id"), 8)
    start = seconds(field(row, *_START))
    failed = row.get("level") == "ERROR"
    return Span(
        trace_id=any_id(field(row, *_TRACE_ID), 16),
        span_id=any_id(row.get("id"), 8),
        parent_id=parent_id,
        name=str(row.get("name") or ""),
        start=start,
        end=seconds(field(row, "endTime", "end_time") or start),
        attributes={key: value for key, value in attributes.items() if value is not None},
        resource=_table(metadata.get("resourceAttributes")),
        error=str(field(row, "statusMessage", "status_message") or "") if failed else None,
        root=not parent_id,
    )


def _under_one_root(spans: list[Span], name: str) -> list[Span]:
    """Older SDKs put observations straight into a trace, which is then their root."""
    tops = [span for span in spans if span.root]
    if len(tops) < 2:
        return spans
    root = Span(
        trace_id=tops[0].trace_id,
        span_id=any_id(f"root of {tops[0].trace_id}", 8),
        parent_id=0,
        name=name,
        start=min(span.start for span in spans),
        end=max(span.end for span in spans),
        attributes={},
        resource=tops[0].resource,
        root=True,
    )
    return [*(replace(span, parent_id=root.span_id, root=False) if span.root else span for span in spans), root]


def _old_usage(row: dict[str, Any]) -> dict[str, Any] | None:
    """The counts from before `usageDetails`. They are 0 where nothing was recorded."""
    counts = _table(row.get("usage"))
    inputs = field(counts, "input") or field(row, "promptTokens", "inputUsage")
    outputs = field(counts, "output") or field(row, "completionTokens", "outputUsage")
    return {"input": inputs, "output": outputs} if inputs or outputs else None


def _table(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        value = parse_json(value)
    return dict(value) if isinstance(value, dict) else {}


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value or None  # blob storage has an empty string for content that was not captured
    return json.dumps(value, ensure_ascii=False)
