"""Langfuse's SDK, version 3 and later."""

from __future__ import annotations

from msgspec.structs import replace

from spinwatch.dialects.genai import GenAI
from spinwatch.dialects.langgraph import subgraph
from spinwatch.model.spans import Attributes, Span
from spinwatch.model.steps import Role

_OBSERVATION = "langfuse.observation."
_TYPE = f"{_OBSERVATION}type"
_INPUT = (f"{_OBSERVATION}input",)
_OUTPUT = (f"{_OBSERVATION}output",)
_ROLES = {"generation": Role.MODEL, "tool": Role.TOOL, "agent": Role.AGENT}
_ROLES |= dict.fromkeys(("evaluator", "guardrail"), Role.EVALUATOR)


class Langfuse(GenAI):
    """Observations: each has a type, an input and an output, and is named after its tool or agent."""

    name = "Langfuse"
    markers = (_TYPE,)
    content_remedy = (
        "leave capture_input and capture_output on in @observe, and unset LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED"
    )
    keys = GenAI.keys.preferring(
        agent=(f"{_OBSERVATION}metadata.lc_agent_name",),
        conversation=("session.id", "langfuse.session.id"),
        model=(f"{_OBSERVATION}model.name",),
        input=_INPUT,
        output=_OUTPUT,
        usage=(f"{_OBSERVATION}usage_details",),
        arguments=_INPUT,
        result=_OUTPUT,
    )

    def normalised(self, span: Span) -> Span:
        if span.error is None and span.attributes.get(f"{_OBSERVATION}level") == "ERROR":
            return replace(span, error=str(span.attributes.get(f"{_OBSERVATION}status_message", "")))
        return span

    def role(self, span: Span) -> Role:
        role = _ROLES.get(str(span.attributes.get(_TYPE)).lower())
        # Any LangChain node with "agent" in its name is called an agent, though it only wraps one step.
        if role is Role.AGENT and f"{_OBSERVATION}metadata.langgraph_node" in span.attributes:
            return Role.OTHER
        return role or super().role(span)

    def agent_in_name(self, name: str) -> str | None:
        return name.removeprefix("invoke_agent ")

    def branch(self, attributes: Attributes) -> str | None:
        return subgraph(attributes.get(f"{_OBSERVATION}metadata.langgraph_checkpoint_ns"))
