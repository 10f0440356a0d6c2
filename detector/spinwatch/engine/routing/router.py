"""Hand each step and each evaluation to its run, and start the run if there is none."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from spinwatch.bounded import BoundedDict
from spinwatch.engine.attribution import attribute
from spinwatch.engine.merged import LoneCall, Merged, UsageCorrection
from spinwatch.engine.publishing import Publisher
from spinwatch.engine.routing.boundaries import Boundaries
from spinwatch.engine.routing.conversations import Conversations, Predecessor, conversation_of
from spinwatch.engine.routing.early_evaluations import EarlyEvaluations
from spinwatch.engine.routing.run_table import RunTable
from spinwatch.engine.routing.unread import UnreadSpans
from spinwatch.engine.run import Agent, Guarded, Run, RunContext, Section, Transcript
from spinwatch.model.rulings import RecordedRuling
from spinwatch.model.steps import Ancestor, Evaluation, ModelCall, Step


class Router:
    """Knows which run each trace, job, client loop and guard belongs to."""

    def __init__(self, context: RunContext, runs: RunTable, publisher: Publisher, transcript_chars: int) -> None:
        limits = context.settings.limits
        self.early_evaluations = EarlyEvaluations(context.counters, publisher.to_store)
        self.unread = UnreadSpans(context.counters)
        # By the id of each open guard's span.
        self.guards: dict[int, Guarded] = {}
        self._context = context
        self._runs = runs
        self._publisher = publisher
        self._wall_time = publisher.events.wall_time
        self._transcript_chars = transcript_chars
        self._boundaries = Boundaries(runs)
        self._conversations = Conversations(runs)
        # Each client loop's latest run, and for each lone call's trace the first trace of its run.
        self._client_loops: BoundedDict[int, Predecessor] = BoundedDict(limits.max_runs)
        self._first_traces: BoundedDict[int, int] = BoundedDict(limits.max_runs)
        # The spans of the latest rulings, by which a resent one is known.
        self._rulings: BoundedDict[tuple[int, int], None] = BoundedDict(limits.max_runs)

    def add(self, merged: Merged) -> None:
        if merged.lone is not None and not self._runs.has_trace(merged.step.trace_id):
            self._add_lone_call(merged, merged.lone)
            return
        ancestors = merged.attribution.ancestors
        guards = self._guards_among(ancestors) if self.guards else ()
        merged, job_id = self._boundaries.locate(merged)
        step = merged.step
        if step.ruling is not None:
            guarded_run = guards[0].run if guards else None
            self.add_ruling(step, step.ruling, guarded_run or self.find(step.trace_id, job_id))
            return
        run = None
        if not merged.beside_lone_call:
            run = self.find(step.trace_id, job_id) or self._start_if_due(merged, job_id)
        if run is None:
            self._pass_over(merged, job_id, guards)
        elif not merged.is_call and run.has_span(step.span_id):
            self._context.counters.duplicates += 1
        else:
            for guard in guards:
                guard.before_step(step, ancestors)
            self._give(run, merged, guards)
            for guard in guards:
                guard.after_step(step, run)
            if step.root:
                self._conversations.add_ending(step.service, run)

    def add_ruling(self, span: Step, ruling: RecordedRuling, run: Run | None) -> None:
        """A guard may have no run, as when its agent makes only evaluations."""
        if (span.trace_id, span.span_id) in self._rulings:
            self._context.counters.duplicates += 1
            return
        self._rulings.put((span.trace_id, span.span_id), None)
        if run is not None:
            run.add_intervention(ruling.intervention)
            self._runs.after_evaluation(run, ())
        self._publisher.guard_ruled(span, ruling, None if run is None else run.task_type)

    def correct_usage(self, correction: UsageCorrection) -> None:
        if (run := self.run_of_span(correction.trace_id, correction.span_id)) is not None:
            run.correct_usage(correction)
        for guard in self.guards.values():
            guard.correct_usage(correction)

    def evaluate(self, evaluation: Evaluation) -> None:
        """Take in an evaluation that came apart from its span: before it, or after its run ended."""
        guards = [guard for guard in reversed(self.guards.values()) if guard.is_about(evaluation)]
        run = self.run_of_span(evaluation.trace_id, evaluation.span_id)
        if run is None and evaluation.conversation is not None:
            run = self._conversations.latest_run(evaluation.conversation)
        if run is None:
            self.early_evaluations.keep(evaluation)
        else:
            evaluation = run.on_own_clock(evaluation, self._wall_time(evaluation.time))
            changes = run.evaluate(evaluation, [guard.section for guard in guards])
            if changes is not None:
                self._runs.after_evaluation(run, changes)
        for guard in guards:
            guard.evaluate(evaluation)

    def catch_up(self, guard: Guarded, ancestors: Sequence[Ancestor]) -> None:
        """Take in the evaluations that are by now on the open spans around a guard's check, and any new settings."""
        self._runs.follow_reload()
        run = guard.run
        if run is not None and self._runs.is_open(run) and any(each.evaluations for each in ancestors):
            sections = [each.section for each in self._guards_among(ancestors)]
            if changes := run.catch_up(_within(run, ancestors), sections):
                self._runs.after_evaluation(run, changes)
        guard.catch_up(ancestors)

    def end_trace(self, trace_id: int) -> None:
        """No more spans will come for this trace. A client loop goes on in others."""
        if trace_id not in self._first_traces:
            for run in self._runs.in_trace(trace_id):
                if self._runs.is_open(run):
                    self._runs.give_up(run, "ended")

    def find(self, trace_id: int, job_id: int = 0) -> Run | None:
        return self._runs.find(self._first_traces.get(trace_id, trace_id), job_id)

    def open_run_of(self, conversation: str) -> Run | None:
        run = self._conversations.latest_run(conversation)
        return run if run is not None and self._runs.is_open(run) else None

    def in_trace(self, trace_id: int) -> list[Run]:
        return self._runs.in_trace(self._first_traces.get(trace_id, trace_id))

    def run_of_span(self, trace_id: int, span_id: int) -> Run | None:
        """Among the jobs of one trace, a span that is in none of them names no run."""
        runs = self.in_trace(trace_id)
        if len(runs) == 1:
            return runs[0]
        for run in reversed(runs):
            if run.has_span(span_id) or run.job_id == span_id != 0:
                return run
        return self._runs.find(trace_id)

    def _guards_among(self, ancestors: Sequence[Ancestor]) -> list[Guarded]:
        return [self.guards[each.span_id] for each in ancestors if each.span_id in self.guards]

    def _start_if_due(self, merged: Merged, job_id: int) -> Run | None:
        """A run begins with its first call, or with signs of calls that cannot be read."""
        if merged.attribution.evaluating or merged.step.supplement:
            return None
        signs = [] if merged.is_call else self.unread.before_run(merged.step)
        if signs is None:
            return None
        run = self._start(merged, job_id)
        for sign in signs:
            self._give(run, Merged(sign, attribute(sign, ())))
        return run

    def _start(self, first: Merged, job_id: int = 0, before: Agent | None = None) -> Run:
        step = first.step
        ancestors = first.attribution.ancestors
        conversation = conversation_of(step, ancestors)
        before = self._conversations.agent_before(conversation, step, ancestors) or before
        whole = Section(Transcript(self._transcript_chars) if self._transcript_chars else None)
        run = Run(step, self._context, whole, job_id=job_id, lead=before.successor() if before else None)
        run.work_in(self._conversations.workspace(conversation, step, ancestors))
        self._runs.insert(run)
        self._conversations.add(conversation, run)
        return run

    def _give(self, run: Run, merged: Merged, guards: Sequence[Guarded] = (), *, goes_on: bool = False) -> None:
        step = merged.step
        early: Sequence[Evaluation] = ()
        if step.trace_id in self.early_evaluations:
            early = self.early_evaluations.take(step.trace_id, step.span_id if run.job_id else None)
        if merged.is_call:
            self._runs.wake(run)
        changes = run.add(merged, [guard.section for guard in guards] if guards else (), early)
        if step.root:
            self._after_root(run, step)
        if goes_on:
            run.expect_more()
        self._runs.after_step(run, changes)
        for evaluation in step.evaluations:
            if evaluation.trace_id != step.trace_id:
                self.evaluate(evaluation)

    def _after_root(self, run: Run, root: Step) -> None:
        run.note_arrival_of_root(root, self._wall_time(root.end))
        if root.identity.conversation or root.linked_traces:
            # A receiver may not have known the root when the run began.
            run.work_in(self._conversations.workspace(conversation_of(root, ()), root, ()))
        if run.severity and root.model is not None and root.model.continuation is not None:
            run.expect_more()

    def _pass_over(self, merged: Merged, job_id: int, guards: Sequence[Guarded]) -> None:
        """Take what there is in a span that belongs to no run."""
        step = merged.step
        self._conversations.add_links(step)
        if guards:
            guards[0].add_without_run(merged, [outer.section for outer in guards[1:]])
        for evaluation in step.evaluations:
            self.evaluate(evaluation)
            if step.identity.guard or any(each.identity.guard for each in merged.attribution.ancestors):
                self.early_evaluations.found(evaluation)
        if step.root:
            self._runs.root_ended(step, job_id)

    def _add_lone_call(self, merged: Merged, lone: LoneCall) -> None:
        step = merged.step
        before = self._client_loops.get(lone.loop)
        if before is not None and lone.extends_history and step.model is not None:
            run = self._run_that_goes_on(merged, step.model, before)
        elif (waiting := self._run_that_waits(step, before)) is not None:
            run = waiting
        elif step.model is not None:
            run = self._start(merged)
        else:
            self._give(self._start(merged), merged)
            return
        self._first_traces.put(step.trace_id, run.trace_id)
        self._client_loops.put(lone.loop, Predecessor(run.trace_id, run.job_id, run.lead))
        if step.model is None:
            step = replace(step, root=False, parent_id=0)
            merged = replace(merged, step=step, attribution=attribute(step, ()))
        self._give(run, merged, goes_on=step.model is None or _expects_more(step, step.model))

    def _run_that_waits(self, step: Step, before: Predecessor | None) -> Run | None:
        """A client loop's latest run, if that is waiting for more."""
        run = None if before is None else self._runs.find(before.trace_id)
        if run is None or not self._runs.is_open(run):
            return None
        return run if step.start - run.end < self._context.settings.limits.idle_seconds else None

    def _run_that_goes_on(self, merged: Merged, call: ModelCall, before: Predecessor) -> Run:
        """The run whose history a lone call extends, unless the user has said something new."""
        run = self._runs.find(before.trace_id)
        if run is not None and call.prompt.turn is not None and not before.lead.knows_request(call.prompt.turn):
            if self._runs.is_open(run):
                self._runs.finish(run)
            return self._start(merged, before=before.lead)
        # A replay takes lone calls without the waits between them.
        idle_seconds = self._context.settings.limits.idle_seconds
        if run is not None and self._runs.is_open(run) and merged.step.end - run.end >= idle_seconds:
            self._runs.give_up(run, "idle")
        if run is None or self._runs.find(before.trace_id) is None:
            return self._start(merged, before=before.lead)
        run.reopen(before.lead)
        return run


def _expects_more(step: Step, call: ModelCall) -> bool:
    """Whether a lone call is not the last of its run, and the next can be recognised."""
    may_go_on = call.requests_tools or not (call.has_reply or call.finish_reason or call.failed)
    return may_go_on and (call.continuation is not None or step.identity.conversation is not None)


def _within(run: Run, ancestors: Sequence[Ancestor]) -> Sequence[Ancestor]:
    """Those that are the run's own. A job ends at its root."""
    if not run.job_id:
        return ancestors
    span_ids = [each.span_id for each in ancestors]
    return ancestors[: span_ids.index(run.job_id) + 1] if run.job_id in span_ids else ()
