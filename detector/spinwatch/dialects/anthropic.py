"""The span that the Anthropic SDK makes by itself whenever a tracer provider is set."""

from __future__ import annotations

from spinwatch.dialects.genai import GenAI


class Anthropic(GenAI):
    """GenAI's names, with a switch of its own for content."""

    name = "Anthropic SDK"
    markers = ("anthropic.message.stop_reason",)
    libraries = ("com.anthropic.sdk",)
    content_remedy = "set ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE=content"
    keys = GenAI.keys.preferring(finish_reason=("anthropic.message.stop_reason",))
