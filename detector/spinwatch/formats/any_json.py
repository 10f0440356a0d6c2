"""Decode one JSON document of any known kind, or say what it looks like."""

from __future__ import annotations

from spinwatch.formats import console, jaeger, otlp_json
from spinwatch.formats.batch import Batch, DecodeError

_OTLP_KEYS = ("resourceSpans", "resourceLogs", "resource_spans", "resource_logs")
_LOOKALIKES = (
    ({"resourceMetrics"}, "OTLP metrics, which hold no spans"),
    ({"resource_metrics"}, "OTLP metrics, which hold no spans"),
    ({"traceId", "localEndpoint"}, "Zipkin JSON"),
    ({"traceId", "id", "timestamp"}, "Zipkin JSON"),
    ({"run_type"}, "a LangSmith export"),
    ({"observations"}, "a Langfuse export"),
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
    # Tempo's and Jaeger's query APIs put OTLP inside a wrapper.
    value = next((value[key] for key in ("trace", "result") if isinstance(value.get(key), dict)), value)
    if "batches" in value:
        value = {"resourceSpans": value["batches"]}
    if not value or any(key in value for key in _OTLP_KEYS):
        return otlp_json.from_value(value)
    for name, form in (("Jaeger JSON", jaeger), ("console exporter output", console)):
        if form.recognises(value):
            try:
                batch: Batch = form.decode(value)
            except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
                raise DecodeError(f"not OTLP, nor valid {name} ({type(error).__name__}: {str(error)[:80]})") from None
            return batch
    looks = next((f"; it looks like {name}" for keys, name in _LOOKALIKES if keys <= value.keys()), "")
    raise DecodeError(f'not OTLP (no "resourceSpans"){looks}')
