"""OpenTelemetry GenAI, old names and new, with MCP, Strands' span events and Google ADK.

Other dialects extend this one, so whatever they do not spell in their own way is still found.
"""

from __future__ import annotations

from itertools import chain
from typing import Any

from spinwatch.dialects import evaluations
from spinwatch.dialects.base import Dialect, Fields, Names
from spinwatch.dialects.messages.history import Request, read_request
from spinwatch.dialects.messages.message import read_message
from spinwatch.dialects.messages.response import Response, read_response
from spinwatch.dialects.values import as_items, as_structure, first, is_table, unflatten, unflatten_from_end
from spinwatch.model.spans import Attributes, Span, SpanEvent
from spinwatch.model.steps import Evaluation, Role

TASK_TYPE = "spinwatch.task.type"
SCOPE = "spinwatch.scope"
SERVICE = "service.name"
INSTANCE = ("k8s.pod.name", "service.instance.id", "host.name")
HOST = "host.name"
GUARD_SPAN = "spinwatch.guard"
OPERATION = "gen_ai.operation.name"

_INPUT = "gen_ai.input.messages"
_OUTPUT = "gen_ai.output.messages"
_INSTRUCTIONS = "gen_ai.system_instructions"
_CHOICE_EVENT = "gen_ai.choice"
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
# These hold a call's input or output under the same names as a span would.
_DETAILS_EVENTS = ("gen_ai.client.inference.operation.details", "gen_ai.content.prompt", "gen_ai.content.completion")
CONTENT_EVENTS = frozenset({*_DETAILS_EVENTS, _CHOICE_EVENT, *_MESSAGE_EVENTS})

# LiteLLM names an operation after the function that was called, with an `a` in front if it is asynchronous.
_FUNCTIONS = ("completion", "text_completion", "generate_content", "responses", "anthropic_messages")
MODEL_OPERATIONS = (
    "chat",
    "llm_call",
    "call_llm",
    "chat.completions",
    *_FUNCTIONS,
    *(f"a{name}" for name in _FUNCTIONS),
)
_ROLES = {
    **dict.fromkeys(MODEL_OPERATIONS, Role.MODEL),
    **dict.fromkeys(("execute_tool", "tool_call"), Role.TOOL),
    **dict.fromkeys(("invoke_agent", "agent_call"), Role.AGENT),
}
# ADK writes {} for content that it was told not to record.
_NOT_RECORDED = (None, "{}")
_NO_REPLY = ("embed", "rerank", "moderation", "image", "speech", "transcription", "agent", "workflow", "chain")


