"""Gemini CLI: its spans, of which each is a trace by itself, and its logs."""

from __future__ import annotations

import re
from typing import Any

from spinwatch.dialects.base import Fields
from spinwatch.dialects.genai import GenAI
from spinwatch.dialects.values import as_structure, dig
from spinwatch.model.spans import Span
from spinwatch.model.steps import Role

_PROCESS_GROUP = re.compile(r"\nProcess Group PGID: \S+")
_FOOTER_CHARS = 200


class GeminiCLI(GenAI):
    """GenAI's names, with messages in Gemini's form and a tool's call in the place of messages."""

    name = "Gemini CLI"
    markers = ("gen_ai.tool.call_id",)
    libraries = ("gemini-cli",)
    content_remedy = "set telemetry.traces and telemetry.logPrompts to true in settings.json"
    keys = GenAI.keys.preferring(
        conversation=("gen_ai.conversation.id", "session.id"),
        model=("model",),
        input=("request_text",),
        output=("response_text",),
        input_tokens=("input_token_count",),
        output_tokens=("output_token_count",),
        reasoning_tokens=("thoughts_token_count",),
        cache_read_tokens=("cached_content_token_count",),
        total_tokens=("total_token_count",),
        tool_name=("function_name",),
        call_id=("gen_ai.tool.call_id",),
        arguments=("function_args",),
    )
    step_events = {
        "gemini_cli.api_response": Role.MODEL,
        "gemini_cli.api_error": Role.MODEL,
        "gemini_cli.tool_call": Role.TOOL,
    }
    request_events = ("gemini_cli.api_request",)
    prompt_events = ("gemini_cli.user_prompt",)

    def role(self, span: Span) -> Role:
        return self.step_events.get(span.name) or super().role(span)

    def complete_tool_call(self, span: Span, fields: Fields[Any]) -> None:
        super().complete_tool_call(span, fields)
        if fields.arguments is None:
            fields.arguments = dig(as_structure(span.attributes.get("gen_ai.input.messages")), "args")
        if fields.result is None:
            outcome = as_structure(span.attributes.get("gen_ai.output.messages"))
            fields.result = dig(outcome, "response", "responseParts", 0, "functionResponse", "response")
            if dig(outcome, "status") == "error":
                fields.error = "error"

    def without_noise(self, result: str) -> str:
        result = result[:-_FOOTER_CHARS] + _PROCESS_GROUP.sub("", result[-_FOOTER_CHARS:])
        return result.removeprefix("<untrusted_context>\n").removesuffix("\n</untrusted_context>")
