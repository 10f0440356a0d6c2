"""The engine's front: it hands each step and each evaluation to its run."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from spinwatch.engine.baselines import Baselines
from spinwatch.engine.calls.records import has_reply, has_result, merged_step, outline_of
from spinwatch.engine.calls.trace_calls import adds_content
from spinwatch.engine.calls.waiting import WaitingRecords
from spinwatch.engine.entries import Entries
from spinwatch.engine.place import is_work, owns_steps, place_of
from spinwatch.engine.publishing.events import Events
from spinwatch.engine.publishing.snapshot import Snapshot, take_snapshot
from spinwatch.engine.report import RunReport
from spinwatch.engine.routing.boundaries import Boundaries, Bounded
from spinwatch.engine.routing.client_loops import ClientLoops, Predecessor
from spinwatch.engine.routing.conversations import Conversations, conversation_of
from spinwatch.engine.routing.early_evaluations import EarlyEvaluations
from spinwatch.engine.routing.run_table import RunTable
from spinwatch.engine.routing.unread import Unseen
from spinwatch.engine.run.agents import Agent
from spinwatch.engine.run.context import RunContext
from spinwatch.engine.run.run import Run
from spinwatch.engine.run.transcript import History
from spinwatch.model.actions import RunId
from spinwatch.model.events import Event
from spinwatch.model.steps import Ancestor, Evaluation, ModelCall, Role, Step
from spinwatch.settings import Settings


class Engine:
    """Judges steps and emits events. It does no I/O, is not thread-safe, and knows the time only from `advance`."""

    def __init__(
        self,
        settings: Settings,
        emit: Callable[[Event], None],
        *,
        wall_clock: Callable[[], float] | None = None,
        on_forget: Callable[[RunReport], None] | None = None,
        history_chars: int = 0,
        hold_seconds: float = 1.0,
    ) -> None:
        """`on_forget` gets each run's last report. With `history_chars`, reports hold that much of each step's text.

        A model call that is a trace of its own waits `hold_seconds` for the calls before it.
        """
        self.baselines = Baselines(settings.limits.max_baselines)
        self.context = RunContext(settings, self.baselines)
        self.counters = self.context.counters
        self.events = Events(settings.content, emit, wall_clock)
        self._history_chars = history_chars
        self.entries = Entries(self.counters, self.events)
        self._runs = RunTable(self.context, self.events, self.entries, on_forget)
        self._boundaries = Boundaries(self._runs)
        self._conversations = Conversations(self._runs)
        self._client_loops = ClientLoops(settings.limits.max_runs)
        self._waiting = WaitingRecords(hold_seconds)
        self._unseen = Unseen(self.counters)
        self.early_evaluations = EarlyEvaluations(self.counters)

    def add(self, step: Step, ancestors: Sequence[Ancestor] = ()) -> None:
        """Take in an ended span. `ancestors` are the known spans above it, nearest first."""
        self.counters.spans += 1
        bounded = self._boundaries.locate(step, ancestors)
        if self._waiting:
            bounded = self._with_waiting_record(bounded)
        run = self._run_of(bounded)
        if run is None and (waits := self._as_waiting(bounded)) is not None:
            self._waiting.hold(waits, self._runs.now)
            self._release_waiting(self._runs.now)
        else:
            self._take(bounded, run)

    def evaluate(self, evaluation: Evaluation) -> None:
        """Take in an evaluation that came apart from its span: before it, or after its run ended."""
        run = self._run_of_span(evaluation.trace_id, evaluation.span_id)
        if run is None and (answered := self.context.recent_calls.span_of(evaluation.response_id)):
            trace_id, span_id = answered
            evaluation = replace(evaluation, trace_id=trace_id, span_id=span_id)
            run = self._run_of_span(trace_id, span_id)
        if run is None and evaluation.conversation is not None:
            run = self._conversations.latest_run(evaluation.conversation)
        if run is None:
            self.early_evaluations.keep(evaluation)
            return
        evaluation = run.gate.on_runs_clock(evaluation, self.events.wall_time(evaluation.time))
        if (changes := run.evaluate([evaluation])) is not None:
            self._runs.after_evaluation(run, changes)

    def advance(self, now: float) -> None:
        """Let time pass. Only differences between the times matter."""
        self._runs.advance(now)
        self._release_waiting(now)
        self._unseen.advance(now)

    def end_trace(self, trace_id: int) -> None:
        """No more spans will come for this trace, so the gate decides on its runs now."""
        if (first := self._waiting.take_first_step(trace_id)) is not None:
            self._take(first)
        if not self._client_loops.has_trace(trace_id):
            for run in self._runs.in_trace(trace_id):
                if self._runs.is_open(run):
                    self._runs.give_up(run, "ended")
        self._runs.settle()

    def end_input(self) -> None:
        """No more spans will come at all. Unlike a shutdown, that ends the runs that end by going idle."""
        self._release_waiting(math.inf)
        for run, _ in list(self._runs.active()):
            self._runs.give_up(run, "ended")
        self.close("ended")

    def flush(self) -> None:
        """Decide everything that waits only for a moment to pass."""
        self._release_waiting(math.inf)
        self._unseen.check()
        self._runs.settle()

    def close(self, reason: str) -> None:
        """End every run."""
        self._release_waiting(math.inf)
        self._runs.close(reason)
        self._unseen.check()
        self.early_evaluations.give_up()

    def reports(self, trace_id: int) -> list[RunReport]:
        """The runs of a trace that are still known."""
        return [run.report() for run in self._runs.in_trace(self._client_loops.first_trace(trace_id))]

    def find(self, run_id: RunId) -> tuple[RunReport, bool] | None:
        """A run that is still known, and whether it is open."""
        run = self._runs.find(self._client_loops.first_trace(run_id.trace_id), run_id.job_id)
        return None if run is None else (run.report(), self._runs.is_open(run))

    def job_ids(self, trace_id: int) -> list[int]:
        """Of the trace's runs that are still known. The run that is no job has 0."""
        return [run.job_id for run in self._runs.in_trace(self._client_loops.first_trace(trace_id))]

    def snapshot(self) -> Snapshot:
        self._runs.update_board()
        return take_snapshot(self._runs, self.context)

    def _run_of_span(self, trace_id: int, span_id: int) -> Run | None:
        """Among the jobs of one trace, a span that is in none of them names no run."""
        runs = self._runs.in_trace(self._client_loops.first_trace(trace_id))
        if len(runs) == 1:
            return runs[0]
        for run in reversed(runs):
            if run.has_span(span_id) or run.job_id == span_id != 0:
                return run
        return self._runs.find(trace_id)

    def _run_of(self, bounded: Bounded) -> Run | None:
        return self._runs.find(self._client_loops.first_trace(bounded.step.trace_id), bounded.job_id)

    def _with_waiting_record(self, bounded: Bounded) -> Bounded:
        """Merge a step with a waiting record of the same call. Any other waiting step of its trace goes first."""
        step = bounded.step
        is_call = step.identity.role is Role.MODEL or step.identity.role is Role.TOOL
        if is_call and (other := self._waiting.take_same_call(bounded)) is not None:
            self.counters.duplicates += other.step.parent_id != step.span_id
            merged = merged_step(other.step, step)
            bounded = replace(bounded if merged.span_id == step.span_id else other, step=merged)
        if (first := self._waiting.take_first_step(step.trace_id)) is not None:
            self._take(first)
        return bounded

    def _as_waiting(self, bounded: Bounded) -> Bounded | None:
        """The first call of a trace waits if it may be the whole trace. Returns it as it is to wait."""
        step = bounded.step
        role = step.identity.role
        if not is_work(step) or role is Role.AGENT or place_of(step, bounded.ancestors).evaluating:
            return None
        below_agent = any(map(owns_steps, bounded.ancestors))
        if step.model is None:
            if self._client_loops.has_conversation(step) and not below_agent:
                return Bounded(replace(step, root=True), ())
            return bounded if step.root and step.tool and not has_result(step.tool) else None
        if step.root:
            self._client_loops.note_conversation(step)
            return bounded
        # The root may be another record of this call, and then has not always said so yet.
        below_record = any(ancestor.identity.role is Role.MODEL for ancestor in bounded.ancestors)
        may_be_inner = not below_agent and (below_record or not has_reply(step.model))
        return bounded if may_be_inner else None

    def _take(self, bounded: Bounded, run: Run | None = None) -> None:
        step = bounded.step
        run = run or self._run_of(bounded)
        if not is_work(step) and self._is_around_lone_call(step):
            run = None
        elif run is None:
            run = self._start_if_due(bounded)
        if run is None:
            self._pass_over(bounded)
        elif run.has_span(step.span_id):
            self.counters.duplicates += 1
        else:
            self._give(run, step, bounded.ancestors)
            if step.root:
                self._conversations.add_ending(step.service, run)

    def _is_around_lone_call(self, step: Step) -> bool:
        """The other spans in the trace of a lone call say nothing about the run that it joins."""
        return self._client_loops.has_trace(step.trace_id) or self._waiting.has_trace(step.trace_id)

    def _start_if_due(self, bounded: Bounded) -> Run | None:
        """A run begins with its first call, or with signs of calls that cannot be read."""
        step = bounded.step
        if place_of(step, bounded.ancestors).evaluating or step.supplement:
            return None
        signs = [] if is_work(step) else self._unseen.unread_before_run(step)
        if signs is None:
            return None
        run = self._start(bounded)
        for sign in signs:
            self._give(run, sign, ())
        return run

    def _pass_over(self, bounded: Bounded) -> None:
        """Take what there is in a span that belongs to no run."""
        step = bounded.step
        self._conversations.add_links(step)
        for evaluation in step.evaluations:
            self.evaluate(evaluation)
            if step.identity.guard or any(ancestor.identity.guard for ancestor in bounded.ancestors):
                self.early_evaluations.found(evaluation)
        if step.root:
            self._runs.root_ended(step, bounded.job_id)

    def _start(self, first: Bounded, before: Agent | None = None) -> Run:
        conversation = conversation_of(first.step, first.ancestors)
        before = self._conversations.agent_before(conversation, first.step, first.ancestors) or before
        lead = before.successor() if before else None
        history = History(self._history_chars) if self._history_chars else None
        run = Run(first.step, self.context, lead=lead, history=history)
        run.become_job(first.job_id)
        run.gate.work_in(self._conversations.workspace(conversation, first.step, first.ancestors))
        self._runs.insert(run)
        self._conversations.add(conversation, run)
        return run

    def _give(self, run: Run, step: Step, ancestors: Sequence[Ancestor], *, goes_on: bool = False) -> None:
        early: Sequence[Evaluation] = ()
        if step.trace_id in self.early_evaluations:
            early = self.early_evaluations.take(step.trace_id, step.span_id if run.job_id else None)
        if is_work(step):
            self._runs.wake(run)
        changes = run.add(step, ancestors, early)
        if step.root:
            run.gate.note_clock(step.end, self.events.wall_time(step.end))
        if step.root and (step.identity.conversation or step.linked_traces):
            # A receiver may not have known the root when the run began.
            run.gate.work_in(self._conversations.workspace(conversation_of(step, ()), step, ()))
        if goes_on or (step.root and run.severity and _may_be_continued(step)):
            run.expect_more()
        self._runs.after_step(run, changes)
        for evaluation in step.evaluations:
            if evaluation.trace_id != step.trace_id:
                self.evaluate(evaluation)

    def _release_waiting(self, now: float) -> None:
        for bounded in self._waiting.release(now):
            step = bounded.step
            if not step.root:
                self._take(bounded)
            elif self._run_of(bounded) is not None:
                self.counters.duplicates += 1
            elif step.model is not None:
                self._take_lone_model_call(step, step.model)
            else:
                self._take_lone_tool_call(bounded)

    def _take_lone_model_call(self, step: Step, call: ModelCall) -> None:
        known = self.context.recent_calls.find(outline_of(step))
        if known is None:
            run = self._run_of_lone_call(step, call)
            self._client_loops.join(step, Predecessor(run.trace_id, run.job_id, run.lead))
            self._give(run, step, (), goes_on=_expects_more(step, call))
            return
        recorded_in: Run | None = known.run()
        if recorded_in and recorded_in is self._runs.find(recorded_in.trace_id, recorded_in.job_id):
            if adds_content(known, call):
                self._give(recorded_in, replace(step, root=False, parent_id=known.outline.parent_id), ())
                return
            recorded_in.correct_usage(known, call.usage)
        self.counters.duplicates += 1

    def _take_lone_tool_call(self, bounded: Bounded) -> None:
        step = bounded.step
        if (run := self._open_client_loop(step)) is not None:
            self._client_loops.join(step, Predecessor(run.trace_id, run.job_id, run.lead))
            self._give(run, replace(step, root=False, parent_id=0), (), goes_on=True)
        elif self.context.recent_calls.has_tool_call_around(outline_of(step)):
            self.counters.duplicates += 1
        else:
            self._give(self._start(bounded), step, ())

    def _open_client_loop(self, step: Step) -> Run | None:
        """The client loop in a step's conversation that is waiting for more."""
        run = self._runs.find(self._client_loops.trace_of_conversation(step))
        if run is None or not self._runs.is_open(run):
            return None
        return run if step.start - run.end < self.context.settings.limits.idle_seconds else None

    def _run_of_lone_call(self, step: Step, call: ModelCall) -> Run:
        """The run whose history the call extends, unless the user has said something new."""
        before = self._client_loops.claim(step.service, call.prompt)
        if before is None:
            going = self._open_client_loop(step) if call.prompt.turn is None else None
            return going or self._start(Bounded(step, ()))
        run = self._runs.find(before.trace_id)
        if run is None:
            return self._start(Bounded(step, ()), before.lead)
        if call.prompt.turn is not None and not before.lead.knows_request(call.prompt.turn):
            if self._runs.is_open(run):
                self._runs.finish(run)
            return self._start(Bounded(step, ()), before.lead)
        # A replay takes lone calls without the waits between them.
        if self._runs.is_open(run) and step.end - run.end >= self.context.settings.limits.idle_seconds:
            self._runs.give_up(run, "idle")
        if self._runs.find(before.trace_id) is None:
            return self._start(Bounded(step, ()), before.lead)
        run.reopen(before.lead)
        return run


def _expects_more(step: Step, call: ModelCall) -> bool:
    """Whether a lone call is not the last of its run, and the next can be recognised."""
    may_go_on = call.requests_tools or not (has_reply(call) or call.finish_reason or call.failed)
    return may_go_on and (call.continuation is not None or step.identity.conversation is not None)


def _may_be_continued(step: Step) -> bool:
    return step.model is not None and step.model.continuation is not None
