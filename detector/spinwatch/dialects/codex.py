"""Codex CLI. Its logs have every step; its spans add only the model calls again."""

from __future__ import annotations

import re
from typing import Any

from spinwatch.dialects.base import Fields
from spinwatch.dialects.genai import SERVICE, GenAI
from spinwatch.dialects.values import as_flag
from spinwatch.model.spans import Span, SpanEvent
from spinwatch.model.steps import Role

# The lines of a command's header that differ each time. The one with the exit code stays.
_HEADER_NOISE = re.compile(r"^(?:Chunk ID|Wall time|Original token count): .*\n", re.M)
_DURATION = re.compile(r'"duration_seconds": ?[\d.]+')
_HEADER_CHARS = 300


class Codex(GenAI):
    """The `codex.*` log events."""

    name = "Codex CLI"
    markers = ("codex.usage.total_tokens",)
    libraries = ("codex",)
    content_remedy = "set `exporter` under [otel] in config.toml, since only the logs have tool calls"
    keys = GenAI.keys.preferring(
        conversation=("conversation.id",),
        model=("model",),
        input_tokens=("input_token_count",),
        output_tokens=("output_token_count",),
        cache_read_tokens=("cached_token_count",),
        cache_write_tokens=("cache_write_token_count",),
        tool_name=("tool_name",),
        call_id=("call_id",),
        arguments=("arguments",),
        result=("output",),
    )
    step_events = {"codex.sse_event": Role.MODEL, "codex.websocket_event": Role.MODEL, "codex.tool_result": Role.TOOL}
    request_events = ("codex.api_request",)
    prompt_events = ("codex.user_prompt",)

    def is_step(self, event: SpanEvent) -> bool:
        """Of the events in a response's stream, one has the counts."""
        return self.step_events[event.name] is Role.TOOL or "input_token_count" in event.attributes

    def role(self, span: Span) -> Role:
        has_counts = "gen_ai.usage.input_tokens" in span.attributes
        return self.step_events.get(span.name) or (Role.MODEL if has_counts else Role.OTHER)

    def agent(self, span: Span, role: Role) -> object:
        """The service is the agent. Its root span would name the task type differently, but only at the run's end."""
        return span.resource.get(SERVICE)

    def complete_tool_call(self, span: Span, fields: Fields[Any]) -> None:
        super().complete_tool_call(span, fields)
        if as_flag(span.attributes.get("output_truncated")):
            fields.result = None

    def without_noise(self, result: str) -> str:
        header, mark, _ = result[:_HEADER_CHARS].partition("Output:\n")
        if mark:
            return _HEADER_NOISE.sub("", header) + result[len(header) :]
        return result[:-_HEADER_CHARS] + _DURATION.sub("", result[-_HEADER_CHARS:])
