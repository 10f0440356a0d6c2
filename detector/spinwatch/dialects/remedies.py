"""What to switch on when the telemetry leaves Spinwatch blind."""

from __future__ import annotations

from spinwatch.dialects import DIALECTS

_REMEDIES = {
    "no_content": "steps carry no arguments or results, so repetition cannot be seen; {content}; "
    "if content travels as log records, pass those on too",
    "no_tokens": "model calls carry no token counts, so cost is estimated from their text or missed; "
    "when streaming, ask the provider for usage (stream_options.include_usage)",
    "dropped_attributes": "the SDK dropped span attributes, so some token counts are recovered or estimated; "
    "set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=4096",
    "sampled": "the sampler drops spans before Spinwatch sees them; wrap it in spinwatch.RecordAll(...) "
    "or set OTEL_TRACES_SAMPLER=spinwatch_record_all, which exports the same sample",
}


def remedy(blind_spot: str, dialect: str | None = None) -> str:
    content = next((each for each in DIALECTS if each.name == dialect), DIALECTS[-1]).content_remedy
    return _REMEDIES[blind_spot].format(content=content)
