"""OpenLLMetry (Traceloop)."""

from __future__ import annotations

from spinwatch.dialects.genai import MODEL_OPERATIONS, OPERATION, GenAI
from spinwatch.dialects.langgraph import subgraph
from spinwatch.dialects.values import first
from spinwatch.model.spans import Attributes, Span
from spinwatch.model.steps import Role

_KIND = "traceloop.span.kind"
_PROPERTY = "traceloop.association.properties."
_ROLES = {"tool": Role.TOOL, "agent": Role.AGENT}


class OpenLLMetry(GenAI):
    """GenAI's names, with its own for workflows and decorated functions."""

    name = "OpenLLMetry"
    markers = (_KIND, "traceloop.workflow.name", "llm.request.type")
    libraries = ("opentelemetry.instrumentation.anthropic",)
    content_remedy = "set TRACELOOP_TRACE_CONTENT=true"
    keys = GenAI.keys.preferring(
        conversation=("gen_ai.conversation.id", f"{_PROPERTY}thread_id", f"{_PROPERTY}session_id"),
        tool_name=("gen_ai.tool.name", "traceloop.entity.name"),
        arguments=("gen_ai.tool.call.arguments", "traceloop.entity.input"),
        result=("gen_ai.tool.call.result", "traceloop.entity.output"),
    )

    def role(self, span: Span) -> Role:
        attributes = span.attributes
        if OPERATION in attributes:
            return super().role(span)
        if "llm.request.type" in attributes:
            return Role.MODEL if attributes["llm.request.type"] in MODEL_OPERATIONS else Role.OTHER
        return _ROLES.get(str(attributes.get(_KIND))) or super().role(span)

    def agent(self, span: Span, role: Role) -> object:
        own = span.attributes.get("traceloop.entity.name") if role is Role.AGENT else None
        inherited = first(span.attributes, (f"{_PROPERTY}lc_agent_name", "traceloop.workflow.name"))
        return own or inherited

    def branch(self, attributes: Attributes) -> str | None:
        return subgraph(attributes.get(f"{_PROPERTY}langgraph_checkpoint_ns"))
