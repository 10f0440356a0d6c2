"""The latest calls of one trace, against which each record is new or a further one."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from spinwatch.bounded import PackedIds
from spinwatch.engine.attribution import Attribution
from spinwatch.engine.calls.recent_calls import KnownCall, RecentCalls
from spinwatch.engine.calls.records import Outline, adds_content, is_same_call, merged_model_call, outline_of
from spinwatch.engine.calls.tool_calls import ToolCalls
from spinwatch.engine.merged import ModelNews, Recorded, ToolNews, UsageCorrection, kept_for_reply
from spinwatch.engine.publishing import Counters
from spinwatch.model.steps import ModelCall, Prompt, Role, Step, Usage

_RECENT_CALLS = 6
_PARALLEL_CALLS = 128


class TraceCalls:
    """Merges the records of a trace's model calls, and has `ToolCalls` do so for its tool calls."""

    __slots__ = ("_counters", "_models", "_on_usage", "_recent", "_span_ids", "_tools", "_without_reply")

    def __init__(self, recent: RecentCalls, counters: Counters, on_usage: Callable[[UsageCorrection], None]) -> None:
        self._recent = recent
        self._counters = counters
        self._on_usage = on_usage
        self._span_ids = PackedIds()
        self._models: list[KnownCall] = []
        self._tools = ToolCalls(recent, counters)
        # The latest model call as far as it is known, if its reply is not.
        self._without_reply: tuple[KnownCall, ModelCall] | None = None

    def is_resent(self, step: Step) -> bool:
        """Note a record's span, and return whether it came before."""
        if self._span_ids.position(step.span_id) >= 0:
            return True
        self._span_ids.add(step.span_id)
        return False

    def add_model_record(
        self, step: Step, call: ModelCall, attribution: Attribution
    ) -> tuple[ModelNews | None, tuple[ToolNews, ...]]:
        """What the record adds to its model call, and the tool calls that only it shows."""
        outline = outline_of(step)
        if step.identity.role is Role.AGENT:
            return self._agents_total(call, outline), ()
        known = self._find(outline)
        if known is not None:
            if not attribution.evaluating:  # an evaluator's tokens are not the run's
                self._take_usage(known, call.usage)
            news = self._add_further_record(known, call, outline)
        elif step.supplement:
            news = None
        else:
            news = self._add_first_record(call, outline)
        if news is None or attribution.evaluating:
            return news, ()
        return news, self._tools.add_model_call(step, news, attribution.owner)

    def add_tool_record(self, step: Step, attribution: Attribution) -> tuple[ToolNews, ...]:
        if step.tool is None or attribution.evaluating:
            return ()
        return self._tools.add_record(step, step.tool, attribution)

    def add_wrapper(self, step: Step) -> None:
        """Hear of a span that is no call. It may stand between two records of one, or have kept its usage."""
        if step.root:
            self._without_reply = None
            self._tools.shorten_requests()
            return
        if step.identity.role is Role.AGENT or step.identity.role is Role.MODEL:
            return
        inner = next((known for known in reversed(self._models) if known.outline.parent_id == step.span_id), None)
        if inner is None:
            return
        if step.identity.role is Role.OTHER:
            inner.outline.parent_id = step.parent_id
        if step.receipt is not None:
            self._take_usage(inner, step.receipt.usage)
            inner.outline.call_id = inner.outline.call_id or step.receipt.response_id
            self._recent.add(inner)

    def _agents_total(self, call: ModelCall, outline: Outline) -> ModelNews | None:
        """The usage on an agent's span. Only its run can tell whether that agent's own calls were counted."""
        if self._recent.find(outline) is not None:
            return None
        return ModelNews(call, call, True, Recorded(usage=True), outline.start, outline.end)

    def _find(self, outline: Outline) -> KnownCall | None:
        """The span that is directly around a call is a record of that call, and of no other that it overlaps."""
        candidates = []
        for known in reversed(self._models):
            other = known.outline
            if other.parent_id == outline.span_id:
                return known
            if other.recorders != outline.recorders or other.span_id == outline.parent_id:
                candidates.append(known)
        if outline.call_id and (with_same_id := self._recent.find(outline)):
            return with_same_id
        for known in candidates:
            if is_same_call(known.outline, outline):
                return known
        return None if outline.call_id else self._recent.find(outline)

    def _add_first_record(self, call: ModelCall, outline: Outline) -> ModelNews:
        recorded = Recorded(call.prompt.has_history is not None, call.has_reply, call.usage is not None)
        known = KnownCall(outline, recorded, call.billed_as)
        self._recent.add(known)
        models = self._models
        models.append(known)
        # Calls that ran side by side all stay, since the spans around them have yet to end.
        while len(models) > _RECENT_CALLS and (models[0].outline.end <= outline.start or len(models) > _PARALLEL_CALLS):
            del models[0]
        self._await_reply(known, call)
        return ModelNews(call, call, True, recorded, outline.start, outline.end)

    def _add_further_record(self, known: KnownCall, call: ModelCall, outline: Outline) -> ModelNews | None:
        if outline.span_id != known.outline.parent_id:
            self._counters.duplicates += 1
        known.outline.include(outline)
        self._recent.add(known)
        if outline.trace_id != known.outline.trace_id or not adds_content(known.recorded, call):
            return None
        new_parts = _new_parts(known.recorded, call)
        whole = new_parts
        if self._without_reply is not None and self._without_reply[0] is known:
            whole = merged_model_call(self._without_reply[1], new_parts)
        self._await_reply(known, whole)
        return ModelNews(new_parts, whole, False, known.recorded, known.outline.start, known.outline.end)

    def _await_reply(self, known: KnownCall, call: ModelCall) -> None:
        """Keep a call whose reply a further record may bring. A lone call has already waited for those."""
        is_whole = known.recorded.output or known.outline.root
        self._without_reply = None if is_whole else (known, kept_for_reply(call))

    def _take_usage(self, known: KnownCall, usage: Usage | None) -> None:
        if (correction := known.take_usage(usage)) is not None:
            self._on_usage(correction)


def _new_parts(recorded: Recorded, call: ModelCall) -> ModelCall:
    """Note a further record's content as recorded, and return the call without what had been before."""
    if recorded.prompt:
        call = replace(call, prompt=Prompt(characters=call.prompt.characters, has_history=call.prompt.has_history))
    if recorded.output:
        call = replace(call, text=None, requested=(), served=())
    recorded.prompt = recorded.prompt or call.prompt.has_history is not None
    recorded.output = recorded.output or call.has_reply
    return call
