"""The spans that AutoGen makes by itself."""

from __future__ import annotations

from spinwatch.dialects.genai import GenAI


class AutoGen(GenAI):
    """GenAI's names for agents and tools. It records no model calls, and has no switch for content."""

    name = "AutoGen"
    markers = ()
    libraries = ("autogen",)
    content_remedy = (
        "AutoGen itself records none, so add openinference-instrumentation-autogen-agentchat "
        "or an instrumentor for the model's client"
    )
