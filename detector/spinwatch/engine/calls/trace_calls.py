"""Count a run's calls once each, however many records there are, and say what each record adds."""

from __future__ import annotations

import weakref
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.engine.calls.recent_calls import KnownCall, RecentCalls
from spinwatch.engine.calls.records import (
    Outline,
    filled,
    has_reply,
    has_result,
    is_same_call,
    is_same_tool,
    outline_of,
)
from spinwatch.engine.publishing.counters import Counters, TaskCounters
from spinwatch.engine.run.blind_spots import Sight
from spinwatch.engine.run.tokens import CountedCall, TokenCounter
from spinwatch.model.steps import UNNAMED_TOOL, ModelCall, Prompt, Role, Step, ToolCall, Usage
from spinwatch.text.basics import digest

_RECENT_CALLS = 6
_PARALLEL_CALLS = 128
_RECENT_TOOLS = 16
# A run with this many calls and no second record of any has one instrumentation. It keeps fewer, to save memory.
_PROOF_OF_SINGLE_RECORDS = 48
_RECENT_OF_SINGLE_RECORDS = 2
_KEPT_CHARS = 600
# One call may ask for a tool that only carries its answer, or hands over to another agent.
_CALLS_WITHOUT_TOOLS = 3


class ModelNews(Struct):
    """What a record adds to what the run knew of a model call."""

    known: KnownCall
    # The parts that no earlier record had. None if there are none.
    call: ModelCall | None
    is_first: bool


class _KnownTool(Struct):
    """A tool call that was counted."""

    outline: Outline
    has_result: bool
    failed: bool = False


