"""Undo what Phoenix does to the spans that it stores, so that its exports read as the spans did when they were sent."""

from __future__ import annotations

from msgspec.structs import replace

from spinwatch.dialects.genai import GenAI
from spinwatch.dialects.openinference import KIND
from spinwatch.dialects.values import as_text
from spinwatch.model.spans import Attributes, Span

# Phoenix translates GenAI's attributes to OpenInference's, and keeps both. The translation loses tool results.
_TRANSLATED_KINDS = ("LLM", "TOOL", "AGENT")
_TRANSLATED = (KIND, "llm.input_messages.", "llm.output_messages.", "output.value")
# A span was sent in OpenInference if it has one of these attributes without any of its sources.
_SOURCES = {
    "input.value": (),
    "agent.name": (),
    "llm.input_messages.0.message.role": ("gen_ai.input.messages", "gen_ai.system_instructions"),
    "llm.input_messages.1.message.role": ("gen_ai.input.messages",),
    "llm.output_messages.0.message.role": ("gen_ai.output.messages",),
    "llm.provider": ("gen_ai.provider.name", "gen_ai.system"),
    "llm.token_count.prompt": ("gen_ai.usage.input_tokens",),
    "output.value": ("gen_ai.tool.call.result", "gen_ai.response.id", "gen_ai.response.model"),
}
_GEN_AI_MARKERS = (*GenAI.markers, "gen_ai.tool.call.id")
_METADATA = "metadata."
_SDK_ATTRIBUTE_LIMIT = 128


def as_sent(span: Span) -> Span:
    """An exported span that seems to be in OpenInference, as its application sent it."""
    if _is_translated(span.attributes):
        own = {key: value for key, value in span.attributes.items() if not key.startswith(_TRANSLATED)}
        return replace(span, attributes=own)
    attributes = _with_whole_metadata(span.attributes)
    # Phoenix does not keep the count of dropped attributes. A span that is exactly full has most likely lost some.
    dropped = span.dropped_attributes or int(len(attributes) == _SDK_ATTRIBUTE_LIMIT)
    return replace(span, attributes=attributes, dropped_attributes=dropped)


def _is_translated(attributes: Attributes) -> bool:
    keys = attributes.keys()
    if attributes.get(KIND) not in _TRANSLATED_KINDS or keys.isdisjoint(_GEN_AI_MARKERS):
        return False
    return not any(key in keys and keys.isdisjoint(sources) for key, sources in _SOURCES.items())


def _with_whole_metadata(attributes: Attributes) -> Attributes:
    """Phoenix parses the JSON text in `metadata`, and its API gives each field as an attribute."""
    parts = {key.removeprefix(_METADATA): value for key, value in attributes.items() if key.startswith(_METADATA)}
    if not parts or "metadata" in attributes:
        return attributes
    others = {key: value for key, value in attributes.items() if not key.startswith(_METADATA)}
    return {**others, "metadata": as_text(parts)}
