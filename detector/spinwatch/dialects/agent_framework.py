"""Microsoft Agent Framework."""

from __future__ import annotations

from spinwatch.dialects.genai import GenAI


class AgentFramework(GenAI):
    """GenAI's names, with a switch of its own for content."""

    name = "Microsoft Agent Framework"
    markers = ()
    libraries = ("agent_framework", "Experimental.Microsoft.Agents")
    content_remedy = "set ENABLE_SENSITIVE_DATA=true"