class RunCalls:
    """The model calls and tool calls of one run: their number, their tokens, and what was lacking in them."""

    __slots__ = (
        "_asked_again", "_counters", "_has_arguments", "_has_tool_spans", "_index", "_last_tool", "_models",
        "_requested", "_run", "_since_tool", "_single_records", "_tools", "_unpublished", "_wants_tools", "sight",
        "tokens", "tool_calls",
    )  # fmt: skip

    def __init__(self, run: object, index: RecentCalls, counters: Counters) -> None:
        self.tokens = TokenCounter()
        self.sight = Sight(counters)
        self.tool_calls = 0
        self._run = weakref.ref(run)
        self._index = index
        self._counters = counters
        self._models: list[KnownCall] = []
        self._tools: list[_KnownTool] = []
        # Calls that were counted, or None once a call has had a second record.
        self._single_records: int | None = 0
        self._has_tool_spans = False
        self._has_arguments = False
        self._unpublished: CountedCall | None = None
        # The tool calls that the model last asked for.
        self._requested: tuple[ToolCall, ...] = ()
        # Whether the latest model call asked for any.
        self._asked_again = False
        # The latest tool call, and the span around it, which may record the same call again.
        self._last_tool: tuple[int, ToolCall] | None = None
        # Since the last tool call: the model calls, and those of them that asked for one.
        self._since_tool = 0
        self._wants_tools = 0

    def add_model_record(self, step: Step, call: ModelCall, task: TaskCounters) -> ModelNews | None:
        """None if the record is of no call of this run's."""
        if step.identity.role is Role.AGENT and any(known.outline.start >= step.start for known in self._models):
            return None  # the agent's own calls were seen, so this is their total
        outline = outline_of(step)
        known = self._find(outline)
        if known is None:
            return None if step.supplement else self._count_model_call(step, call, outline, task)
        self._single_records = None
        if step.span_id != known.outline.parent_id:
            self._counters.duplicates += 1
        known.outline.include(outline)
        self._index.add(known)
        run = known.run()
        if run is not None:
            run.correct_usage(known, call.usage)
        return ModelNews(known, _new_parts(known, call), is_first=False) if run is self._run() else None

    def add_wrapper(self, step: Step, task: TaskCounters) -> None:
        """Hear of a span that is no call. It may stand between two records of one, or have kept its usage."""
        inner = next((known for known in reversed(self._models) if known.outline.parent_id == step.span_id), None)
        if inner is None:
            return
        if step.identity.role is Role.OTHER:
            inner.outline.parent_id = step.parent_id
        if step.receipt is not None:
            self.correct_usage(inner, step.receipt.usage, task)
            inner.outline.call_id = inner.outline.call_id or step.receipt.response_id
            self._index.add(inner)

    def add_unread(self, step: Step) -> None:
        """Hear of a span that shows work. Beside calls that were read, it is only a wrapper or a detail."""
        if step.unread and not self.tokens.calls:
            self.sight.doubt("unknown_dialect", step.dialect, lambda: not self.tokens.calls)
        elif not (self.tokens.calls or self.tool_calls):
            self.sight.doubt("no_steps", step.dialect, lambda: not (self.tokens.calls or self.tool_calls))
        elif _is_answer_without_order(step.tool) and self._since_tool >= _CALLS_WITHOUT_TOOLS:
            # Agents that only talk are compared by what each was told, as well as by what it answered.
            self.sight.count("no_content", step.dialect)

    def correct_usage(self, known: KnownCall, usage: Usage | None, task: TaskCounters) -> None:
        known.outline.usage = known.outline.usage or usage
        self.tokens.correct(known.counted, usage)
        if not known.counted.estimated:
            self.tokens.publish(task, known.counted.model)

    def add_tool_record(self, step: Step, call: ToolCall, owner: int, task: TaskCounters) -> ToolCall | None:
        """The call as the signals are to see it. None if the record adds nothing."""
        self._has_tool_spans = True
        outline = outline_of(step)
        if call.arguments is None:
            call = self._with_requested_arguments(call)
        elif self._requested:
            self._requested = tuple(map(_shortened, self._requested))
        self._has_arguments = self._has_arguments or call.arguments is not None or call.state is not None
        around, inner = self._last_tool or (None, None)
        if inner is not None and around == step.span_id and is_same_tool(call.name, inner.name) and self._tools:
            # The inner record was a step of this tool's own, so the agent has yet to see the call.
            call = filled(call, inner)
            known = self._tools[-1]
        elif twin := self._find_tool_call(outline):
            self._counters.duplicates += 1
            self._single_records = None
            known = twin
            if known.has_result or not has_result(call):
                known.outline.include(outline)
                return None
        else:
            known = self._count_tool_call(outline, task)
            self._index.add_tool_call(outline)
            self._note_step(step)
            if not has_result(call):
                self.sight.doubt("no_content", step.dialect, lambda: not known.has_result)
            elif not self._has_arguments and self.tool_calls >= _CALLS_WITHOUT_TOOLS:
                # Some tools take no arguments, but seldom all of an agent's.
                self.sight.doubt("no_content", step.dialect, lambda: not self._has_arguments)
        if known.outline is not outline:
            known.outline.include(outline)
        known.has_result = known.has_result or has_result(call)
        known.failed = known.failed or call.failed
        self._last_tool = owner, _shortened(call)
        return call

    def results_in(self, step: Step, model_call: ModelCall, task: TaskCounters) -> Iterator[ToolCall]:
        """The tool calls that no tool span has shown: those answered in a model call's input, and the provider's."""
        for result in model_call.prompt.results:
            call = self._with_requested_arguments(result) if result.arguments is None else result
            if self._has_tool_spans:
                known = self._awaiting(call)
                if known is None or not has_result(call):
                    continue
                call = replace(call, failed=call.failed or known.failed)
            elif self._is_old(call):
                continue
            else:
                known = self._count_without_span(step, call, task)
                if not has_result(call) or call.arguments is None:
                    self.sight.count("no_content", step.dialect)
            known.has_result = has_result(call)
            yield call
        for call in model_call.served:
            self._count_without_span(step, call, task).has_result = True  # no later record brings one
            if not has_result(call) and model_call.text is None:
                self.sight.count("no_content", step.dialect)
            yield call

    def check_model_call(self, step: Step, news: ModelNews) -> None:
        """Note what repetition could not see of a new model call, once the results in its input were taken."""
        call = news.call
        if call is None:
            return
        self._requested = call.requested or self._requested
        if news.is_first or call.requests_tools:
            self._asked_again = call.requests_tools
        if call.failed or not news.is_first or step.identity.role is not Role.MODEL:
            return
        known = news.known
        tool_calls = self.tool_calls
        self._since_tool += 1
        self._wants_tools += call.requests_tools
        if call.requests_tools and self._wants_tools >= _CALLS_WITHOUT_TOOLS:
            self.sight.doubt("no_tool_results", step.dialect, lambda: self.tool_calls == tool_calls)
        if step.dropped_attributes:
            return  # that is the blind spot, and has its own remedy
        if call.prompt.has_gaps and not tool_calls:
            self.sight.doubt("no_content", step.dialect, lambda: not self.tool_calls)
            return
        in_a_row = self._since_tool >= _CALLS_WITHOUT_TOOLS
        # Tool calls tell enough, unless a lone call needs its content to be joined to the next.
        needed = in_a_row or (step.root and not step.identity.conversation)
        # A doubt lasts as long as its run may, so it must not hold on to the step and its content.
        needs_prompt = step.root or in_a_row

        def still_lacking() -> bool:
            has_content = known.has_reply and (known.has_prompt or not needs_prompt)
            return not has_content and (needed or not self.tool_calls)

        if still_lacking():
            self.sight.doubt("no_content", step.dialect, still_lacking)

    def settle(self, task: TaskCounters) -> None:
        """No further record is expected."""
        self._publish(task)
        self.sight.settle()

    def close(self, task: TaskCounters) -> None:
        self._last_tool = None
        # A log record of one of the last calls may still come.
        self._tools = self._tools[-_RECENT_CALLS:]
        self._requested = ()
        self.settle(task)

    def _find(self, outline: Outline) -> KnownCall | None:
        indexed = self._index.find(outline) if outline.call_id else None
        # The span that is directly around a call is a record of that call, and of no other that it overlaps.
        candidates = []
        for known in reversed(self._models):
            other = known.outline
            if other.parent_id == outline.span_id:
                return known
            if other.recorders != outline.recorders or other.span_id == outline.parent_id:
                candidates.append(known)
        if indexed is not None:
            return indexed
        for known in candidates:
            if is_same_call(known.outline, outline):
                return known
        return None if outline.call_id else self._index.find(outline)

    def _find_tool_call(self, outline: Outline) -> _KnownTool | None:
        recorders = outline.recorders
        for known in self._tools:
            if known.outline.recorders != recorders and is_same_call(known.outline, outline):
                return known
        return None

    def _count_model_call(self, step: Step, call: ModelCall, outline: Outline, task: TaskCounters) -> ModelNews:
        self._publish(task)
        counted = self.tokens.count(step, call)
        task.model_calls += 1
        # Totals cannot go down, so an estimate waits for the record that may replace it.
        self._unpublished = counted
        if step.root or not counted.estimated:
            self._publish(task)
        known = KnownCall(outline, counted, has_prompt=_has_prompt(call), has_reply=has_reply(call), run=self._run)
        self._index.add(known)
        models = self._models
        models.append(known)
        # Calls that ran side by side all stay, since the spans around them have yet to end.
        kept = self._how_many_to_keep(_RECENT_CALLS)
        while len(models) > kept and (models[0].outline.end <= step.start or len(models) > _PARALLEL_CALLS):
            del models[0]
        self._note_step(step)
        if counted.estimated and not (call.failed or step.dropped_attributes):
            self.sight.doubt("no_tokens", step.dialect, lambda: counted.estimated)
        return ModelNews(known, call, is_first=True)

    def _publish(self, task: TaskCounters) -> None:
        if self._unpublished is not None:
            self.tokens.publish(task, self._unpublished.model)
            self._unpublished = None

    def _count_tool_call(self, outline: Outline, task: TaskCounters) -> _KnownTool:
        self.tool_calls += 1
        task.tool_calls += 1
        self._since_tool = 0
        self._wants_tools = 0
        known = _KnownTool(outline, has_result=False)
        tools = self._tools
        tools.append(known)
        kept = self._how_many_to_keep(_RECENT_TOOLS)
        while len(tools) > kept and (tools[0].has_result or len(tools) > _RECENT_TOOLS):
            del tools[0]
        return known

    def _count_without_span(self, step: Step, call: ToolCall, task: TaskCounters) -> _KnownTool:
        """With no recorder, a tool span that comes late is taken for a further record."""
        outline = replace(outline_of(step), is_tool=True, name=call.name, call_id=call.call_id, recorders=())
        return self._count_tool_call(replace(outline, end=step.start), task)

    def _is_old(self, call: ToolCall) -> bool:
        """Whether a result was counted, and not asked for again. A history that lacks its later items ends with it."""
        if call.call_id is None or self._asked_again:
            return False
        return any(known.outline.call_id == call.call_id for known in self._tools)

    def _how_many_to_keep(self, usual: int) -> int:
        """Call for each new call."""
        if self._single_records is None:
            return usual
        self._single_records += 1
        return usual if self._single_records < _PROOF_OF_SINGLE_RECORDS else _RECENT_OF_SINGLE_RECORDS

    def _with_requested_arguments(self, call: ToolCall) -> ToolCall:
        """A tool call with the arguments that the model gave it, where only the model's reply recorded them."""
        by_id = [each for each in self._requested if each.call_id and each.call_id == call.call_id]
        same = by_id or [each for each in self._requested if each.name == call.name and not call.call_id]
        if len(same) != 1:
            return call
        name = same[0].name if call.name == UNNAMED_TOOL else call.name
        return replace(call, name=name, arguments=same[0].arguments)

    def _awaiting(self, call: ToolCall) -> _KnownTool | None:
        """The tool span that recorded this call without its result."""
        for known in self._tools:
            has_ids = known.outline.call_id is not None and call.call_id is not None
            matches = known.outline.call_id == call.call_id if has_ids else is_same_tool(known.outline.name, call.name)
            if matches and not known.has_result:
                return known
        return None

    def _note_step(self, step: Step) -> None:
        self._counters.add_step(step.dialect)
        if step.dropped_attributes:
            self.sight.count("dropped_attributes", step.dialect)


