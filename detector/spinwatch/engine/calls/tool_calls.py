"""Merge the records of tool calls: the model's request, the tool's spans, and the result in the next input."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.bounded import BoundedDict
from spinwatch.engine.attribution import Attribution
from spinwatch.engine.calls.recent_calls import RecentCalls
from spinwatch.engine.calls.records import Outline, filled, is_same_call, is_same_tool, outline_of
from spinwatch.engine.merged import WAITING_CHARS, ModelNews, Recorded, Source, ToolNews, stand_in
from spinwatch.engine.publishing import Counters
from spinwatch.model.steps import UNNAMED_TOOL, Ancestor, Role, Step, ToolCall
from spinwatch.text.masking import plain_call

_RECENT_TOOLS = 16
_PARALLEL_TOOLS = 256
# The agents of one trace whose latest requests are remembered.
_AGENTS = 8
_KEPT_CHARS = 600


class _KnownTool(Struct):
    """A tool call that was counted."""

    outline: Outline
    recorded: Recorded
    failed: bool = False


class ToolCalls:
    """The latest tool calls of one trace."""

    __slots__ = ("_asked_again", "_counters", "_has_tool_spans", "_known", "_last", "_recent", "_requested")

    def __init__(self, recent: RecentCalls, counters: Counters) -> None:
        self._recent = recent
        self._counters = counters
        self._known: list[_KnownTool] = []
        self._has_tool_spans = False
        # By agent: the tool calls that its model last asked for.
        self._requested: BoundedDict[int, tuple[ToolCall, ...]] = BoundedDict(_AGENTS)
        # Whether the latest model call asked for any.
        self._asked_again = False
        # The span around the latest tool call, which may record the same call again, and that call.
        self._last: tuple[int, ToolCall] | None = None

    def add_record(self, step: Step, call: ToolCall, attribution: Attribution) -> tuple[ToolNews, ...]:
        """Take in a tool's span. There is no news if another record had all that it has."""
        self._has_tool_spans = True
        outline = outline_of(step)
        if call.arguments is None:
            call = self._with_requested_arguments(call, attribution.owner)
        else:
            self._answer_request(call, attribution.owner)
        is_first = False
        if (inner := self._inner_record(step, call)) is not None:
            # The inner record was a step of this tool's own, so the agent has yet to see the call.
            call = filled(call, inner)
            known = self._known[-1]
            known.outline.include(outline)
        elif (twin := self._find(outline)) is not None:
            self._counters.duplicates += 1
            known = twin
            known.outline.include(outline)
            if known.recorded.output or not call.has_result:
                return ()
        else:
            is_first = True
            known = self._add(outline)
            self._recent.add_tool_call(outline)
        known.recorded.output = known.recorded.output or call.has_result
        known.failed = known.failed or call.failed
        around = _tool_span_around(step, attribution)
        self._last = (around, _shortened(call)) if around else None
        return (ToolNews(call, is_first, known.recorded, Source.SPAN),)

    def add_model_call(self, step: Step, news: ModelNews, owner: int) -> tuple[ToolNews, ...]:
        """Note what a model asks for, and return the tool calls in its input or reply that no tool span has shown."""
        call = news.call
        found = []
        for result in call.prompt.results:
            if (each := self._add_result(step, result, owner)) is not None:
                found.append(each)
        for served in call.served:
            found.append(self._add_without_span(step, served, Source.PROVIDER))
        if call.requested:
            share = max(WAITING_CHARS // len(call.requested), _KEPT_CHARS)
            self._requested.put(owner, tuple([_shortened(each, share) for each in call.requested]))
        if news.is_first or call.requests_tools:
            self._asked_again = call.requests_tools
        return tuple(found)

    def shorten_requests(self) -> None:
        """Let go of long arguments that no record is likely to lack."""
        for owner, requested in self._requested.items():
            self._requested[owner] = tuple(map(_shortened, requested))

    def _answer_request(self, call: ToolCall, owner: int) -> None:
        """A request is needed no more once its only call has been recorded whole."""
        requested = self._requested.get(owner, ())
        if len(requested) == 1 and call.has_result and requested[0].call_id == call.call_id:
            del self._requested[owner]
        elif self._requested:
            self.shorten_requests()

    def _inner_record(self, step: Step, call: ToolCall) -> ToolCall | None:
        if self._last is None:
            return None
        around, inner = self._last
        return inner if around == step.span_id and is_same_tool(call.name, inner.name) else None

    def _find(self, outline: Outline) -> _KnownTool | None:
        recorders = outline.recorders
        for known in self._known:
            if known.outline.recorders != recorders and is_same_call(known.outline, outline):
                return known
        return None

    def _add(self, outline: Outline) -> _KnownTool:
        known = _KnownTool(outline, Recorded())
        tools = self._known
        tools.append(known)
        # Calls that ran side by side all stay, since their other records may have yet to come.
        while len(tools) > _RECENT_TOOLS and (tools[0].outline.end <= outline.start or len(tools) > _PARALLEL_TOOLS):
            del tools[0]
        return known

    def _add_result(self, step: Step, call: ToolCall, owner: int) -> ToolNews | None:
        """Take in a result that a model call's input holds."""
        if call.arguments is None:
            call = self._with_requested_arguments(call, owner)
        if not self._has_tool_spans:
            return None if self._is_old(call) else self._add_without_span(step, call, Source.HISTORY)
        known = self._lacking_result(call)
        if known is None or not call.has_result:
            return None
        known.recorded.output = True
        return ToolNews(replace(call, failed=call.failed or known.failed), False, known.recorded, Source.HISTORY)

    def _add_without_span(self, step: Step, call: ToolCall, source: Source) -> ToolNews:
        """With no recorder, a tool span that comes late is taken for a further record."""
        outline = replace(outline_of(step), is_tool=True, name=call.name, call_id=call.call_id, recorders=())
        known = self._add(replace(outline, end=step.start))
        # No later record brings the result of a tool that the provider ran.
        known.recorded.output = call.has_result or source is Source.PROVIDER
        return ToolNews(call, True, known.recorded, source)

    def _is_old(self, call: ToolCall) -> bool:
        """Whether a result was counted, and not asked for again. A history that lacks its later items ends with it."""
        if call.call_id is None or self._asked_again:
            return False
        return any(known.outline.call_id == call.call_id for known in self._known)

    def _lacking_result(self, call: ToolCall) -> _KnownTool | None:
        """The tool span that recorded this call without its result."""
        for known in self._known:
            if known.recorded.output:
                continue
            has_ids = known.outline.call_id is not None and call.call_id is not None
            if known.outline.call_id == call.call_id if has_ids else is_same_tool(known.outline.name, call.name):
                return known
        return None

    def _with_requested_arguments(self, call: ToolCall, owner: int) -> ToolCall:
        """A tool call with the arguments that the model gave it, where only the model's reply recorded them."""
        requested = self._requested.get(owner) or next(reversed(self._requested.values()), ())
        if call.call_id:
            same = [each for each in requested if each.call_id == call.call_id]
        else:
            same = [each for each in requested if each.name == call.name]
        if len(same) != 1:
            return call
        name = same[0].name if call.name == UNNAMED_TOOL else call.name
        return replace(call, name=name, arguments=same[0].arguments)


def _tool_span_around(step: Step, attribution: Attribution) -> int:
    """The nearest span above that may be a tool's, or 0. It may be in another service, above what looks like a root."""
    top: Step | Ancestor = step
    for top in attribution.ancestors:
        if top.identity.role is Role.TOOL:
            return top.span_id
        if top.identity.role is Role.AGENT:
            return 0
    return top.parent_id


def _shortened(call: ToolCall, size: int = _KEPT_CHARS) -> ToolCall:
    """A call that is kept in case another record lacks its content. It still tells an exact repeat."""
    if len(call.arguments or "") + len(call.result or "") + len(call.state or "") <= size:
        return call
    arguments = call.arguments
    if arguments is not None and len(arguments) > size:
        arguments = stand_in(plain_call(arguments), size)  # a stand-in can no longer be taken apart
    result, state = stand_in(call.result, size), stand_in(call.state, size)
    return replace(call, arguments=arguments, result=result, state=state)
