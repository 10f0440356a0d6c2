"""What to switch on when the telemetry leaves Spinwatch blind."""

from __future__ import annotations

from collections.abc import Mapping

from spinwatch.dialects import DIALECTS

_REMEDIES = {
    "no_content": "no content: steps carry no messages, arguments or results, so repetition cannot be seen; {content}; "
    "if content travels as log records, pass those on too",
    "no_tool_results": "the model asks for tools, but no span or history has their results, "
    "so repetition cannot be seen; trace the tool calls, or {content}",
    "unknown_dialect": "spans look like an agent's work, but no model call among them is in a known dialect; "
    "instrument the model's client (docs/frameworks.md), or map your own attribute names with the [attributes] setting",
    "no_steps": "no span is a model call or a tool call in a known dialect; instrument the agent "
    "(docs/frameworks.md) on the tracer provider that Spinwatch watches, "
    "or map your own attribute names with the [attributes] setting",
    "no_tokens": "model calls carry no token counts, so cost is estimated from their text or missed; "
    "when streaming, ask the provider for usage (stream_options.include_usage)",
    "dropped_attributes": "the SDK dropped span attributes, so some token counts are recovered or estimated; "
    "set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=4096",
    "sampled": "the sampler drops spans before Spinwatch sees them; wrap it in spinwatch.RecordAll(...) "
    "or set OTEL_TRACES_SAMPLER=spinwatch_record_all, which exports the same sample",
}
# These are counted for single steps, and one tool that returns nothing is not worth a log line.
_COMMON = ("no_content", "no_tokens")
_BLIND_STEPS = 3
_BLIND_SHARE = 0.2


def remedy(blind_spot: str, dialect: str | None = None) -> str:
    content = next((each for each in DIALECTS if each.name == dialect), DIALECTS[-1]).content_remedy
    return _REMEDIES[blind_spot].format(content=content)


def remedies_to_log(blind: Mapping[str, int], steps: int, dialect: str | None) -> dict[str, str]:
    """By blind spot, the remedy for each that is worth a log line."""
    enough = max(_BLIND_STEPS, _BLIND_SHARE * steps)
    due = (reason for reason, count in blind.items() if count >= (enough if reason in _COMMON else 1))
    return {reason: remedy(reason, dialect) for reason in due}
