"""OpenInference, with its evaluations and linked evaluator spans."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from spinwatch.dialects import evaluations as names
from spinwatch.dialects.base import Fields
from spinwatch.dialects.content import known
from spinwatch.dialects.genai import GenAI
from spinwatch.dialects.langgraph import subgraph
from spinwatch.dialects.messages.history import Request, read_request
from spinwatch.dialects.messages.message import Message
from spinwatch.dialects.messages.parts import is_built_in
from spinwatch.dialects.messages.response import Response, read_response
from spinwatch.dialects.messages.tokens import read_usage
from spinwatch.dialects.values import as_structure, dig, first, unflatten, unflatten_from_end
from spinwatch.model.spans import Attributes, Span
from spinwatch.model.steps import Evaluation, Receipt, Role
from spinwatch.text.basics import label

KIND = "openinference.span.kind"
_FIRST_INPUT = "llm.input_messages.0.message.role"
_FIRST_OUTPUT = "llm.output_messages.0.message.role"
_ROLES = {"LLM": Role.MODEL, "TOOL": Role.TOOL, "AGENT": Role.AGENT}
_ROLES |= dict.fromkeys(("EVALUATOR", "GUARDRAIL"), Role.EVALUATOR)
_ANNOTATORS = {"HUMAN": "human", "LLM": "llm_judge", "CODE": "deterministic"}
_FEEDBACK = [(scope, noun) for scope in ("", "trace.", "session.") for noun in ("evaluation", "annotation")]
_FEEDBACK_MARKERS = frozenset(f"{scope}{noun}s.0.{noun}.name" for scope, noun in _FEEDBACK)
# A longer output is a whole graph's state, and not worth parsing for one call's id or usage.
_MAX_PARSED_CHARS = 100_000
# CrewAI names an agent's span `<role>.<task>.execute` or `<role>._execute_core`.
_CREW_AGENT = re.compile(r"\A([^.]++)\.(?:.*\.)?_?execute\w*", re.S)


class OpenInference(GenAI):
    """The conventions of Arize's instrumentors, which flatten each message into attributes."""

    name = "OpenInference"
    markers = (KIND, _FIRST_INPUT, _FIRST_OUTPUT, *sorted(_FEEDBACK_MARKERS))
    content_remedy = (
        "unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and the like, "
        "and instrument the model's client as well as the framework"
    )
    keys = GenAI.keys.preferring(
        agent=("agent.name",),
        conversation=("session.id",),
        evaluation=tuple(sorted(_FEEDBACK_MARKERS)),
        model=("llm.model_name",),
        provider=("llm.provider", "llm.system"),
        finish_reason=("llm.finish_reason",),
        input_tokens=("llm.token_count.prompt",),
        output_tokens=("llm.token_count.completion",),
        reasoning_tokens=("llm.token_count.completion_details.reasoning",),
        cache_read_tokens=("llm.token_count.prompt_details.cache_read",),
        cache_write_tokens=("llm.token_count.prompt_details.cache_write",),
        total_tokens=("llm.token_count.total",),
        tool_name=("tool.name",),
        call_id=("tool_call.id", "tool.id"),
        arguments=("input.value",),
        result=("output.value",),
    )

    def role(self, span: Span) -> Role:
        attributes = span.attributes
        if KIND not in attributes:
            # The attribute limit may have taken the kind.
            return Role.MODEL if _FIRST_INPUT in attributes or _FIRST_OUTPUT in attributes else super().role(span)
        role = _ROLES.get(str(attributes[KIND]).upper(), Role.OTHER)
        # Any LangChain node with "agent" in its name is called an agent, though it only wraps one step.
        if role is Role.AGENT and _metadata(attributes, "langgraph_node") is not None:
            return Role.OTHER
        return Role.OTHER if role is Role.MODEL and self._calls_nothing(span) else role

    def _calls_nothing(self, span: Span) -> bool:
        """LlamaIndex gives the kind LLM to every method of a model's class, also one that only builds the request."""
        attributes = span.attributes
        has_counts = first(attributes, self.keys.input_tokens + self.keys.output_tokens) is not None
        if _FIRST_OUTPUT in attributes or has_counts:
            return False
        return "._prepare" in span.name or str(attributes.get("output.value")).startswith('{"messages"')

    def agent(self, span: Span, role: Role) -> object:
        named = _metadata(span.attributes, "lc_agent_name")
        return span.attributes.get("graph.node.id") if named is None and role is Role.AGENT else named

    def agent_in_name(self, name: str) -> str | None:
        crew_agent = _CREW_AGENT.fullmatch(name)
        return crew_agent[1] if crew_agent else name.removesuffix(".run").removeprefix("invoke_agent ")

    def branch(self, attributes: Attributes) -> str | None:
        return subgraph(_metadata(attributes, "langgraph_checkpoint_ns"))

    def request(self, span: Span, fields: Fields[Any]) -> Request | None:
        attributes = span.attributes
        body = attributes.get("input.value")
        characters = len(body) if isinstance(body, str) else 0
        # Over its limit, an SDK drops the newest attributes or the oldest. Only the second keeps a history's end.
        has_start = _FIRST_INPUT in attributes
        has_end = has_start
        if span.dropped_attributes:
            has_end = not has_start and body is None and _FIRST_OUTPUT in attributes
        if has_end and not _lists_items(body):
            return Request(from_end=unflatten_from_end(attributes, "llm.input_messages."), characters=characters)
        return super().request(span, fields) if body is None else read_request(body)

    def response(self, span: Span, fields: Fields[Any]) -> Response:
        attributes = span.attributes
        body = attributes.get("output.value")
        response = super().response(span, fields) if body is None else read_response(body)
        if response.reply is not None and _has_rare_parts(response.reply):
            return response
        has_body = response.reply is not None and response.reply.has_body
        if _FIRST_OUTPUT in attributes and not (span.dropped_attributes and has_body):
            response.reply = read_response(unflatten(attributes, "llm.output_messages.")).reply
            if span.dropped_attributes and response.reply is not None:
                response.reply = replace(response.reply, texts=[], has_body=False)
        return response

    def complete_tool_call(self, span: Span, fields: Fields[Any]) -> None:
        super().complete_tool_call(span, fields)
        fields.call_id = fields.call_id or _metadata(span.attributes, "lc_tool_call_id")

    def receipt(self, span: Span) -> Receipt | None:
        if "usage_metadata" not in str(span.attributes.get("output.value", ""))[:_MAX_PARSED_CHARS]:
            return None
        output = _output(span.attributes)
        message = dig(dig(output, 0, "update") or output, "messages", -1, "data")
        used = read_usage(dig(message, "usage_metadata"))
        return Receipt(used, label(dig(message, "response_metadata", "id"))) if used else None

    def evaluations(self, span: Span) -> tuple[Evaluation, ...]:
        found = super().evaluations(span)
        if span.end and not _FEEDBACK_MARKERS.isdisjoint(span.attributes):
            found += tuple(_feedback(span))
        # Late feedback is a span of its own, whose one link names what it judged.
        if found and len(span.links) == 1 and self.role(span) in (Role.EVALUATOR, Role.OTHER):
            trace_id, span_id = span.links[0]
            return tuple(replace(each, trace_id=trace_id, span_id=each.span_id and span_id) for each in found)
        return found


