"""What a dialect is: it says where a stack puts things. `messages` reads what it finds there."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.dialects import evaluations
from spinwatch.dialects.messages.history import Request, read_request
from spinwatch.dialects.messages.response import Response, read_response
from spinwatch.dialects.messages.tokens import read_usage, usage
from spinwatch.dialects.values import first
from spinwatch.model.spans import Attributes, Span, SpanEvent
from spinwatch.model.steps import Evaluation, Receipt, Role, Usage

T = TypeVar("T")
Names = tuple[str, ...]
_NONE: Any = ()


class Fields(Struct, Generic[T], gc=False):
    """The things that a span's attributes may hold.

    In a dialect's `keys`, each field lists the attributes to look in, and the first that a span has counts. For one
    span, each field is that attribute's value, which may be of any type, or None.
    """

    # Which run the span belongs to.
    agent: T = _NONE
    conversation: T = _NONE
    task_type: T = _NONE
    scope: T = _NONE
    # Signs that the span is an evaluator's work, and that it holds an evaluation.
    evaluator: T = _NONE
    evaluation: T = _NONE
    # A model call. Its input and output may be in any form that `messages` knows.
    model: T = _NONE
    requested_model: T = _NONE
    provider: T = _NONE
    server: T = _NONE
    response_id: T = _NONE
    input: T = _NONE
    output: T = _NONE
    instructions: T = _NONE
    finish_reason: T = _NONE
    # Its tokens: in one table of counts, or each in an attribute.
    usage: T = _NONE
    input_tokens: T = _NONE
    output_tokens: T = _NONE
    reasoning_tokens: T = _NONE
    cache_read_tokens: T = _NONE
    cache_write_tokens: T = _NONE
    total_tokens: T = _NONE
    # A tool call. Any `error` means that it failed.
    tool_name: T = _NONE
    call_id: T = _NONE
    arguments: T = _NONE
    result: T = _NONE
    tool_state: T = _NONE
    error: T = _NONE

    def preferring(self: Fields[Names], **own: Names) -> Fields[Names]:
        """These keys, with a stack's `own` ahead of them. Stacks mix conventions, so the others still count."""
        return replace(self, **{field: (*names, *getattr(self, field)) for field, names in own.items()})


class Dialect:
    """Says where one stack, such as a framework and its instrumentation, records each thing.

    Most dialects extend `GenAI`, set `keys` and override `role`.
    """

    name: str
    # A span is in this dialect if it has one of these attributes, or its library's name begins with one of these.
    markers: Names = ()
    libraries: Names = ()
    keys: Fields[Names]
    # What to switch on when content is missing. It completes a sentence.
    content_remedy: str
    # For a stack that logs its steps: the events that may be a step.
    step_events: Mapping[str, Role] = {}
    # The events that hold the input of the next model call.
    request_events: Names = ()
    # The spans and events that only say more about a step that another one records.
    supplements: Names = ()
    # The events with which a person's prompt starts a new run.
    prompt_events: Names = ()

    def recognises(self, keys: frozenset[str], library: str) -> bool:
        """Whether a span with these attributes is in this dialect."""
        # A span that was made from a log record has its dialect's name for a library.
        return library == self.name or library.startswith(self.libraries) or not keys.isdisjoint(self.markers)

    def normalised(self, span: Span) -> Span:
        """The span with its stack's oddities undone, before anything else is read."""
        return span

    def role(self, span: Span) -> Role:
        """What kind of work a span records. It may still be open."""
        return Role.OTHER

    def agent(self, span: Span, role: Role) -> object:
        """The agent that a span belongs to, where none of `keys.agent` names it."""
        return None

    def agent_in_name(self, name: str) -> str | None:
        """The agent's name within the name of its span, for when no attribute has it."""
        return name

    def branch(self, attributes: Attributes) -> str | None:
        """What tells this span's sub-agent from others, where no enclosing span does."""
        return None

    def usage(self, span: Span, fields: Fields[Any]) -> Usage | None:
        if fields.usage is not None and (table := read_usage(fields.usage)):
            return table
        return usage(
            fields.input_tokens,
            fields.output_tokens,
            reasoning=fields.reasoning_tokens,
            cache_read=fields.cache_read_tokens,
            cache_write=fields.cache_write_tokens,
            total=fields.total_tokens,
        )

    def request(self, span: Span, fields: Fields[Any]) -> Request | None:
        """A model call's input, if it was recorded."""
        return read_request(fields.input, fields.instructions)

    def response(self, span: Span, fields: Fields[Any]) -> Response:
        """A model call's output."""
        return read_response(fields.output)

    def complete_tool_call(self, span: Span, fields: Fields[Any]) -> None:
        """Set those fields of a tool call that the stack keeps somewhere other than in an attribute of their own."""

    def without_noise(self, result: str) -> str:
        """A tool's result without what the stack adds to each one, such as a process id."""
        return result

    def delegation(self, span: Span, fields: Fields[Any]) -> tuple[object, object]:
        """The order that an agent was given, and its answer. Most stacks keep them where a tool's would be."""
        return fields.arguments, fields.result

    def receipt(self, span: Span) -> Receipt | None:
        """Usage that a wrapper span kept for the model call inside it."""
        return None

    def evaluations(self, span: Span) -> tuple[Evaluation, ...]:
        """The evaluations on a span. Only a span with events, or with one of `keys.evaluation`, is asked."""
        return ()

    def is_judged(self, role: Role, attributes: Attributes) -> bool:
        """Whether an evaluation in a span's attributes is about that span's work, and not made by it."""
        if evaluations.SCORE not in attributes and evaluations.LABEL not in attributes:
            return False
        if role is Role.MODEL:
            judge = attributes.get(evaluations.EVALUATOR_MODEL)
            return not (judge and str(judge) in str(first(attributes, self.keys.model)))
        return role is Role.AGENT or role is Role.TOOL

    def is_step(self, event: SpanEvent) -> bool:
        """Whether one of the `step_events` really records a step."""
        return True
