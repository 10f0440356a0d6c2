"""LangSmith's OpenTelemetry export."""

from __future__ import annotations

from msgspec.structs import replace

from spinwatch.dialects.genai import GenAI
from spinwatch.dialects.langgraph import subgraph
from spinwatch.model.spans import Attributes, Span
from spinwatch.model.steps import Role

_KIND = "langsmith.span.kind"
_METADATA = "langsmith.metadata."
_ROLES = {"llm": Role.MODEL, "tool": Role.TOOL}


class LangSmith(GenAI):
    """Every span has its input in `gen_ai.prompt` and its output in `gen_ai.completion`, a tool's too."""

    name = "LangSmith"
    markers = (_KIND,)
    content_remedy = "unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS"
    keys = GenAI.keys.preferring(
        agent=(f"{_METADATA}lc_agent_name",),
        conversation=(f"{_METADATA}thread_id", f"{_METADATA}session_id", f"{_METADATA}conversation_id"),
        usage=(f"{_METADATA}usage_metadata",),
        arguments=("gen_ai.prompt",),
        result=("gen_ai.completion",),
    )

    def normalised(self, span: Span) -> Span:
        """LangSmith writes {} for content that it was told to hide."""
        hidden = [key for key in ("gen_ai.prompt", "gen_ai.completion") if span.attributes.get(key) in ("{}", b"{}")]
        if "gen_ai.completion" not in hidden:
            return span
        return replace(span, attributes={key: value for key, value in span.attributes.items() if key not in hidden})

    def role(self, span: Span) -> Role:
        return _ROLES.get(str(span.attributes.get(_KIND)).lower(), Role.OTHER)

    def branch(self, attributes: Attributes) -> str | None:
        return subgraph(attributes.get(f"{_METADATA}langgraph_checkpoint_ns"))