def _lists_items(body: object) -> bool:
    """Whether a request is whole and in the form of OpenAI's Responses, of whose items only some are flattened."""
    return isinstance(body, str) and '"call_id"' in body and known(body, None) is not None


def _has_rare_parts(reply: Message) -> bool:
    """Whether a reply has more than text and function calls. An instrumentor may flatten only those."""
    return bool(reply.attachments or reply.results) or any(map(is_built_in, reply.calls))


def _metadata(attributes: Attributes, key: str) -> object:
    text = attributes.get("metadata")
    return dig(as_structure(text), key) if isinstance(text, str) and key in text else None


def _output(attributes: Attributes) -> Any:
    text = attributes.get("output.value")
    return as_structure(text) if isinstance(text, str) and len(text) <= _MAX_PARSED_CHARS else None


def _feedback(span: Span) -> Iterator[Evaluation]:
    for scope, noun in _FEEDBACK:
        for item in unflatten(span.attributes, f"{scope}{noun}s."):
            if not isinstance(given := item.get(noun), dict):
                continue
            extra = as_structure(given.get("metadata"))
            fields = {
                **span.attributes,
                names.EVALUATOR_MODEL: span.attributes.get(names.EVALUATOR_MODEL) or dig(extra, "model"),
                **(extra if isinstance(extra, dict) else {}),
                names.NAME: given.get("name"),
                names.SCORE: given.get("score"),
                names.LABEL: given.get("label"),
                names.EXPLANATION: given.get("explanation"),
                names.EVALUATOR_TYPE: _ANNOTATORS.get(str(given.get("annotator_kind")).upper()),
                names.ERROR: span.error is not None and span.attributes.get(KIND) == "EVALUATOR",
            }
            evaluation = names.read_evaluation(fields, span.end, span.trace_id, 0 if scope else span.span_id)
            yield replace(
                evaluation,
                evaluator_id=evaluation.evaluator_id or label(given.get("identifier")),
                conversation=label(span.attributes.get("session.id")) if scope == "session." else None,
            )
