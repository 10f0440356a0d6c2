"""Recognise a further record of a call that was already counted. Two instrumentations often record the same call."""

from __future__ import annotations

import weakref
from typing import Protocol

from msgspec import Struct

from spinwatch.bounded import BoundedDict
from spinwatch.engine.tokens import CountedCall
from spinwatch.model.steps import ModelCall, Step, ToolCall, Usage

_CALLS = 8_192
# Clocks of nested spans disagree by fractions of a millisecond.
_SLACK_SECONDS = 0.002


class _Run(Protocol):
    """The part of a run that a duplicate needs."""

    def correct_usage(self, counted: CountedCall, usage: Usage | None) -> None: ...


class _FirstRecord(Struct, frozen=True):
    """Where a call was first recorded."""

    trace_id: int
    span_id: int
    counted: CountedCall
    # Weak, so that this index keeps no finished run alive.
    run: weakref.ref[_Run]


class RecentCalls:
    """The latest model calls of all runs, by the provider's response id or, lacking one, by their usage."""

    def __init__(self) -> None:
        self._calls: BoundedDict[object, _FirstRecord] = BoundedDict(_CALLS)

    def add(self, key: str | Usage, step: Step, counted: CountedCall, run: _Run) -> None:
        self._calls.put(key, _FirstRecord(step.trace_id, step.span_id, counted, weakref.ref(run)))

    def span_of(self, response_id: str | None) -> tuple[int, int] | None:
        """The trace and span of the call that got this response."""
        first = self._calls.get(response_id)
        return None if first is None else (first.trace_id, first.span_id)

    def absorb_duplicate(self, step: Step, call: ModelCall) -> bool:
        """Whether another span already recorded this call. If so, its run gets any count that it lacked."""
        first = self._calls.get(call.response_id)
        if first is None and step.root:
            first = self._calls.get(call.usage)
        if first is None or not _is_same_call(first.counted, step, call.usage):
            return False
        if (run := first.run()) is not None:
            run.correct_usage(first.counted, call.usage)
        return True


def is_same_tool(outer: ToolCall, inner: ToolCall) -> bool:
    """The framework, an MCP client and an MCP server may each record one call, with prefixes of their own."""
    return inner.name in outer.name


def _is_same_call(counted: CountedCall, step: Step, usage: Usage | None) -> bool:
    """Whether one of the two spans lies within the other, and their counts do not disagree."""
    inside = step.start >= counted.start - _SLACK_SECONDS and step.end <= counted.end + _SLACK_SECONDS
    around = step.start <= counted.start + _SLACK_SECONDS and step.end >= counted.end - _SLACK_SECONDS
    overlap = step.start < counted.end and counted.start < step.end
    counts_agree = counted.estimated or usage is None or usage.input == counted.usage.input
    return (inside or around) and overlap and counts_agree
