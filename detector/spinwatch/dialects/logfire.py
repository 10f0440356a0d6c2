"""Pydantic Logfire's instrumentation of model clients."""

from __future__ import annotations

from msgspec.structs import replace

from spinwatch.dialects.genai import GenAI
from spinwatch.model.spans import Span
from spinwatch.model.steps import Role

_TYPE = "logfire.span_type"


class Logfire(GenAI):
    """GenAI's names or, in older releases, the provider's request and response as they were."""

    name = "Logfire"
    markers = ("request_data", "logfire.pending_parent_id")
    content_remedy = "call logfire.instrument_openai() or instrument_anthropic(), and check what scrubbing removes"
    keys = GenAI.keys.preferring(
        input=(*GenAI.keys.input, "request_data"),
        output=(*GenAI.keys.output, "response_data"),
    )

    def normalised(self, span: Span) -> Span:
        if span.attributes.get(_TYPE) == "pending_span":  # a notice that a span has started, with its attributes
            return replace(span, attributes={}, root=False)
        if span.root and span.parent_id and span.attributes.get(_TYPE) == "log":
            # The end of a stream is logged in a context that was saved and restored, which makes its parent remote.
            return replace(span, root=False)
        return span

    def role(self, span: Span) -> Role:
        if "LLM" in str(span.attributes.get("logfire.tags")) and "embed" not in span.name.lower():
            return Role.MODEL
        return super().role(span)
