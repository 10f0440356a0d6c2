"""Tell whether two records are of one call, and merge them. Several instrumentations often record one call."""

from __future__ import annotations

from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from spinwatch.engine.merged import Recorded
from spinwatch.model.steps import ModelCall, Prompt, Role, Step, ToolCall, Usage

# Clocks of nested spans disagree by fractions of a millisecond.
_SKEW_SECONDS = 0.002
# Two instrumentations that wrap one call start or end this close together.
_TOGETHER_SECONDS = 0.05
# A record that is written once a call is over, such as a log record, follows it within this time.
_AFTERWARDS_SECONDS = 1.0
_MAX_RECORDS = 8
_NO_CALL = ModelCall()

S = TypeVar("S", ModelCall, Prompt, ToolCall)


class Outline(Struct, gc=False):
    """What the records of one call have said so far about which call it is. It holds no content."""

    trace_id: int
    span_id: int
    # The span around the outermost record.
    parent_id: int
    root: bool
    service: str
    start: float
    end: float
    recorders: tuple[int, ...]
    # The model's or the tool's name, and the provider's id for the response or the tool call.
    name: str | None
    call_id: str | None
    usage: Usage | None
    is_tool: bool

    def include(self, other: Outline) -> None:
        """Take in a further record of the call."""
        if other.span_id == self.parent_id:
            self.parent_id = other.parent_id
        self.start = min(self.start, other.start)
        self.end = max(self.end, other.end)
        self.recorders = (*self.recorders, *other.recorders)[-_MAX_RECORDS:]
        self.name = self.name or other.name
        self.call_id = self.call_id or other.call_id
        self.usage = self.usage or other.usage


def outline_of(step: Step) -> Outline:
    is_tool = step.identity.role is Role.TOOL
    model = step.model or _NO_CALL
    tool = step.tool if is_tool else None
    return Outline(
        trace_id=step.trace_id,
        span_id=step.span_id,
        parent_id=step.parent_id,
        root=step.root,
        service=step.service,
        start=step.start,
        end=step.end,
        recorders=step.recorders,
        name=tool.name if tool else model.model,
        call_id=tool.call_id if tool else model.response_id,
        usage=model.usage,
        is_tool=is_tool,
    )


def is_same_call(known: Outline, new: Outline) -> bool:
    if known.is_tool != new.is_tool:
        return False
    return _is_same_tool_call(known, new) if new.is_tool else _is_same_model_call(known, new)


def is_same_tool(outer: str | None, inner: str | None) -> bool:
    """The framework, an MCP client and an MCP server may each record one call, with prefixes of their own."""
    return outer is not None and inner is not None and inner in outer


def lies_within(inner: Outline, outer: Outline) -> bool:
    return inner.start >= outer.start - _SKEW_SECONDS and inner.end <= outer.end + _SKEW_SECONDS


def merged_step(earlier: Step, later: Step) -> Step:
    """One step from two records of a call, in the place of the record that says more about where it belongs."""
    if earlier.trace_id == later.trace_id:
        keeps_place = later.parent_id == earlier.span_id or (earlier.root and not later.root)
    else:
        keeps_place = later.root
    main = earlier if keeps_place else later
    other = later if keeps_place else earlier
    identity = replace(
        main.identity,
        agent=main.identity.agent or other.identity.agent,
        task_type=main.identity.task_type or other.identity.task_type,
        conversation=main.identity.conversation or other.identity.conversation,
    )
    return replace(
        main,
        identity=identity,
        start=min(main.start, other.start),
        end=max(main.end, other.end),
        model=merged_model_call(main.model, other.model) if main.model and other.model else main.model,
        tool=filled(main.tool, other.tool) if main.tool and other.tool else main.tool,
        evaluations=(*earlier.evaluations, *later.evaluations),
        recorders=(*earlier.recorders, *later.recorders)[-_MAX_RECORDS:],
        dropped_attributes=main.dropped_attributes or other.dropped_attributes,
        supplement=main.supplement and other.supplement,
    )


def merged_model_call(main: ModelCall, other: ModelCall) -> ModelCall:
    merged = replace(filled(main, other), prompt=filled(main.prompt, other.prompt))
    return replace(merged, usage=merged_usage(main.usage, other.usage)) if main.usage and other.usage else merged


def merged_usage(main: Usage, other: Usage) -> Usage:
    """Of two counts for one call, the larger of each kind: a record may leave out the reasoning or the cache."""
    if main.input != other.input:
        return main
    return Usage(*map(max, astuple(main), astuple(other)))


def filled(main: S, other: S) -> S:
    """`main`, with each field that it lacks taken from `other`."""
    taken: dict[str, Any] = {}
    for field in main.__struct_fields__:
        own = getattr(main, field)
        offered = getattr(other, field)
        if not own and (offered or own is None):
            taken[field] = offered
    return replace(main, **taken)


def adds_content(recorded: Recorded, call: ModelCall) -> bool:
    """Whether a further record has a prompt or a reply that the earlier ones lacked."""
    has_prompt = call.prompt.has_history is not None
    return (call.has_reply and not recorded.output) or (has_prompt and not recorded.prompt)


def _is_same_model_call(known: Outline, new: Outline) -> bool:
    same_trace = known.trace_id == new.trace_id
    if same_trace and new.span_id == known.parent_id:
        return True
    if known.usage and new.usage and known.usage.input != new.usage.input:
        return False
    if same_trace and new.parent_id == known.span_id and known.start <= new.start <= known.end:
        return True  # a child that outlived its parent, as that of a stream does
    # An instrumentation records a call once. So a cache or a mock that repeats an id does not merge two calls.
    is_new_recorder = not _share_a_recorder(known, new)
    gap = max(known.start, new.start) - min(known.end, new.end)
    nested = gap <= 0 and (lies_within(known, new) or lies_within(new, known))
    if known.call_id and new.call_id:
        close = (nested and gap < 0) or (is_new_recorder and gap < _AFTERWARDS_SECONDS)
        return close and known.call_id == new.call_id
    if not is_new_recorder or not (same_trace or known.root or new.root):
        return False
    if known.usage and new.usage:
        is_same_model = (known.service, known.name) == (new.service, new.name)
        if known.usage.output != new.usage.output and not (same_trace or is_same_model):
            return False  # one prompt was given to two models
        soon = _AFTERWARDS_SECONDS if known.usage == new.usage else _TOGETHER_SECONDS
        return (nested or (same_trace and gap < soon)) and _are_one_model(known.name, new.name)
    return known.service == new.service and _are_one_model(known.name, new.name) and _coincide(known, new, nested)


def _share_a_recorder(known: Outline, new: Outline) -> bool:
    return not set(known.recorders).isdisjoint(new.recorders)


def _coincide(known: Outline, new: Outline, nested: bool) -> bool:
    """Whether the times alone show one call."""
    apart = abs(known.end - new.end)
    if (known.start == known.end) != (new.start == new.end):
        return known.trace_id == new.trace_id and apart < _TOGETHER_SECONDS
    return nested and min(apart, abs(known.start - new.start)) < _TOGETHER_SECONDS


def _are_one_model(one: str | None, other: str | None) -> bool:
    """One record may name the model that was asked for, and another the dated version that answered."""
    return one is None or other is None or one in other or other in one


def _is_same_tool_call(known: Outline, new: Outline) -> bool:
    if _share_a_recorder(known, new):
        return False
    gap = max(known.start, new.start) - min(known.end, new.end)
    if known.call_id and new.call_id:
        return known.call_id == new.call_id and gap < _AFTERWARDS_SECONDS
    return known.trace_id == new.trace_id and known.name == new.name and gap < 0
