"""The latest calls of all traces, so that a further record of one is recognised in whichever trace it comes."""

from __future__ import annotations

from collections import deque

from msgspec import Struct

from spinwatch.bounded import BoundedDict
from spinwatch.engine.calls.records import Outline, is_same_call, is_same_tool, lies_within, merged_usage
from spinwatch.engine.merged import Recorded, UsageCorrection
from spinwatch.model.steps import Usage

_MODEL_CALLS = 12_288  # three keys for each call
_TOOL_CALLS = 512


class KnownCall(Struct, gc=False):
    """A model call that was counted, and which parts of it were recorded."""

    outline: Outline
    recorded: Recorded
    billed_as: str | None

    def take_usage(self, usage: Usage | None) -> UsageCorrection | None:
        """Take a further record's token count, if it is the first or has more than the earlier ones."""
        outline = self.outline
        if usage is None:
            return None
        if outline.usage is None or not self.recorded.usage:
            self.recorded.usage = True
            outline.usage = usage
            return UsageCorrection(outline.trace_id, outline.span_id, usage)
        before = outline.usage
        outline.usage = merged_usage(before, usage)
        if outline.usage == before:
            return None
        return UsageCorrection(outline.trace_id, outline.span_id, outline.usage - before, True, self.billed_as)


class RecentCalls:
    """Model calls by the provider's response id and by their usage, and tool calls in order."""

    def __init__(self) -> None:
        self._model_calls: BoundedDict[object, KnownCall] = BoundedDict(_MODEL_CALLS)
        self._tool_calls: deque[Outline] = deque(maxlen=_TOOL_CALLS)

    def add(self, known: KnownCall) -> None:
        for key in _keys(known.outline):
            if key is not None:
                self._model_calls.put(key, known)

    def add_tool_call(self, outline: Outline) -> None:
        self._tool_calls.append(outline)

    def find(self, new: Outline) -> KnownCall | None:
        """The model call of which this is a further record."""
        for key in _keys(new):
            known = self._model_calls.get(key)
            if known is not None and is_same_call(known.outline, new):
                return known
        return None

    def has_tool_call_around(self, new: Outline) -> bool:
        """Whether this tool has a call at this time. MCP's SDK may record it again in a trace of its own."""
        return any(lies_within(new, known) and is_same_tool(known.name, new.name) for known in self._tool_calls)

    def span_of(self, response_id: str | None) -> tuple[int, int] | None:
        """The trace and span of the call that got this response."""
        known = self._model_calls.get(response_id)
        return None if known is None else (known.outline.trace_id, known.outline.span_id)


def _keys(outline: Outline) -> tuple[object, ...]:
    """The most telling first. Not every record has the cache's counts, and some leave reasoning out of the output."""
    if outline.usage is None:
        return (outline.call_id,)
    return outline.call_id, (outline.usage.input, outline.usage.output), outline.usage.input
