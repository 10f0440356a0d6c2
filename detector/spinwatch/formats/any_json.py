"""Decode one JSON document of any known kind, or say what it looks like."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from spinwatch.formats import console, flat, jaeger, langfuse, otlp_json
from spinwatch.formats.batch import Batch, DecodeError, shallow

_OTLP_KEYS = ("resourceSpans", "resourceLogs", "resource_spans", "resource_logs")
# Each has `recognises(row)` and `decode(row, batch)`.
_ROW_FORMS = (("Jaeger JSON", jaeger), ("Langfuse export", langfuse), ("span", flat), ("log record", console))
# Where pages of an API and whole traces keep their rows.
_LISTS = ("data", "traces", "spans")
_MAX_WRAPPINGS = 4
_LOOKALIKES = (
    ({"resourceMetrics"}, "OTLP metrics, which hold no spans"),
    ({"resource_metrics"}, "OTLP metrics, which hold no spans"),
    ({"traceId", "localEndpoint"}, "Zipkin JSON"),
    ({"traceId", "id", "timestamp"}, "Zipkin JSON"),
    ({"run_type"}, "a LangSmith export"),
    ({"id", "timestamp", "tags"}, "Langfuse's traces without their observations, so export the observations"),
    ({"traceEvents"}, "a Chrome trace"),
    ({"event", "schema_version"}, "Spinwatch's own events"),
    ({"trace_id", "findings"}, "the output of spinwatch scan"),
    ({"messages"}, "a chat transcript"),
    ({"role", "content"}, "a chat transcript"),
)


def decode(data: bytes) -> Batch:
    value = otlp_json.load(data)
    if not isinstance(value, dict):
        raise DecodeError("not OTLP (not a JSON object)")
    if (request := _otlp_in(value)) is not None:
        return otlp_json.from_value(request)
    batch = Batch()
    fault = None
    for row in _rows(shallow(value), _MAX_WRAPPINGS):
        try:
            _decode_row(row, batch)
        except DecodeError as error:
            fault = fault or error
            batch.rejected += 1
    if fault and not (batch.spans or batch.logs):
        raise fault
    return batch


def _otlp_in(value: dict[str, Any]) -> dict[str, Any] | None:
    """The OTLP request that `value` is, or that Tempo's and Jaeger's query APIs put inside it."""
    for inside in (value, value.get("trace"), value.get("result")):
        if isinstance(inside, dict) and "batches" in inside:
            return {"resourceSpans": inside["batches"]}
        if isinstance(inside, dict) and any(key in inside for key in _OTLP_KEYS):
            return inside
    return None if value else value


def _rows(value: Any, wrappings: int) -> Iterator[Any]:
    if isinstance(value, list) and wrappings:
        for item in value:
            yield from _rows(item, wrappings - 1)
        return
    if not isinstance(value, dict) or not wrappings or any(form.recognises(value) for _, form in _ROW_FORMS):
        yield value
        return
    listed = (value[key] for key in _LISTS if isinstance(value.get(key), list | dict))
    inside = flat.transposed(value) or next(listed, None)
    if inside is None:
        yield value
    else:
        yield from _rows(inside, wrappings if isinstance(inside, list) else wrappings - 1)


def _decode_row(row: Any, batch: Batch) -> None:
    if not isinstance(row, dict):
        raise DecodeError('not OTLP (no "resourceSpans")')
    for name, form in _ROW_FORMS:
        if form.recognises(row):
            try:
                form.decode(row, batch)
            except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
                raise DecodeError(f"not OTLP, nor a valid {name} ({type(error).__name__}: {str(error)[:80]})") from None
            return
    looks = next((f"; it looks like {name}" for keys, name in _LOOKALIKES if keys <= row.keys()), "")
    raise DecodeError(f'not OTLP (no "resourceSpans"){looks}')
