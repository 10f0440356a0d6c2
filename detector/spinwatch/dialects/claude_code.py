"""Claude Code, and the Claude Agent SDK that runs it: its spans, and its logs where there are no spans."""

from __future__ import annotations

from typing import Any

from spinwatch.dialects.base import Fields
from spinwatch.dialects.genai import SERVICE, GenAI
from spinwatch.dialects.messages.response import Response, read_response
from spinwatch.dialects.messages.tokens import usage
from spinwatch.dialects.values import as_structure, dig, first
from spinwatch.model.spans import Attributes, Span, SpanEvent
from spinwatch.model.steps import Role, Usage
from spinwatch.text.basics import label

_SPANS = {"claude_code.llm_request": Role.MODEL, "claude_code.tool": Role.TOOL, "claude_code.interaction": Role.AGENT}
_EVENTS = {
    "api_request": Role.MODEL,
    "api_error": Role.MODEL,
    "assistant_response": Role.MODEL,
    "tool_result": Role.TOOL,
    "tool_decision": Role.TOOL,
}
# The check whether a tool may run, inside the tool's span.
_PERMISSION_SPAN = "claude_code.tool.blocked_on_user"


class ClaudeCode(GenAI):
    """The `claude_code.*` spans and events. Only spans have a tool's result, and only logs the model's words."""

    name = "Claude Code"
    markers = ("llm_request.context", "tool_name_safe", "interaction.sequence")
    libraries = ("com.anthropic.claude_code",)
    content_remedy = (
        "set CLAUDE_CODE_ENHANCED_TELEMETRY_BETA=1, OTEL_TRACES_EXPORTER=otlp, "
        "OTEL_LOG_TOOL_DETAILS=1 and OTEL_LOG_TOOL_CONTENT=1"
    )
    keys = GenAI.keys.preferring(
        conversation=("session.id",),
        model=("model",),
        finish_reason=("stop_reason",),
        tool_name=("tool_name",),
        call_id=("tool_use_id",),
        arguments=("tool_input", "full_command", "file_path", "tool_parameters"),
    )
    step_events = {**_EVENTS, **{f"claude_code.{name}": role for name, role in _EVENTS.items()}}
    supplements = (_PERMISSION_SPAN, "assistant_response", "claude_code.assistant_response")
    prompt_events = ("user_prompt", "claude_code.user_prompt")

    def is_step(self, event: SpanEvent) -> bool:
        """A call that is allowed to run has a `tool_result` of its own."""
        return not event.name.endswith("tool_decision") or _is_refusal(event.attributes)

    def role(self, span: Span) -> Role:
        if span.name == _PERMISSION_SPAN and _is_refusal(span.attributes):
            return Role.TOOL
        return _SPANS.get(span.name) or self.step_events.get(span.name, Role.OTHER)

    def agent(self, span: Span, role: Role) -> object:
        """The service is the agent. Its root span would name the task type differently, but only at the run's end."""
        return span.resource.get(SERVICE)

    def usage(self, span: Span, fields: Fields[Any]) -> Usage | None:
        attributes = span.attributes
        return super().usage(span, fields) or usage(
            attributes.get("input_tokens"),
            attributes.get("output_tokens"),
            cache_read=attributes.get("cache_read_tokens"),
            cache_write=attributes.get("cache_creation_tokens"),
            cache_apart=True,
        )

    def response(self, span: Span, fields: Fields[Any]) -> Response:
        words = span.attributes.get("response")
        return (
            super().response(span, fields) if words is None else read_response({"role": "assistant", "content": words})
        )

    def complete_tool_call(self, span: Span, fields: Fields[Any]) -> None:
        super().complete_tool_call(span, fields)
        if fields.tool_name == "Bash":
            # As its span has it. Its log adds the model's description, which differs for one and the same call.
            fields.arguments = dig(as_structure(fields.arguments), "command") or fields.arguments
        for event in span.events:
            if event.name == "tool.output":
                fields.result = first(event.attributes, ("output", "content", "diff"))
        if _is_refusal(span.attributes):
            # What the model is told, such as "This command requires approval", is not recorded.
            fields.error = "refused"
            fields.result = f"Permission denied (source: {label(span.attributes.get('source'))})"


def _is_refusal(attributes: Attributes) -> bool:
    return attributes.get("decision") == "reject"
