"""OpenInference, with its evaluations and linked evaluator spans."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from spinwatch.dialects import evaluations as names
from spinwatch.dialects.content import known
from spinwatch.dialects.genai import GenAI
from spinwatch.dialects.langgraph import subgraph
from spinwatch.dialects.values import as_structure, as_text, dig, first, unflatten, usage
from spinwatch.model.spans import Attributes, Span
from spinwatch.model.steps import Evaluation, ModelCall, Prompt, Receipt, Role, Usage
from spinwatch.text.basics import label

_KIND = "openinference.span.kind"
_ROLES = {"LLM": Role.MODEL, "TOOL": Role.TOOL, "AGENT": Role.AGENT}
_ROLES |= dict.fromkeys(("EVALUATOR", "GUARDRAIL"), Role.EVALUATOR)
_ANNOTATORS = {"HUMAN": "human", "LLM": "llm_judge", "CODE": "deterministic"}
_FEEDBACK = [(scope, noun) for scope in ("", "trace.", "session.") for noun in ("evaluation", "annotation")]
_FEEDBACK_MARKERS = frozenset(f"{scope}{noun}s.0.{noun}.name" for scope, noun in _FEEDBACK)
# A longer output is a whole graph's state, and not worth parsing for one call's id or usage.
_MAX_PARSED_CHARS = 100_000


class OpenInference(GenAI):
    name = "OpenInference"
    markers = (_KIND, *sorted(_FEEDBACK_MARKERS))
    content_remedy = "unset OPENINFERENCE_HIDE_INPUTS, OPENINFERENCE_HIDE_OUTPUTS and the like"

    def role(self, name: str, attributes: Attributes) -> Role:
        role = _ROLES.get(str(attributes.get(_KIND)).upper())
        # Any LangChain node with "agent" in its name is called an agent, though it only wraps one step.
        if role is Role.AGENT and _metadata(attributes, "langgraph_node") is not None:
            return Role.OTHER
        return role or (Role.OTHER if _KIND in attributes else super().role(name, attributes))

    def agent(self, name: str, attributes: Attributes, role: Role) -> object:
        named = first(attributes, "agent.name", "gen_ai.agent.name") or _metadata(attributes, "lc_agent_name")
        return name.removesuffix(".run") if named is None and role is Role.AGENT else named

    def conversation(self, attributes: Attributes) -> object:
        return first(attributes, "session.id", "gen_ai.conversation.id")

    def branch(self, attributes: Attributes) -> str | None:
        return subgraph(_metadata(attributes, "langgraph_checkpoint_ns"))

    def usage(self, attributes: Attributes) -> Usage | None:
        counts = (
            attributes.get(f"llm.token_count.{key}") for key in ("prompt", "completion", "prompt_details.cache_read")
        )
        return usage(*counts) or super().usage(attributes)

    def model(self, attributes: Attributes) -> object:
        return attributes.get("llm.model_name") or super().model(attributes)

    def response_id(self, attributes: Attributes) -> object:
        output = _output(attributes)
        langchain = dig(output, "generations", 0, 0, "message", "kwargs", "response_metadata", "id")
        return dig(output, "id") or langchain or super().response_id(attributes)

    def messages(self, span: Span) -> tuple[Sequence[Any], Sequence[Any]]:
        inputs, outputs = (
            [item.get("message") for item in unflatten(span.attributes, f"llm.{side}_messages.")]
            for side in ("input", "output")
        )
        return (inputs, outputs) if inputs or outputs else super().messages(span)

    def model_call(self, span: Span) -> ModelCall:
        call = super().model_call(span)
        # Once attributes were dropped, the last message left need not be the last one sent.
        return replace(call, prompt=Prompt(), text=None, continuation=None) if span.dropped_attributes else call

    def tool_fields(self, span: Span) -> tuple[object, object, object, object]:
        attributes = span.attributes
        if "input.value" not in attributes and "tool.name" not in attributes:
            return super().tool_fields(span)
        call_id = first(attributes, "tool_call.id", "tool.id") or _metadata(attributes, "lc_tool_call_id")
        name = attributes.get("tool.name") or span.name
        return name, call_id, attributes.get("input.value"), attributes.get("output.value")

    def delegation(self, span: Span) -> tuple[str | None, str | None]:
        order, answer = (
            known(as_text(span.attributes.get(key)), span.length_limit) for key in ("input.value", "output.value")
        )
        return order, answer

    def receipt(self, span: Span) -> Receipt | None:
        if "usage_metadata" not in str(span.attributes.get("output.value", ""))[:_MAX_PARSED_CHARS]:
            return None
        output = _output(span.attributes)
        message = dig(dig(output, 0, "update") or output, "messages", -1, "data")
        counts = dig(message, "usage_metadata")
        cached = dig(counts, "input_token_details", "cache_read")
        used = usage(dig(counts, "input_tokens"), dig(counts, "output_tokens"), cached)
        return Receipt(used, label(dig(message, "response_metadata", "id"))) if used else None

    def evaluations(self, span: Span) -> tuple[Evaluation, ...]:
        found = super().evaluations(span)
        if span.end and not _FEEDBACK_MARKERS.isdisjoint(span.attributes):
            found += tuple(_feedback(span))
        # Late feedback is a span of its own, whose one link names what it judged.
        if found and len(span.links) == 1 and self.role(span.name, span.attributes) in (Role.EVALUATOR, Role.OTHER):
            trace_id, span_id = span.links[0]
            return tuple(replace(each, trace_id=trace_id, span_id=each.span_id and span_id) for each in found)
        return found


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
                names.ERROR: span.error is not None and span.attributes.get(_KIND) == "EVALUATOR",
            }
            evaluation = names.read_evaluation(fields, span.end, span.trace_id, 0 if scope else span.span_id)
            yield replace(
                evaluation,
                evaluator_id=evaluation.evaluator_id or label(given.get("identifier")),
                conversation=label(span.attributes.get("session.id")) if scope == "session." else None,
            )
