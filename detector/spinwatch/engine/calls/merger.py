"""Take in ended spans, and hand each on with what it adds to the calls that were known."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from spinwatch.bounded import BoundedDict
from spinwatch.engine.attribution import Attribution, attribute, owns_steps
from spinwatch.engine.calls.client_loops import ClientLoops
from spinwatch.engine.calls.recent_calls import RecentCalls
from spinwatch.engine.calls.records import adds_content, merged_step, outline_of
from spinwatch.engine.calls.trace_calls import TraceCalls
from spinwatch.engine.calls.waiting import WaitingRecords
from spinwatch.engine.merged import LoneCall, Merged, UsageCorrection
from spinwatch.engine.publishing import Counters
from spinwatch.model.steps import Ancestor, ModelCall, Role, Step
from spinwatch.settings.limits import Limits


class CallMerger:
    """Keeps the latest calls of each trace, and lets a trace's first record wait if it may be all that there is."""

    def __init__(
        self,
        limits: Limits,
        counters: Counters,
        hold_seconds: float,
        *,
        on_step: Callable[[Merged], None],
        on_usage: Callable[[UsageCorrection], None],
    ) -> None:
        self._counters = counters
        self._on_step = on_step
        self._on_usage = on_usage
        self._now = 0.0
        self._recent = RecentCalls()
        self._waiting = WaitingRecords(hold_seconds)
        self._client_loops = ClientLoops(limits.max_runs)
        # A trace is forgotten with its runs. The bound is for one that a fault has kept from getting any.
        self._traces: BoundedDict[int, TraceCalls] = BoundedDict(2 * (limits.max_runs + 2 * limits.max_ended_runs))

    def add(self, step: Step, ancestors: Sequence[Ancestor]) -> None:
        """`ancestors` are the known spans above the step, nearest first."""
        if self._waiting.by_trace:
            step, ancestors = self._with_waiting_record(step, ancestors)
        attribution = attribute(step, ancestors)
        calls = self._traces.get(step.trace_id)
        if calls is None:
            self._add_to_new_trace(step, attribution)
        else:
            self._hand_on(step, attribution, calls)

    def advance(self, now: float) -> None:
        self._now = now
        self.release(now)

    def release(self, now: float) -> None:
        """Hand on the records that have waited long enough by then."""
        for step, ancestors in self._waiting.release(now):
            if not step.root:
                self._hand_on_first(step, attribute(step, ancestors))
            elif step.trace_id in self._traces or self._client_loops.of_trace(step.trace_id):
                self._counters.duplicates += 1
            elif step.model is not None:
                self._add_lone_model_call(step, step.model)
            else:
                self._add_lone_tool_call(step)

    def end_trace(self, trace_id: int) -> None:
        """Hand on a trace's waiting record, unless it is a lone call."""
        if (waiting := self._waiting.take_first_step(trace_id)) is not None:
            self._hand_on_first(waiting.step, attribute(*waiting))

    def forget(self, trace_id: int) -> None:
        self._traces.pop(trace_id, None)

    def span_of(self, response_id: str | None) -> tuple[int, int] | None:
        """The trace and span of the model call that got this response."""
        return self._recent.span_of(response_id)

    def _with_waiting_record(self, step: Step, ancestors: Sequence[Ancestor]) -> tuple[Step, Sequence[Ancestor]]:
        """Merge a step with a waiting record of the same call. Any other waiting step of its trace goes first."""
        trace_id = step.trace_id
        is_call = step.identity.role is Role.MODEL or step.identity.role is Role.TOOL
        if is_call and (other := self._waiting.take_same_call(step)) is not None:
            self._counters.duplicates += other.step.parent_id != step.span_id
            merged = merged_step(other.step, step)
            if merged.span_id != step.span_id:
                ancestors = other.ancestors
            step = merged
        self.end_trace(trace_id)
        return step, ancestors

    def _add_to_new_trace(self, step: Step, attribution: Attribution) -> None:
        """Take in a step of a trace that has had no call, or only a lone one."""
        loop = self._client_loops.of_trace(step.trace_id)
        if step.model is None and step.identity.role is not Role.TOOL:
            beside_lone_call = loop is not None or step.trace_id in self._waiting.by_trace
            self._on_step(Merged(step, attribution, beside_lone_call=beside_lone_call))
        elif loop is not None:
            self._hand_on(step, attribution, loop.calls)
        elif self._is_tool_of_client_loop(step, attribution):
            self._hold(replace(step, root=True), ())
        elif _may_be_whole_trace(step, attribution):
            self._hold(step, attribution.ancestors)
        else:
            self._hand_on_first(step, attribution)

    def _is_tool_of_client_loop(self, step: Step, attribution: Attribution) -> bool:
        if step.model is not None or attribution.evaluating or _is_below_agent(attribution):
            return False
        return self._client_loops.has_conversation(step)

    def _hold(self, step: Step, ancestors: Sequence[Ancestor]) -> None:
        if step.root and step.model is not None:
            self._client_loops.note_conversation(step)
        self._waiting.hold(step, ancestors, self._now)
        self.release(self._now)

    def _add_lone_model_call(self, step: Step, call: ModelCall) -> None:
        known = self._recent.find(outline_of(step))
        if known is None:
            loop, lone = self._client_loops.add_model_call(step, call.prompt, self._new_calls())
            self._hand_on(step, attribute(step, ()), loop.calls, lone)
            return
        first = known.outline
        loop_of_first = self._client_loops.of_trace(first.trace_id)
        calls = loop_of_first.calls if loop_of_first else self._traces.get(first.trace_id)
        if calls is not None and adds_content(known.recorded, call):
            # It takes its place beside the call's first record.
            step = replace(step, trace_id=first.trace_id, root=False, parent_id=first.parent_id)
            self._hand_on(step, attribute(step, ()), calls)
            return
        self._counters.duplicates += 1
        if (correction := known.take_usage(call.usage)) is not None:
            self._on_usage(correction)

    def _add_lone_tool_call(self, step: Step) -> None:
        if (loop := self._client_loops.add_tool_call(step)) is not None:
            self._hand_on(step, attribute(step, ()), loop.calls, LoneCall(loop.id))
        elif self._recent.has_tool_call_around(outline_of(step)):
            self._counters.duplicates += 1
        else:
            self._hand_on_first(step, attribute(step, ()))

    def _hand_on_first(self, step: Step, attribution: Attribution) -> None:
        """An evaluator's call starts no run, nor does a record that only adds to another, so no trace is kept."""
        calls = self._traces.get(step.trace_id) or self._new_calls()
        if not (attribution.evaluating or step.supplement):
            self._traces.put(step.trace_id, calls)
        self._hand_on(step, attribution, calls)

    def _hand_on(self, step: Step, attribution: Attribution, calls: TraceCalls, lone: LoneCall | None = None) -> None:
        if step.model is None and step.identity.role is not Role.TOOL:
            calls.add_wrapper(step)
            self._on_step(Merged(step, attribution))
        elif calls.is_resent(step):
            self._counters.duplicates += 1
        elif step.model is not None:
            model, tools = calls.add_model_record(step, step.model, attribution)
            self._on_step(Merged(step, attribution, True, model, tools, lone))
        else:
            self._on_step(Merged(step, attribution, True, None, calls.add_tool_record(step, attribution), lone))

    def _new_calls(self) -> TraceCalls:
        return TraceCalls(self._recent, self._counters, self._on_usage)


def _may_be_whole_trace(step: Step, attribution: Attribution) -> bool:
    """Whether the first call of a trace may be a lone call, or the inner record of one."""
    if step.identity.role is Role.AGENT or attribution.evaluating:
        return False
    if step.model is None:
        return step.root and step.tool is not None and not step.tool.has_result
    if step.root:
        return True
    # The root may be another record of this call, and then has not always said so yet.
    below_record = any(ancestor.identity.role is Role.MODEL for ancestor in attribution.ancestors)
    return not _is_below_agent(attribution) and (below_record or not step.model.has_reply)


def _is_below_agent(attribution: Attribution) -> bool:
    return any(owns_steps(ancestor) or ancestor.identity.guard for ancestor in attribution.ancestors)
