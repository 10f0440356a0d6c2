"""The Vercel AI SDK up to version 6. Later versions speak GenAI."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from spinwatch.dialects.genai import GenAI
from spinwatch.dialects.messages import message_list
from spinwatch.dialects.values import as_structure, first, usage
from spinwatch.model.spans import Attributes, Span
from spinwatch.model.steps import Role, Usage

_OPERATION = "ai.operationId"


class Vercel(GenAI):
    name = "Vercel AI SDK"
    markers = (_OPERATION,)
    content_remedy = "leave recordInputs and recordOutputs on in experimental_telemetry"

    def role(self, name: str, attributes: Attributes) -> Role:
        operation = str(attributes[_OPERATION])
        if operation.endswith((".doGenerate", ".doStream")):
            return Role.MODEL
        return Role.TOOL if operation == "ai.toolCall" else Role.OTHER if "embed" in operation else Role.AGENT

    def agent(self, name: str, attributes: Attributes, role: Role) -> object:
        return first(attributes, "ai.telemetry.functionId", "gen_ai.agent.name")

    def conversation(self, attributes: Attributes) -> object:
        return first(attributes, "gen_ai.conversation.id", "ai.telemetry.metadata.sessionId")

    def usage(self, attributes: Attributes) -> Usage | None:
        return usage(
            first(attributes, "ai.usage.inputTokens", "ai.usage.promptTokens", "gen_ai.usage.input_tokens"),
            first(attributes, "ai.usage.outputTokens", "ai.usage.completionTokens", "gen_ai.usage.output_tokens"),
            attributes.get("ai.usage.cachedInputTokens"),
        )

    def model(self, attributes: Attributes) -> object:
        return first(attributes, "ai.response.model", "ai.model.id") or super().model(attributes)

    def response_id(self, attributes: Attributes) -> object:
        return attributes.get("ai.response.id") or super().response_id(attributes)

    def messages(self, span: Span) -> tuple[Sequence[Any], Sequence[Any]]:
        attributes = span.attributes
        reply = {
            "content": first(attributes, "ai.response.text", "ai.response.object"),
            "tool_calls": as_structure(attributes.get("ai.response.toolCalls")),
        }
        return message_list(attributes.get("ai.prompt.messages")), [reply] if any(reply.values()) else []

    def tool_fields(self, span: Span) -> tuple[object, object, object, object]:
        attributes = span.attributes
        return (
            attributes.get("ai.toolCall.name"),
            attributes.get("ai.toolCall.id"),
            first(attributes, "ai.toolCall.args", "ai.toolCall.input"),
            first(attributes, "ai.toolCall.result", "ai.toolCall.output"),
        )
