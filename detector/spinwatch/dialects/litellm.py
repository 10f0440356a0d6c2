"""LiteLLM's `otel` callback."""

from __future__ import annotations

from typing import Any

from spinwatch.dialects.base import Fields
from spinwatch.dialects.genai import GenAI
from spinwatch.dialects.messages.response import Response, read_response
from spinwatch.dialects.values import unflatten
from spinwatch.model.spans import Span


class LiteLLM(GenAI):
    """GenAI's names, but the tool calls of a reply are kept apart from its messages."""

    name = "LiteLLM"
    markers = ("litellm.call_id", "litellm.provider.model", "metadata.user_api_key_hash")
    libraries = ("litellm",)
    content_remedy = (
        "leave litellm.turn_off_message_logging off, and under a parent span set USE_OTEL_LITELLM_REQUEST_SPAN=true"
    )

    def response(self, span: Span, fields: Fields[Any]) -> Response:
        response = super().response(span, fields)
        if "gen_ai.completion.0.function_call.name" not in span.attributes:
            return response
        asked = read_response(unflatten(span.attributes, "gen_ai.completion.")).reply
        if response.reply is None:
            response.reply = asked
        elif asked is not None and not response.reply.calls:
            response.reply.calls = asked.calls
        return response
