"""One run: an agent's answer to one request."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.engine.attribution import Attribution, is_unread, owns_steps
from spinwatch.engine.merged import Merged, ModelNews, Recorded, ToolNews, UsageCorrection, kept_for_reply
from spinwatch.engine.publishing import TaskCounters
from spinwatch.engine.run.agents import Agent
from spinwatch.engine.run.blind_spots import BlindSpots
from spinwatch.engine.run.context import RunContext
from spinwatch.engine.run.findings import Findings, Reading
from spinwatch.engine.run.lifetime import Lifetime, Silence
from spinwatch.engine.run.names import Names
from spinwatch.engine.run.repeats import Repeats
from spinwatch.engine.run.resumed import Resumed
from spinwatch.engine.run.run_signals import RunSignals, readings_of
from spinwatch.engine.run.section import Section
from spinwatch.gate.parts import joined
from spinwatch.gate.review import UNSEEN_STEP_SECONDS
from spinwatch.gate.tools import Workspace
from spinwatch.model.costs import UsualCost
from spinwatch.model.findings import Change, Evidence, Finding, Severity
from spinwatch.model.gate import UNDECIDED, Reason
from spinwatch.model.rulings import Intervention
from spinwatch.model.runs import RunRecord
from spinwatch.model.steps import Ancestor, Evaluation, ModelCall, Role, Step, ToolCall
from spinwatch.settings import Settings
from spinwatch.signals.base import Observation, Score
from spinwatch.text.basics import stable_id

_NO_RUNS_YET = UsualCost()
# How long a sender retries. A step that ended longer before this process began is a replay, and no sign of a restart.
_RETRY_SECONDS = 300.0
_INTERVENTIONS = 64

Guards = Sequence[Section]
"""The sections of the guards around a step, the innermost first."""


class _AwaitedReply(Struct):
    """A model call without its reply, which the next record may bring. So the signals see the call once, and whole."""

    call: ModelCall
    # Tells a further record of this call from the next call.
    recorded: Recorded
    start: float
    end: float
    agent: Agent
    span_id: int
    guards: Guards


class Run:
    """Judges the steps of one run. Only its own methods change it, and others learn of it from `record()`.

    In the steps and ancestors that it is given, `root` means the root of this run.
    """

    __slots__ = (
        "_awaited", "_blind_spots", "_closed", "_context", "_continuation", "_decision", "_first_span_id",
        "_in_force", "_instance", "_interventions", "_job_id", "_latest", "_lifetime", "_median", "_missed_start",
        "_names", "_settings", "_signals", "_task", "_trace_id", "_usual", "_whole",
    )  # fmt: skip

    def __init__(
        self, first: Step, context: RunContext, whole: Section, *, job_id: int = 0, lead: Agent | None = None
    ) -> None:
        """`first` is not added yet. `lead` is an agent that remembers the conversation's earlier runs."""
        self._trace_id = first.trace_id
        self._job_id = job_id
        self._first_span_id = first.span_id
        self._instance = first.instance
        self._context = context
        self._whole = whole
        self._names = Names(first.service, context.misleading_names)
        self._lifetime = Lifetime(first)
        self._blind_spots = BlindSpots(context.counters, self._names)
        self._signals = RunSignals(lead, context.signals, context.counters)
        # The settings as they were last seen, and the same with the task type's overrides.
        self._in_force = context.settings
        self._settings = context.settings_for(self._names.task_type)
        self._task: TaskCounters | None = None
        self._median: float | None = None
        self._usual = _NO_RUNS_YET
        self._decision = UNDECIDED
        self._missed_start = False
        self._closed = False
        # The latest step's trace and span, which a finding names.
        self._latest = first.trace_id, first.span_id
        self._awaited: _AwaitedReply | None = None
        self._continuation: int | None = None
        self._interventions: tuple[Intervention, ...] = ()

    def add(self, merged: Merged, guards: Guards = (), early: Sequence[Evaluation] = ()) -> list[Change]:
        """Take in a step, and return what it changed in the findings. `early` are evaluations that came ahead of it."""
        step = merged.step
        attribution = merged.attribution
        self._closed = False
        self._follow_reload()
        if self._awaited is not None and step.identity.role is not Role.MODEL:
            self._judge_awaited()
        renamed = self._learn_names(step, attribution)
        self._add_enclosing_evaluations(attribution.ancestors, guards, until=step.start)
        self._add_span(merged, guards)
        if step.identity.role is Role.TOOL:
            self._add_tool_span(merged, guards)
        elif step.identity.role is Role.MODEL:
            self._add_model_span(merged, guards)
        else:
            self._add_enclosing_span(merged, guards)
        if early or step.evaluations:
            self._add_own_evaluations(merged, guards, early)
        if step.root and step.identity.role is not Role.MODEL:
            self._end_root(step)
        return self._review(totals_changed=renamed or step.identity.role is not Role.TOOL)

    def evaluate(self, evaluation: Evaluation, guards: Guards = ()) -> list[Change] | None:
        """Take in an evaluation that came apart from its span. Returns None if it was not new to the run."""
        return self._review() if self._add_evaluation(evaluation, guards) else None

    def catch_up(
        self, ancestors: Sequence[Ancestor] = (), guards: Guards = (), until: float = math.inf
    ) -> list[Change]:
        """Take in the evaluations that are on these open spans, and the settings that are in force."""
        self._follow_reload()
        self._add_enclosing_evaluations(ancestors, guards, until)
        return self._review()

    def resume(self, stored: RunRecord) -> list[Change] | None:
        """Go on from what the store has of the run. Returns None if no other process has seen any of it."""
        resumed = Resumed(stored, self.part())
        if not resumed.has_others:
            return None
        self._signals.resume(resumed)
        return self._review()

    def add_missed_turns(self, times: int) -> list[Change]:
        """Hear that so many turns in a row, this one included, failed alike, and that other processes saw some."""
        self._signals.add_missed_turns(times, self._totals_now())
        return self._review()

    def name_after(self, span: Step, ancestors: Sequence[Ancestor]) -> None:
        """Take the names of a span that is still open. A task type on it outranks those above it."""
        if span.identity.task_type:
            self._names.learn(span, ())
        self._learn_names(span, Attribution(0, provisional=False, evaluating=False, ancestors=ancestors))

    def add_intervention(self, intervention: Intervention) -> None:
        if intervention.rung == "block":
            self._blind_spots.add_refused_call()
        kept = self._interventions[1 - _INTERVENTIONS :]
        self._interventions = (*kept, replace(intervention, step=self._whole.steps))

    def correct_usage(self, correction: UsageCorrection) -> None:
        if self._whole.tokens.correct(correction):
            self._whole.tokens.publish(self._task_counters())

    def work_in(self, workspace: Workspace) -> None:
        """Share the files of a conversation's earlier runs."""
        self._whole.gate.work_in(workspace)

    def note_arrival_of_root(self, root: Step, now: float) -> None:
        """Learn how far the run's clock is ahead of the detector's."""
        self._whole.gate.note_clock(root.end, now)

    def on_own_clock(self, evaluation: Evaluation, now: float) -> Evaluation:
        return self._whole.gate.on_runs_clock(evaluation, now)

    def become_job(self, span_id: int) -> None:
        self._job_id = span_id

    def expect_more(self) -> None:
        """Keep a client loop open although its latest call was a root."""
        self._lifetime.expect_more()

    def finish(self) -> None:
        """End a run whose silence means that it is over."""
        self._lifetime.finish()

    def close(self, reason: str) -> list[Change]:
        """Resolve the findings, and let go of what only a live run needs."""
        self._closed = True
        self._judge_awaited()
        self._settle()
        return self._signals.close(reason)

    def reopen(self, lead: Agent) -> None:
        """Give a client loop that was closed its memory back."""
        self._signals.reopen(lead)

    def decide(self, *, was_cut_off: bool, watched_since: float) -> Reason | None:
        """Have the gate decide on the run as it now stands. Returns its reason until now, if it had decided before.

        The start was missed if an earlier part was cut off, or if steps may have come before this process began.
        """
        before = self._decision
        start = self._lifetime.start
        gate = self._whole.gate
        spans_the_restart = start < watched_since < self.end + _RETRY_SECONDS
        self._missed_start = was_cut_off or (spans_the_restart and gate.first_start - start > UNSEEN_STEP_SECONDS)
        self._decision = gate.decide(
            self._settings,
            self.end,
            finished=self.finished,
            has_finding=bool(self._signals.findings.raised),
            missed_start=self._missed_start,
        )
        return None if before is UNDECIDED else before.reason

    # What routing asks at every step, for which a record would cost too much.

    @property
    def trace_id(self) -> int:
        return self._trace_id

    @property
    def job_id(self) -> int:
        return self._job_id

    @property
    def service(self) -> str:
        return self._names.service

    @property
    def task_type(self) -> str:
        return self._names.task_type

    @property
    def end(self) -> float:
        return self._lifetime.end

    @property
    def finished(self) -> bool:
        return self._lifetime.finished

    @property
    def silence(self) -> Silence:
        return self._lifetime.silence

    @property
    def severity(self) -> Severity | None:
        return self._signals.findings.severity

    @property
    def flagged(self) -> bool:
        """Whether it has had a finding, here or in another process."""
        resumed = self._signals.resumed
        return bool(self._signals.findings.raised or (resumed and resumed.stored.findings))

    @property
    def failed_in(self) -> str | None:
        """Its conversation, if it is a turn that ended in a failure."""
        return self._names.conversation if self._signals.failure else None

    @property
    def lead(self) -> Agent:
        return self._signals.agents.lead

    @property
    def continuation(self) -> int | None:
        """That of the latest model call."""
        return self._continuation

    @property
    def repeats(self) -> Repeats:
        return self._whole.repeats

    @property
    def has_interventions(self) -> bool:
        return bool(self._interventions)

    def has_span(self, span_id: int) -> bool:
        return span_id in self._whole.spans

    def began_within(self, span: Step | Ancestor) -> bool:
        """Whether all the work since the run last finished came after this span's start."""
        return self._lifetime.resumed_within(span)

    def other_agents_last_steps(self, span_id: int) -> list[float]:
        """For each open agent that is not this span's, when its latest step ended."""
        return [agent.last_end for agent in self._signals.agents.owned_by_others(span_id)]

    def readings_of_whole(self) -> list[Reading]:
        """What the signals that watch the whole run last said."""
        return self._signals.readings_of_whole()

    def readings_of_lead(self) -> list[Reading]:
        return readings_of(self.lead)

    def record(self) -> RunRecord:
        return self.as_whole(self.part())

    def part(self) -> RunRecord:
        """The record of only the steps that this process saw, which is what the store is given."""
        return self._record(self._whole, self._signals.findings)

    def as_whole(self, part: RunRecord) -> RunRecord:
        resumed = self._signals.resumed
        return part if resumed is None else joined(resumed.stored, part)

    def findings_from(self, readings: Iterable[Reading]) -> Findings:
        """The findings that these readings would raise by themselves."""
        findings = Findings()
        findings.review(readings, self._finding, self._whole.tokens.total)
        return findings

    def record_within(self, guard: Section, readings: Iterable[Reading]) -> RunRecord:
        """The record of the steps below a guard, whose findings rest on these readings."""
        episodes = tuple(each for each in self._signals.findings.episodes if each.first.span_id in guard.spans)
        return replace(self._record(guard, self.findings_from(readings)), episodes=episodes)

    def _record(self, section: Section, findings: Findings) -> RunRecord:
        latest_trace_id, latest_span_id = self._latest
        in_first_trace = latest_trace_id == self._trace_id
        lifetime = self._lifetime
        was_stopped = any(each.rung == "stop" for each in self._interventions)
        return RunRecord(
            trace_id=self._trace_id,
            job_id=self._job_id,
            root_id=self._whole.spans.root_id,
            latest_span_id=latest_span_id if in_first_trace else 0,
            first_span_id=self._first_span_id,
            last_trace_id=0 if in_first_trace else latest_trace_id,
            service=self._names.service,
            instance=self._instance,
            task_type=self._names.task_type,
            task_type_certain=self._names.certain,
            scope=self._names.scope,
            conversation=self._names.conversation,
            start=lifetime.start,
            end=lifetime.end,
            open=not (lifetime.finished or self._closed),
            finished=lifetime.finished,
            finished_cleanly=lifetime.finished_cleanly and not (findings.ends_stuck or was_stopped),
            missed_start=self._missed_start,
            totals=section.totals(findings.wasted_tokens),
            cost=section.tokens.cost(self._settings),
            median=self._median,
            blind=self._blind_spots.counts(),
            findings=tuple(findings.raised),
            active=findings.current,
            episodes=tuple(findings.episodes),
            failure=self._signals.failure,
            timeline=section.timeline.timeline(),
            interventions=self._interventions,
            transcript=tuple(section.transcript or ()),
            verdicts=section.gate.verdicts(self._settings),
            decision=self._decision,
            gate=section.gate.saved(),
        )

    # The steps of `add`, in its order.

    def _follow_reload(self) -> None:
        if self._context.settings is self._in_force:
            return
        self._in_force = self._context.settings
        self._settings = self._context.settings_for(self._names.task_type)
        self._learn_median()
        self._signals.reconsider(self._totals_now())

    def _learn_names(self, step: Step, attribution: Attribution) -> bool:
        """Returns whether they may have changed."""
        renamed = not attribution.evaluating and self._names.learn(step, attribution.ancestors)
        if renamed:
            self._settings = self._context.settings_for(self._names.task_type)
            self._task = None
        if renamed or step.model is not None:
            self._learn_median()
        return renamed

    def _learn_median(self) -> None:
        """The learned median counts once it is warm, and until then the configured one."""
        if self._lifetime.root_ended:
            return  # the run has taught the median, and must not be held to its own cost
        names = self._names
        self._median = None
        self._usual = _NO_RUNS_YET
        if not names.certain:
            return
        if (sketch := self._context.baselines.get((names.service, names.task_type))) is not None:
            self._usual = sketch.usual
        cost = self._settings.cost
        self._median = self._usual.median if self._usual.is_warm(cost.min_runs) else cost.median

    def _add_enclosing_evaluations(self, ancestors: Sequence[Ancestor], guards: Guards, until: float) -> None:
        if ancestors and ancestors[-1].root and not self._whole.spans.root_id:
            self._whole.note_root(ancestors[-1].span_id)
        for ancestor in ancestors:
            if not ancestor.evaluations:
                continue
            for evaluation in self._whole.evaluations.take(ancestor.span_id, ancestor.evaluations, until):
                if evaluation.trace_id == self._trace_id:
                    self._add_evaluation(evaluation, guards)

    def _add_span(self, merged: Merged, guards: Guards) -> None:
        step = merged.step
        self._latest = step.trace_id, step.span_id
        self._lifetime.add(merged)
        for section in (self._whole, *guards):
            section.add_span(step)

    def _add_tool_span(self, merged: Merged, guards: Guards) -> None:
        step = merged.step
        self._signals.close_agent(step.span_id)
        for news in merged.tools:
            agent = self._agent_of(merged)
            self._add_tool_call(step, news, agent, guards, step.end)

    def _add_model_span(self, merged: Merged, guards: Guards) -> None:
        if not merged.step.root:
            self._signals.unwrap(merged.step.span_id, merged.attribution)
        if merged.model is not None:
            self._add_model_call(merged, merged.model, guards)

    def _add_enclosing_span(self, merged: Merged, guards: Guards) -> None:
        """What happened below a mere wrapper belongs to the agent above it."""
        step = merged.step
        identity = step.identity
        evaluating = merged.attribution.evaluating
        if not (step.root or owns_steps(step) or identity.guard):
            self._signals.unwrap(step.span_id, merged.attribution)
        if merged.model is not None:
            self._add_model_call(merged, merged.model, guards)
        if identity.role is Role.AGENT and not evaluating:
            for section in (self._whole, *guards):
                section.gate.add_agent(step)
        elif step.unread and not evaluating:
            for section in (self._whole, *guards):
                section.gate.add_unread(step)
        if not step.root and (identity.role is Role.AGENT or identity.evaluating or identity.guard):
            self._end_sub_agent(merged, guards)
        if is_unread(step) and not evaluating:
            self._blind_spots.add_unread(step)

    def _add_own_evaluations(self, merged: Merged, guards: Guards, early: Sequence[Evaluation]) -> None:
        step = merged.step
        for evaluation in (*early, *self._whole.evaluations.take(step.span_id, step.evaluations, math.inf)):
            if evaluation.trace_id != step.trace_id:
                continue
            # A score on a sub-agent's span is a round of the agent above it.
            on_sub_agent = step.identity.role is Role.AGENT and not step.root
            self._add_evaluation(evaluation, guards, self._agent_of(merged) if on_sub_agent else None)

    def _end_root(self, root: Step) -> None:
        self._settle()
        whole_run = self._observation(None, root.start, root.end, self._settings)
        self._signals.root_ended(self._names.service, self._names.task_type, whole_run)

    def _review(self, *, totals_changed: bool = True) -> list[Change]:
        findings = self._signals.findings
        wasted_before = findings.wasted_tokens
        flagged_before = self.flagged
        if totals_changed:
            self._signals.observe_whole(self._totals_now())
        changes = self._signals.review(self._finding, self._whole.tokens.total)
        if findings.raised or findings.severity:
            task = self._task_counters()
            task.wasted_tokens += findings.wasted_tokens - wasted_before
            task.flagged_runs += not flagged_before
        return changes

    # Their parts.

    def _add_model_call(self, merged: Merged, news: ModelNews, guards: Guards) -> None:
        step = merged.step
        if news.is_first and not self._count_model_call(step, news, guards):
            return
        if merged.attribution.evaluating:
            return
        agent = self._agent_of(merged)
        if self._awaited is not None and self._awaited.recorded is not news.recorded:
            self._judge_awaited()
        for tool in merged.tools:
            self._add_tool_call(step, tool, agent, guards, step.start)
        self._blind_spots.check_model_call(step, news)
        self._continuation = news.call.continuation
        for section in (self._whole, *guards):
            section.add_model_call(step, news, self._settings)
        if self._awaited is None and not news.is_first:
            self._observe(news.call, agent, guards, step.start, step.end)
        elif news.recorded.output or news.whole.failed or step.root:
            self._awaited = None
            self._judge(news.whole, agent, guards, news.start, news.end, step.span_id)
        else:
            kept = kept_for_reply(news.whole)
            self._awaited = _AwaitedReply(kept, news.recorded, news.start, news.end, agent, step.span_id, guards)

    def _count_model_call(self, step: Step, news: ModelNews, guards: Guards) -> bool:
        """Returns whether it counts. An agent's total does not, if that agent's own calls were seen."""
        for guard in guards:
            if not guard.has_calls_of(step):
                guard.tokens.count(step, news.call)
        if self._whole.has_calls_of(step):
            return False
        self._whole.tokens.count(step, news.call, self._task_counters())
        self._blind_spots.add_model_call(step, news)
        return True

    def _add_tool_call(self, step: Step, news: ToolNews, agent: Agent, guards: Guards, end: float) -> None:
        if news.is_first:
            self._task_counters().tool_calls += 1
        self._blind_spots.add_tool_call(step, news)
        for section in (self._whole, *guards):
            section.add_tool_call(news, step.start, end, self._settings)
        self._judge(news.call, agent, guards, step.start, end, step.span_id)

    def _end_sub_agent(self, merged: Merged, guards: Guards) -> None:
        """A sub-agent's order and answer are one step of the agent that gave the order."""
        step = merged.step
        path = self._signals.close_agent(step.span_id)
        call = step.tool
        if call is None or merged.attribution.evaluating:
            return
        if call.result is None and path:
            # With no answer on record, an agent that did exactly what it did before has the same outcome.
            call = ToolCall(call.name, arguments=call.arguments or "", state=str(path))
        self._observe(call, self._agent_of(merged), guards, step.start, step.end)

    def _add_evaluation(self, given: Evaluation, guards: Guards, agent: Agent | None = None) -> bool:
        """Returns whether it was new. A guard whose agent has taken no step yet judges its scores by itself."""
        guards = [guard for guard in guards if guard.latest_agent and given.time >= guard.start]
        settings = self._settings_within(guards)
        evaluation = self._whole.evaluations.accept(given, settings)
        if evaluation is None:
            return False
        self._judge_awaited()
        judged = self._whole.add_evaluation(evaluation, settings)
        agent_at_work = self._signals.latest_agent
        for guard in reversed(guards):
            if guard.evaluations.accept(given, settings) is not None:
                judged = guard.add_evaluation(evaluation, settings)
                agent_at_work = guard.latest_agent
        if agent := agent or agent_at_work:
            self._observe(judged.score, agent, guards, judged.start, judged.end)
        return True

    def _agent_of(self, merged: Merged) -> Agent:
        return self._signals.agent_of(merged.step, merged.attribution, self._settings.limits.max_agents)

    def _judge_awaited(self) -> None:
        awaited = self._awaited
        if awaited is not None:
            self._awaited = None
            self._judge(awaited.call, awaited.agent, awaited.guards, awaited.start, awaited.end, awaited.span_id)

    def _judge(
        self, call: ModelCall | ToolCall, agent: Agent, guards: Guards, start: float, end: float, span_id: int
    ) -> None:
        measured = self._observe(call, agent, guards, start, end)
        for section in (self._whole, *guards):
            section.add_judged(call, span_id, measured)

    def _observe(
        self, step: ModelCall | ToolCall | Score, agent: Agent, guards: Guards, start: float, end: float
    ) -> Observation:
        settings = self._settings_within(guards) if guards else self._settings
        measured = self._signals.observe(agent, self._observation(step, start, end, settings))
        for guard in guards:
            guard.note_agent(agent, self._signals, measured)
        return measured

    def _settings_within(self, guards: Guards) -> Settings:
        """A guard that declares a task type has that type's settings for the steps below it."""
        task_type = next((guard.task_type for guard in guards if guard.task_type), None)
        return self._settings if task_type is None else self._context.settings_for(task_type)

    def _settle(self) -> None:
        """No further record of a call is expected."""
        self._whole.tokens.publish(self._task_counters())
        self._blind_spots.settle()

    def _task_counters(self) -> TaskCounters:
        """They are made only when there is something to count, since the first names may be a guess."""
        if self._task is None:
            self._task = self._context.counters.task(self.service, self.task_type)
        return self._task

    def _totals_now(self) -> Observation:
        """An observation of the run as it stands, with no step."""
        end = self._lifetime.end
        return self._observation(None, end, end, self._settings)

    def _observation(
        self, step: ModelCall | ToolCall | Score | None, start: float, end: float, settings: Settings
    ) -> Observation:
        tokens = self._whole.tokens
        return Observation(
            step=step,
            start=start,
            end=end,
            number=self._whole.steps,
            tokens=tokens.total,
            cached=tokens.usage.cached,
            cost=tokens.cost(settings),
            median=self._median,
            usual=self._usual,
            settings=settings,
            similarity=self._context.similarity,
        )

    def _finding(self, signal: str, severity: Severity, evidence: Evidence) -> Finding:
        tokens = self._whole.tokens.total
        trace_id, span_id = self._latest
        return Finding(
            signal=signal,
            severity=severity,
            trace_id=trace_id,
            span_id=span_id,
            step=self._whole.steps,
            time=self._lifetime.end,
            tokens=tokens,
            wasted_tokens=max(tokens - evidence.since_tokens, 0),
            fingerprint=stable_id(self._names.service, self._names.task_type, signal, evidence.subject)[:16],
            evidence=evidence,
        )
