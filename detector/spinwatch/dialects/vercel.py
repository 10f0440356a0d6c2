"""The Vercel AI SDK up to version 6. Later versions speak GenAI."""

from __future__ import annotations

from typing import Any

from spinwatch.dialects.base import Fields
from spinwatch.dialects.genai import GenAI
from spinwatch.dialects.messages.response import Response, read_response
from spinwatch.dialects.values import first
from spinwatch.model.spans import Span
from spinwatch.model.steps import Role

_OPERATION = "ai.operationId"


class Vercel(GenAI):
    """The `ai.*` attributes."""

    name = "Vercel AI SDK"
    markers = (_OPERATION,)
    content_remedy = "leave recordInputs and recordOutputs on in experimental_telemetry"
    keys = GenAI.keys.preferring(
        agent=("ai.telemetry.functionId",),
        conversation=("gen_ai.conversation.id", "ai.telemetry.metadata.sessionId"),
        model=("ai.response.model", "ai.model.id"),
        requested_model=("ai.model.id",),
        provider=("ai.model.provider",),
        response_id=("ai.response.id",),
        input=("ai.prompt.messages",),
        finish_reason=("ai.response.finishReason",),
        input_tokens=("ai.usage.inputTokens", "ai.usage.promptTokens"),
        output_tokens=("ai.usage.outputTokens", "ai.usage.completionTokens"),
        cache_read_tokens=("ai.usage.cachedInputTokens", "ai.usage.inputTokenDetails.cacheReadTokens"),
        cache_write_tokens=("ai.usage.inputTokenDetails.cacheWriteTokens",),
        tool_name=("ai.toolCall.name",),
        call_id=("ai.toolCall.id",),
        arguments=("ai.toolCall.args", "ai.toolCall.input"),
        result=("ai.toolCall.result", "ai.toolCall.output"),
    )

    def role(self, span: Span) -> Role:
        operation = str(span.attributes.get(_OPERATION))
        if operation.endswith((".doGenerate", ".doStream")):
            return Role.MODEL
        if operation == "ai.toolCall":
            return Role.TOOL
        return Role.OTHER if "embed" in operation else Role.AGENT

    def response(self, span: Span, fields: Fields[Any]) -> Response:
        text = first(span.attributes, ("ai.response.text", "ai.response.object"))
        calls = span.attributes.get("ai.response.toolCalls")
        if text is None and calls is None:
            return Response()
        return read_response({"role": "assistant", "content": text, "tool_calls": calls})
