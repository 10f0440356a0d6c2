"""What a dialect is: it says where a stack puts things. `messages` reads what it finds there."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.dialects import evaluations
from spinwatch.dialects.messages.history import Request, read_request
from spinwatch.dialects.messages.response import Response, read_response
from spinwatch.dialects.messages.tokens import read_usage, usage
from spinwatch.dialects.values import first
from spinwatch.model.spans import Attributes, Span, SpanEvent
from spinwatch.model.steps import Evaluation, Receipt, Role, Usage

Names = tuple[str, ...]


class Keys(Struct, frozen=True):
    """The attributes that may hold each thing. The first one that a span has counts."""

    agent: Names = ()
    conversation: Names = ()
    # A model call. Its input and output may be in any form that `messages` knows.
    model: Names = ()
    response_id: Names = ()
    input: Names = ()
    output: Names = ()
    instructions: Names = ()
    finish_reason: Names = ()
    # Its tokens: in one table of counts, or each in an attribute.
    usage: Names = ()
    input_tokens: Names = ()
    output_tokens: Names = ()
    cache_read_tokens: Names = ()
    cache_write_tokens: Names = ()
    total_tokens: Names = ()
    # A tool call.
    tool_name: Names = ()
    call_id: Names = ()
    arguments: Names = ()
    result: Names = ()

    def preferring(self, **own: Names) -> Keys:
        """These keys, with a stack's `own` ahead of them. Stacks mix conventions, so the others still count."""
        return replace(self, **{thing: (*names, *getattr(self, thing)) for thing, names in own.items()})


class ToolFields(Struct):
    """A tool call as it was recorded, envelopes and all."""

    name: object
    call_id: object
    arguments: object
    result: object
    failed: bool


class Dialect:
    """Where one stack puts things. Most dialects extend `GenAI`, set `keys` and override `role`."""

    name: str
    # A span is in this dialect if it has one of these attributes, or its library's name begins with one of these.
    markers: Names = ()
    libraries: Names = ()
    keys = Keys()
    # What to switch on when content is missing. It completes a sentence.
    content_remedy: str
    # For a stack that logs its steps: the events that may be a step, and those that say more about the next step.
    step_events: Mapping[str, Role] = {}
    opening_events: Names = ()
    # Those of the `step_events` that only say more about a step that another event records.
    supplement_events: Names = ()
    # The events with which a person's prompt starts a new run.
    prompt_events: Names = ()

    def normalised(self, span: Span) -> Span:
        """The span with its stack's oddities undone, before anything else is read."""
        return span

    def role(self, span: Span) -> Role:
        """What kind of work a span records. It may still be open."""
        return Role.OTHER

    def agent(self, span: Span, role: Role) -> object:
        """The agent that a span belongs to, by its attributes."""
        return first(span.attributes, self.keys.agent)

    def agent_in_name(self, name: str) -> str | None:
        """The agent's name within the name of its span, for when no attribute has it."""
        return name

    def conversation(self, attributes: Attributes) -> object:
        return first(attributes, self.keys.conversation)

    def branch(self, attributes: Attributes) -> str | None:
        """What tells this span's sub-agent from others, where no enclosing span does."""
        return None

    def usage(self, attributes: Attributes) -> Usage | None:
        keys = self.keys
        if keys.usage and (table := read_usage(first(attributes, keys.usage))):
            return table
        return usage(
            first(attributes, keys.input_tokens),
            first(attributes, keys.output_tokens),
            cache_read=first(attributes, keys.cache_read_tokens),
            cache_write=first(attributes, keys.cache_write_tokens),
            total=first(attributes, keys.total_tokens),
        )

    def request(self, span: Span) -> Request:
        """A model call's input."""
        attributes = span.attributes
        return read_request(first(attributes, self.keys.input), first(attributes, self.keys.instructions))

    def response(self, span: Span) -> Response:
        """A model call's output."""
        return read_response(first(span.attributes, self.keys.output))

    def tool_fields(self, span: Span) -> ToolFields:
        attributes = span.attributes
        return ToolFields(
            name=first(attributes, self.keys.tool_name),
            call_id=first(attributes, self.keys.call_id),
            arguments=first(attributes, self.keys.arguments),
            result=first(attributes, self.keys.result),
            failed=span.error is not None or "error.type" in attributes,
        )

    def bare_result(self, text: str) -> str:
        """A tool's result without what the stack adds to each one, such as a process id."""
        return text

    def delegation(self, span: Span) -> tuple[object, object]:
        """The order that an agent was given, and its answer. Most stacks keep them where a tool's would be."""
        return first(span.attributes, self.keys.arguments), first(span.attributes, self.keys.result)

    def receipt(self, span: Span) -> Receipt | None:
        """Usage that a wrapper span kept for the model call inside it."""
        return None

    def evaluations(self, span: Span) -> tuple[Evaluation, ...]:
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
