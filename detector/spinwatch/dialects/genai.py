"""OpenTelemetry GenAI, old names and new, with MCP, Strands' span events and Google ADK.

This class is also the interface of a dialect: another one overrides what it spells differently.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from spinwatch.dialects import evaluations
from spinwatch.dialects.content import arguments_text, known, result_text
from spinwatch.dialects.messages import last_text, message_list, model_call
from spinwatch.dialects.values import as_structure, as_text, dig, first, unflatten, usage
from spinwatch.model.spans import Attributes, Span
from spinwatch.model.steps import Evaluation, Identity, ModelCall, Prompt, Receipt, Role, ToolCall, Usage
from spinwatch.text.basics import label

TASK_TYPE = "spinwatch.task.type"
SCOPE = "spinwatch.scope"
SERVICE = "service.name"
GUARD_SPAN = "spinwatch.guard"
DETAILS_EVENT = "gen_ai.client.inference.operation.details"
_OPERATION = "gen_ai.operation.name"
_INPUT, _OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
_CHOICE_EVENT = "gen_ai.choice"
_MESSAGE_EVENTS = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
CONTENT_EVENTS = frozenset({DETAILS_EVENT, _CHOICE_EVENT, *_MESSAGE_EVENTS})

_ROLES = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "completion", "llm_call"), Role.MODEL),
    **dict.fromkeys(("execute_tool", "tool_call"), Role.TOOL),
    **dict.fromkeys(("invoke_agent", "agent_call"), Role.AGENT),
}
# Names that frameworks give when the user gave none.
_GENERIC = re.compile(
    r"(?:invoke_agent|invoke_workflow|agent(?: run| workflow)?|invocation|langgraph(?:\.workflow)?|runnable\w{0,20}"
    r"|agentexecutor|strands agents|ai\.[\w.]{1,40}|spinwatch\.guard|(?:code|toolcalling)agent(?:\.run)?)",
    re.I,
)


class GenAI:
    name = "OpenTelemetry GenAI"
    # A span with one of these attributes is in this dialect.
    markers: tuple[str, ...] = (_OPERATION, "gen_ai.request.model", "gen_ai.tool.name", "mcp.method.name")
    content_remedy = (
        "switch on the instrumentation's content capture, usually with "
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY (`true` in older releases)"
    )

    def role(self, name: str, attributes: Attributes) -> Role:
        operation = attributes.get(_OPERATION)
        if isinstance(operation, str):
            return _ROLES.get(operation, Role.OTHER)
        if "gen_ai.tool.name" in attributes or attributes.get("mcp.method.name") == "tools/call":
            return Role.TOOL
        names_model = "gen_ai.request.model" in attributes and "embed" not in name.lower()
        return Role.MODEL if names_model and "gen_ai.agent.name" not in attributes else Role.OTHER

    def agent(self, name: str, attributes: Attributes, role: Role) -> object:
        named = attributes.get("gen_ai.agent.name") or attributes.get("gen_ai.workflow.name")
        if named is None and role is Role.AGENT and name.startswith("invoke_agent "):
            return name.removeprefix("invoke_agent ")
        return named

    def conversation(self, attributes: Attributes) -> object:
        return attributes.get("gen_ai.conversation.id")

    def branch(self, attributes: Attributes) -> str | None:
        """What tells this span's sub-agent from others, where no enclosing span does."""
        return None

    def identify(self, name: str, attributes: Attributes) -> Identity:
        """Read a span's place in its run. The span may still be open."""
        role = self.role(name, attributes)
        given = (
            self.agent(name, attributes, role),
            attributes.get(TASK_TYPE),
            self.conversation(attributes),
            attributes.get(SCOPE),
            self.branch(attributes),
        )
        title = None if role is Role.MODEL or role is Role.TOOL else name
        marked = not attributes.keys().isdisjoint(evaluations.EVALUATOR_MARKERS)
        evaluating = marked and not self._is_judged(role, attributes)
        job = TASK_TYPE in attributes and (role is Role.AGENT or name == GUARD_SPAN)
        try:
            return _identity(role, title, evaluating, job, *given)
        except TypeError:  # a list or a table where a name belongs
            return _identity(role, title, evaluating, job, *map(label, given))

    def _is_judged(self, role: Role, attributes: Attributes) -> bool:
        """Whether an evaluation in a span's attributes is about that span's work, and not made by it."""
        if evaluations.SCORE not in attributes and evaluations.LABEL not in attributes:
            return False
        if role is Role.MODEL:
            judge = attributes.get(evaluations.EVALUATOR_MODEL)
            return not (judge and str(judge) in str(self.model(attributes)))
        return role is Role.AGENT or role is Role.TOOL

    def usage(self, attributes: Attributes) -> Usage | None:
        return usage(
            first(attributes, "gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
            first(attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
            first(attributes, "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_read_input_tokens"),
        )

    def model(self, attributes: Attributes) -> object:
        return attributes.get("gen_ai.response.model") or attributes.get("gen_ai.request.model")

    def response_id(self, attributes: Attributes) -> object:
        return attributes.get("gen_ai.response.id")

    def messages(self, span: Span) -> tuple[Sequence[Any], Sequence[Any]]:
        """A model call's input and output messages."""
        attributes = span.attributes
        inputs, outputs = message_list(attributes.get(_INPUT)), message_list(attributes.get(_OUTPUT))
        if outputs or inputs:
            return inputs, outputs
        if span.events:
            inputs, outputs = _event_messages(span)
        if not (inputs or outputs) and "gcp.vertex.agent.llm_request" in attributes:
            inputs = message_list(dig(as_structure(attributes["gcp.vertex.agent.llm_request"]), "contents"))
            outputs = message_list(dig(as_structure(attributes.get("gcp.vertex.agent.llm_response")), "content"))
        if "gen_ai.prompt.0.role" in attributes or "gen_ai.completion.0.role" in attributes:
            return unflatten(attributes, "gen_ai.prompt."), unflatten(attributes, "gen_ai.completion.")
        return inputs, outputs

    def model_call(self, span: Span) -> ModelCall:
        attributes = span.attributes
        history = attributes.get(_INPUT)
        return model_call(
            self.model(attributes),
            self.usage(attributes),
            self.response_id(attributes),
            *self.messages(span),
            failed=span.error is not None,
            standalone=span.root,
            input_chars=len(history) if isinstance(history, str) else 0,
        )

    def tool_request(self, span: Span) -> ModelCall | None:
        """A call that only follows tool results and asks for more, read without parsing its messages.

        Most calls are such, and their messages hold nothing that the tool spans do not. None for any other call.
        """
        attributes = span.attributes
        history, reply = attributes.get(_INPUT), attributes.get(_OUTPUT)
        if type(history) is not str or type(reply) is not str or '"tool_call"' not in reply or '"text"' in reply:
            return None
        news = max(history.rfind('"assistant"'), 0)
        if history.find('"user"', news) >= 0 or history.find('"human"', news) >= 0:
            return None
        model, response_id = label(self.model(attributes)), label(self.response_id(attributes))
        prompt = Prompt(characters=len(history))
        return ModelCall(model, self.usage(attributes), response_id, None, True, prompt, None, span.error is not None)

    def tool_fields(self, span: Span) -> tuple[object, object, object, object]:
        """A tool call's name, id, arguments and result, as they were recorded."""
        attributes = span.attributes
        arguments = first(attributes, "gen_ai.tool.call.arguments", "tool_arguments")
        result = first(attributes, "gen_ai.tool.call.result", "tool_response")
        if result is None:
            # ADK writes {} for content that it was told not to record.
            given, returned = (attributes.get(f"gcp.vertex.agent.tool_{key}") for key in ("call_args", "response"))
            if returned not in (None, "{}"):
                arguments, result = given, returned
            for event in span.events:
                if event.name == "gen_ai.tool.message":
                    arguments = event.attributes.get("content")
                elif event.name == _CHOICE_EVENT:
                    result = event.attributes.get("message")
        name = attributes.get("gen_ai.tool.name") or span.name.removeprefix("execute_tool ").removeprefix("tools/call ")
        return name, attributes.get("gen_ai.tool.call.id"), arguments, result

    def tool_call(self, span: Span) -> ToolCall:
        name, call_id, arguments, result = self.tool_fields(span)
        attributes, limit = span.attributes, span.length_limit
        failed = span.error is not None or "error.type" in attributes
        given = arguments_text(arguments, limit)
        text = result_text(result, limit)
        # Without the arguments content is off, and equal error messages say too little.
        if failed and not text and (result is None or text == "") and given is not None:
            text = _error_text(span)
        state = known(as_text(attributes.get("spinwatch.tool.state")), limit)
        return ToolCall(label(name) or "tool", label(call_id), given, text, state, failed)

    def delegation(self, span: Span) -> tuple[str | None, str | None]:
        """The order that an agent was given, and its answer."""
        inputs, outputs = self.messages(span)
        return last_text(inputs), last_text(outputs)

    def receipt(self, span: Span) -> Receipt | None:
        """Usage that a wrapper span kept for the model call inside it."""
        return None

    def evaluations(self, span: Span) -> tuple[Evaluation, ...]:
        found: tuple[Evaluation, ...] = ()
        if span.events:
            found = tuple(
                evaluations.read_evaluation(event.attributes, event.time or span.end, span.trace_id, span.span_id)
                for event in span.events
                if event.name == evaluations.EVENT
            )
        attributes = span.attributes
        if span.end and not found and (evaluations.SCORE in attributes or evaluations.LABEL in attributes):
            crashed = span.error is not None and not self._is_judged(self.role(span.name, attributes), attributes)
            fields = {**attributes, evaluations.ERROR: True} if crashed else attributes
            return (evaluations.read_evaluation(fields, span.end, span.trace_id, span.span_id),)
        return found


@lru_cache(maxsize=256, typed=True)
def _identity(role: Role, title: str | None, evaluating: bool, job: bool, *given: object) -> Identity:
    agent, task_type, conversation, scope, branch = map(label, given)
    return Identity(
        role,
        None if title is None or _GENERIC.fullmatch(title) else label(title),
        None if agent is None or (agent != "agent" and _GENERIC.fullmatch(agent)) else agent,
        task_type,
        conversation,
        scope,
        branch,
        evaluating or role is Role.EVALUATOR,
        job,
    )


def _event_messages(span: Span) -> tuple[Sequence[Any], Sequence[Any]]:
    inputs: list[Any] = []
    outputs: list[Any] = []
    for event in span.events:
        fields = event.attributes
        if event.name == DETAILS_EVENT:
            inputs += message_list(fields.get(_INPUT))
            outputs += message_list(fields.get(_OUTPUT))
        elif event.name == _CHOICE_EVENT:
            reply = fields.get("message")
            outputs.append({"content": _blocks(reply)} if isinstance(reply, str) else reply)
        elif role := _MESSAGE_EVENTS.get(event.name):
            inputs.append({**fields, "role": role, "content": _blocks(fields.get("content"))})
    return inputs, outputs


def _blocks(content: object) -> object:
    """Span events cannot nest, so Strands writes a message's blocks as JSON text."""
    if isinstance(content, str) and content.startswith(('[{"text', '[{"tool', '[{"reasoning')):
        return as_structure(content)
    return content


def _error_text(span: Span) -> str | None:
    raised = (event.attributes.get("exception.message") for event in span.events if event.name == "exception")
    return known(as_text(next(raised, None) or span.error or span.attributes.get("error.type")), span.length_limit)