def adds_content(known: KnownCall, call: ModelCall) -> bool:
    return (has_reply(call) and not known.has_reply) or (_has_prompt(call) and not known.has_prompt)


def _shortened(call: ToolCall) -> ToolCall:
    """A call that is kept in case another record lacks its content. It still tells an exact repeat."""
    if len(call.arguments or "") + len(call.result or "") + len(call.state or "") <= _KEPT_CHARS:
        return call
    return replace(
        call, arguments=_stand_in(call.arguments), result=_stand_in(call.result), state=_stand_in(call.state)
    )


def _stand_in(text: str | None) -> str | None:
    return text if text is None or len(text) <= _KEPT_CHARS else f"{text[: _KEPT_CHARS // 2]}… {digest(text)}"


def _is_answer_without_order(delegation: ToolCall | None) -> bool:
    return delegation is not None and delegation.result is not None and delegation.arguments is None


def _has_prompt(call: ModelCall) -> bool:
    return call.prompt.has_history is not None


def _new_parts(known: KnownCall, call: ModelCall) -> ModelCall | None:
    """Take a further record's content as seen, and return the call without what had been seen before."""
    if not adds_content(known, call):
        return None
    if known.has_prompt:
        call = replace(call, prompt=Prompt(characters=call.prompt.characters, has_history=call.prompt.has_history))
    if known.has_reply:
        call = replace(call, text=None, requested=(), served=())
    known.has_prompt = known.has_prompt or _has_prompt(call)
    known.has_reply = known.has_reply or has_reply(call)
    return call