class GenAI(Dialect):
    """The standard attributes, and the older ones that libraries still send."""

    name = "OpenTelemetry GenAI"
    markers: tuple[str, ...] = (OPERATION, "gen_ai.request.model", "gen_ai.tool.name", "mcp.method.name")
    content_remedy = (
        "switch on the instrumentation's content capture, usually with "
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY (`true` in older releases)"
    )
    keys: Fields[Names] = Fields(
        agent=("gen_ai.agent.name", "gen_ai.workflow.name"),
        conversation=("gen_ai.conversation.id",),
        task_type=(TASK_TYPE,),
        scope=(SCOPE,),
        evaluator=tuple(sorted(evaluations.EVALUATOR_MARKERS)),
        evaluation=(evaluations.SCORE, evaluations.LABEL),
        model=("gen_ai.response.model", "gen_ai.request.model"),
        requested_model=("gen_ai.request.model",),
        provider=("gen_ai.provider.name", "gen_ai.system"),
        server=("server.address", "gen_ai.openai.api_base"),
        response_id=("gen_ai.response.id",),
        input=(_INPUT, "gen_ai.prompt", "gcp.vertex.agent.llm_request"),
        output=(_OUTPUT, "gen_ai.completion", "gcp.vertex.agent.llm_response"),
        instructions=(_INSTRUCTIONS,),
        finish_reason=("gen_ai.response.finish_reasons", "gen_ai.response.finish_reason"),
        input_tokens=("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
        output_tokens=("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
        reasoning_tokens=("gen_ai.usage.reasoning.output_tokens", "gen_ai.usage.reasoning_tokens"),
        cache_read_tokens=("gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
        cache_write_tokens=(
            "gen_ai.usage.cache_write.input_tokens",
            "gen_ai.usage.cache_creation.input_tokens",
            "gen_ai.usage.cache_write_input_tokens",
            "gen_ai.usage.cache_creation_input_tokens",
        ),
        total_tokens=("gen_ai.usage.total_tokens", "llm.usage.total_tokens"),
        tool_name=("gen_ai.tool.name",),
        call_id=("gen_ai.tool.call.id",),
        arguments=("gen_ai.tool.call.arguments", "tool_arguments", "gen_ai.tool.input"),
        result=("gen_ai.tool.call.result", "tool_response", "gen_ai.tool.output"),
        tool_state=("spinwatch.tool.state",),
        error=("error.type",),
    )

    def role(self, span: Span) -> Role:
        attributes = span.attributes
        operation = attributes.get(OPERATION)
        if isinstance(operation, str):
            return _ROLES.get(operation) or self._role_of_unknown(operation, attributes)
        if "gen_ai.tool.name" in attributes or attributes.get("mcp.method.name") == "tools/call":
            return Role.TOOL
        names_model = "gen_ai.request.model" in attributes and "embed" not in span.name.lower()
        return Role.MODEL if names_model and "gen_ai.agent.name" not in attributes else Role.OTHER

    def _role_of_unknown(self, operation: str, attributes: Attributes) -> Role:
        """Libraries name operations after their own functions. One in which a model wrote something is a call."""
        wrote = "gen_ai.request.model" in attributes and first(attributes, self.keys.output_tokens)
        return Role.MODEL if wrote and not any(word in operation for word in _NO_REPLY) else Role.OTHER

    def agent_in_name(self, name: str) -> str | None:
        return name.removeprefix("invoke_agent ") if name.startswith("invoke_agent ") else None

    def request(self, span: Span, fields: Fields[Any]) -> Request | None:
        if fields.input not in _NOT_RECORDED:
            return read_request(fields.input, fields.instructions)
        if "gen_ai.prompt.0.role" in span.attributes:
            # Once attributes were dropped, the last message left need not be the last one sent.
            flattened = () if span.dropped_attributes else unflatten_from_end(span.attributes, "gen_ai.prompt.")
            return Request(from_end=flattened, instructions=fields.instructions)
        return _request_in_events(span.events, fields.instructions) if span.events else None

    def response(self, span: Span, fields: Fields[Any]) -> Response:
        if fields.output not in _NOT_RECORDED:
            return read_response(fields.output)
        attributes = span.attributes
        if "gen_ai.completion.0.role" in attributes or "gen_ai.completion.0.content" in attributes:
            return read_response(unflatten(attributes, "gen_ai.completion."))
        return _response_in_events(span.events)

    def complete_tool_call(self, span: Span, fields: Fields[Any]) -> None:
        if fields.result is not None:
            return
        returned = span.attributes.get("gcp.vertex.agent.tool_response")
        if returned not in _NOT_RECORDED:
            fields.arguments = span.attributes.get("gcp.vertex.agent.tool_call_args")
            fields.result = returned
        for event in span.events:
            if event.name == "gen_ai.tool.message":
                fields.arguments = event.attributes.get("content")
            elif event.name == _CHOICE_EVENT:
                fields.result = event.attributes.get("message")

    def delegation(self, span: Span, fields: Fields[Any]) -> tuple[object, object]:
        if fields.arguments is not None or fields.result is not None:
            return fields.arguments, fields.result
        request = self.request(span, fields)
        order = request and _last_words(request)
        # An agent's output may hold every message of its run.
        if _OUTPUT in span.attributes:
            answer = _last_words(read_request(span.attributes[_OUTPUT]))
        else:
            reply = self.response(span, fields).reply
            answer = reply.text if reply else None
        return order or None, answer or None

    def evaluations(self, span: Span) -> tuple[Evaluation, ...]:
        if span.events:
            found = tuple(
                evaluations.read_evaluation(event.attributes, event.time or span.end, span.trace_id, span.span_id)
                for event in span.events
                if event.name == evaluations.EVENT
            )
            if found:
                return found
        attributes = span.attributes
        if not span.end or (evaluations.SCORE not in attributes and evaluations.LABEL not in attributes):
            return ()
        crashed = span.error is not None and not self.is_judged(self.role(span), attributes)
        fields = {**attributes, evaluations.ERROR: True} if crashed else attributes
        return (evaluations.read_evaluation(fields, span.end, span.trace_id, span.span_id),)


def _request_in_events(events: tuple[SpanEvent, ...], instructions: object) -> Request:
    pieces: list[Any] = []
    for event in events:
        fields = event.attributes
        if event.name in _DETAILS_EVENTS:
            pieces.append(read_request(first(fields, (_INPUT, "gen_ai.prompt"))).from_end)
            instructions = instructions or fields.get(_INSTRUCTIONS)
        elif role := _MESSAGE_EVENTS.get(event.name):
            pieces.append([{**fields, "role": role}])
    return Request(from_end=chain.from_iterable(reversed(pieces)), instructions=instructions)


def _response_in_events(events: tuple[SpanEvent, ...]) -> Response:
    messages: list[Any] = []
    for event in events:
        fields = event.attributes
        if event.name in _DETAILS_EVENTS and (output := first(fields, (_OUTPUT, "gen_ai.completion"))):
            messages += as_items(as_structure(output)) or [output]
        elif event.name == _CHOICE_EVENT:
            message = fields.get("message")
            if isinstance(message, str):
                message = {"content": message}
            if is_table(message):
                messages.append({**fields, "message": message})
    return read_response(messages)


def _last_words(request: Request) -> str | None:
    return read_message(next(iter(request.from_end), None)).text
