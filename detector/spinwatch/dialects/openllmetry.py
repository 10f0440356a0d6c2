"""OpenLLMetry (Traceloop): GenAI names, with its own for workflows and decorated functions."""

from __future__ import annotations

from spinwatch.dialects.genai import GenAI
from spinwatch.dialects.langgraph import subgraph
from spinwatch.dialects.values import first
from spinwatch.model.spans import Attributes, Span
from spinwatch.model.steps import Role

_KIND = "traceloop.span.kind"
_PROPERTY = "traceloop.association.properties."
_ROLES = {"tool": Role.TOOL, "agent": Role.AGENT}


class OpenLLMetry(GenAI):
    name = "OpenLLMetry"
    markers = (_KIND, "traceloop.workflow.name", "llm.request.type")
    content_remedy = "set TRACELOOP_TRACE_CONTENT=true"

    def role(self, name: str, attributes: Attributes) -> Role:
        if "gen_ai.operation.name" in attributes:
            return super().role(name, attributes)
        if "llm.request.type" in attributes:
            return Role.MODEL if attributes["llm.request.type"] in ("chat", "completion") else Role.OTHER
        return _ROLES.get(str(attributes.get(_KIND))) or super().role(name, attributes)

    def agent(self, name: str, attributes: Attributes, role: Role) -> object:
        own = attributes.get("traceloop.entity.name") if role is Role.AGENT else None
        return (
            super().agent(name, attributes, role)
            or own
            or first(attributes, f"{_PROPERTY}lc_agent_name", "traceloop.workflow.name")
        )

    def conversation(self, attributes: Attributes) -> object:
        return first(attributes, "gen_ai.conversation.id", f"{_PROPERTY}thread_id", f"{_PROPERTY}session_id")

    def branch(self, attributes: Attributes) -> str | None:
        return subgraph(attributes.get(f"{_PROPERTY}langgraph_checkpoint_ns"))

    def tool_fields(self, span: Span) -> tuple[object, object, object, object]:
        name, call_id, arguments, result = super().tool_fields(span)
        attributes = span.attributes
        return (
            first(attributes, "gen_ai.tool.name", "traceloop.entity.name") or name,
            call_id,
            attributes.get("traceloop.entity.input") if arguments is None else arguments,
            attributes.get("traceloop.entity.output") if result is None else result,
        )
