"""Claude Code, and the Claude Agent SDK that runs it: its spans, and its logs where there are no spans."""

from __future__ import annotations

from spinwatch.dialects.base import ToolFields
from spinwatch.dialects.genai import GenAI
from spinwatch.dialects.messages.response import Response, read_response
from spinwatch.dialects.messages.tokens import usage
from spinwatch.dialects.values import first
from spinwatch.model.spans import Attributes, Span
from spinwatch.model.steps import Role, Usage

_SPANS = {"claude_code.llm_request": Role.MODEL, "claude_code.tool": Role.TOOL, "claude_code.interaction": Role.AGENT}
_EVENTS = {
    "api_request": Role.MODEL,
    "api_error": Role.MODEL,
    "assistant_response": Role.MODEL,
    "tool_result": Role.TOOL,
}


class ClaudeCode(GenAI):
    """Only spans have a tool's result, and only logs have the model's words."""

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
    supplement_events = ("assistant_response", "claude_code.assistant_response")
    prompt_events = ("user_prompt", "claude_code.user_prompt")

    def role(self, span: Span) -> Role:
        return _SPANS.get(span.name) or self.step_events.get(span.name, Role.OTHER)

    def usage(self, attributes: Attributes) -> Usage | None:
        return super().usage(attributes) or usage(
            attributes.get("input_tokens"),
            attributes.get("output_tokens"),
            cache_read=attributes.get("cache_read_tokens"),
            cache_write=attributes.get("cache_creation_tokens"),
            cache_apart=True,
        )

    def response(self, span: Span) -> Response:
        words = span.attributes.get("response")
        return super().response(span) if words is None else read_response({"role": "assistant", "content": words})

    def tool_fields(self, span: Span) -> ToolFields:
        fields = super().tool_fields(span)
        for event in span.events:
            if event.name == "tool.output":
                fields.result = first(event.attributes, ("output", "content", "diff"))
        return fields
