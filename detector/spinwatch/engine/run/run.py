"""One run: an agent's answer to one request. Only its own methods change it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from msgspec import Struct

from spinwatch.engine.calls.recent_calls import KnownCall
from spinwatch.engine.calls.records import merged_model_call
from spinwatch.engine.calls.trace_calls import ModelNews, RunCalls
from spinwatch.engine.place import Place, is_unread, owns_steps, place_of
from spinwatch.engine.publishing.counters import TaskCounters
from spinwatch.engine.report import RunReport
from spinwatch.engine.run.agents import Agent
from spinwatch.engine.run.context import RunContext
from spinwatch.engine.run.evaluations import SeenEvaluations
from spinwatch.engine.run.findings import Change
from spinwatch.engine.run.lifetime import CLOCK_SKEW_SECONDS, Extent, Silence
from spinwatch.engine.run.names import Names
from spinwatch.engine.run.signals import RunSignals
from spinwatch.engine.run.timeline import TimelineRecorder
from spinwatch.engine.run.transcript import History
from spinwatch.gate.decision import RunGate
from spinwatch.gate.span_index import IndexedSpan, SpanIndex
from spinwatch.gate.verdicts import passed, with_settings
from spinwatch.model.costs import UsualCost
from spinwatch.model.findings import Decision, Evidence, Finding, Severity
from spinwatch.model.steps import Ancestor, Evaluation, ModelCall, Role, Step, ToolCall, Usage
from spinwatch.signals.base import Observation, Score
from spinwatch.text.basics import digest, stable_id

# A check with shorter arguments, such as a test run, says nothing about the draft that it checks.
_MIN_DRAFT_CHARS = 200
_NO_RUNS_YET = UsualCost()
_UNDECIDED = Decision("not_evaluated", "the gate has not decided yet")


class _Unjudged(Struct):
    """A model call without its reply, which the next record may bring. So the signals see the call once, and whole."""

    known: KnownCall
    call: ModelCall
    agent: Agent
    span_id: int


class Run:
    """Takes in the steps of one run and judges them. Others learn about it from `report()`.

    In the steps and ancestors that it is given, `root` means the root of this run.
    """

    __slots__ = (
        "__weakref__",
        "_calls",
        "_context",
        "_continuation",
        "_decision",
        "_draft",
        "_evaluations",
        "_evaluations_seen",
        "_extent",
        "_gate",
        "_history",
        "_instance",
        "_job_id",
        "_latest",
        "_median",
        "_names",
        "_settings",
        "_signals",
        "_spans",
        "_steps",
        "_timeline",
        "_tokens",
        "_trace_id",
        "_unjudged",
        "_usual",
    )  # fmt: skip

    def __init__(
        self, first: Step, context: RunContext, *, lead: Agent | None = None, history: History | None = None
    ) -> None:
        """`first` is not added yet. `lead` is an agent that remembers the conversation's earlier runs."""
        self._trace_id = first.trace_id
        self._job_id = 0
        self._context = context
        self._names = Names(first.service, context.misleading_names)
        self._settings = context.settings_for(self._names.task_type)
        self._median: float | None = None
        self._usual = _NO_RUNS_YET
        self._extent = Extent(first)
        self._spans = SpanIndex()
        self._calls = RunCalls(self, context.recent_calls, context.counters)
        self._tokens = self._calls.tokens
        self._signals = RunSignals(lead, context.signals)
        self._gate = RunGate(self._spans)
        self._decision: Decision | None = None
        self._history = history
        self._timeline = TimelineRecorder()
        self._instance = first.instance
        self._steps = 0
        self._evaluations = 0
        self._evaluations_seen: SeenEvaluations | None = None
        # The trace and span of the latest step, which a finding names.
        self._latest = first.trace_id, first.span_id
        # A digest of the latest work that an evaluator could judge.
        self._draft: int | None = None
        self._unjudged: _Unjudged | None = None
        self._continuation: int | None = None

    def add(self, step: Step, ancestors: Sequence[Ancestor], early: Sequence[Evaluation] = ()) -> list[Change]:
        """Take in an ended span. `ancestors` are the known spans above it, nearest first.

        `early` are evaluations that came ahead of it.
        """
        place = place_of(step, ancestors)
        self._follow_reload()
        if step.identity.role is not Role.MODEL:
            self._judge_unjudged()
        self._learn_names(step, ancestors, place)
        self._add_enclosing_evaluations(ancestors, until=step.start)
        self._add_span(step, ancestors)
        self._add_wrapper(step, place)
        self._add_model_call(step, place)
        self._add_tool_call(step, place)
        self._add_agent(step, place)
        self._add_unread(step, place)
        self._add_own_evaluations(step, place, early)
        self._add_root(step)
        self._bound_agents(step)
        return self._review()

    def evaluate(self, evaluations: Iterable[Evaluation]) -> list[Change] | None:
        """Take in evaluations that came apart from their spans. Returns None if none was new to the run."""
        before = self._evaluations
        for evaluation in evaluations:
            self._add_evaluation(evaluation)
        return self._review() if self._evaluations > before else None

    def catch_up(self, ancestors: Sequence[Ancestor]) -> None:
        """Take in the evaluations that are on these open spans by now."""
        self._follow_reload()
        self._add_enclosing_evaluations(ancestors, until=math.inf)
        self._review()

    def reconsider(self) -> list[Change]:
        """Hold the findings to the settings that are in force now."""
        self._follow_reload()
        return self._review()

    def name_after(self, span: Step, ancestors: Sequence[Ancestor]) -> None:
        """Take the names of a span that is still open. A task type on it outranks those above it."""
        if span.identity.task_type:
            self._names.learn(span, ())
        self._learn_names(span, ancestors, Place(owner=0, provisional=False, evaluating=False))
        self._settings = self._context.settings_for(self._names.task_type)

    def correct_usage(self, known: KnownCall, usage: Usage | None) -> None:
        """Take the token count of a further record of one of this run's calls."""
        self._calls.correct_usage(known, usage, self._task)

    def become_job(self, span_id: int) -> None:
        self._job_id = span_id

    def expect_more(self) -> None:
        """Keep a client loop open although its latest call was a root."""
        self._extent.expect_more()

    def finish(self) -> None:
        """End a run whose silence means that it is over."""
        self._extent.finish()

    def close(self, reason: str) -> list[Change]:
        """Resolve the findings, and let go of what only a live run needs."""
        self._judge_unjudged()
        self._calls.close(self._task)
        return self._signals.close(reason)

    def reopen(self, lead: Agent) -> None:
        """Give a client loop that was closed its memory back."""
        self._signals.reopen(lead)

    def decide(self, now: float) -> Decision:
        """Have the gate decide on the run as it now stands."""
        has_finding = bool(self._signals.findings.raised)
        now = max(now, self._extent.end)
        self._decision = self._gate.decide(self._settings, now, finished=self.finished, has_finding=has_finding)
        return self._decision

    # What the engine asks at every step, for which a report would cost too much.

    @property
    def trace_id(self) -> int:
        return self._trace_id

    @property
    def job_id(self) -> int:
        return self._job_id

    @property
    def task_type(self) -> str:
        return self._names.task_type

    @property
    def start(self) -> float:
        return self._extent.start

    @property
    def end(self) -> float:
        return self._extent.end

    @property
    def finished(self) -> bool:
        return self._extent.finished

    @property
    def silence(self) -> Silence:
        return self._extent.silence

    @property
    def severity(self) -> Severity | None:
        return self._signals.findings.severity

    @property
    def decision(self) -> Decision | None:
        return self._decision

    @property
    def lead(self) -> Agent:
        return self._signals.agents.lead

    @property
    def continuation(self) -> int | None:
        """Of the latest model call."""
        return self._continuation

    @property
    def gate(self) -> RunGate:
        return self._gate

    def has_span(self, span_id: int) -> bool:
        return span_id in self._spans

    def began_within(self, span: Step | Ancestor) -> bool:
        """Whether all the work since the run last finished came after this span's start."""
        return span.start <= self._extent.resumed_at + CLOCK_SKEW_SECONDS

    def other_agents_last_steps(self, span_id: int) -> list[float]:
        """For each open agent that is not this span's, when its latest step ended."""
        return [agent.last_end for agent in self._signals.agents.owned_by_others(span_id)]

    def is_current(self, evaluation: Evaluation) -> bool:
        """Whether no work has followed what an evaluation judged."""
        return self._gate.is_current(evaluation)

    def report(self) -> RunReport:
        findings = self._signals.findings
        tokens = self._tokens.tokens
        latest_trace_id, latest_span_id = self._latest
        return RunReport(
            trace_id=self._trace_id,
            root_id=self._spans.root_id,
            job_id=self._job_id,
            latest_span_id=latest_span_id if latest_trace_id == self._trace_id else 0,
            service=self._names.service,
            task_type=self._names.task_type,
            task_type_certain=self._names.certain,
            scope=self._names.scope,
            conversation=self._names.conversation,
            settings=self._settings,
            start=self._extent.start,
            end=self._extent.end,
            finished=self._extent.finished,
            finished_cleanly=self._extent.finished_cleanly and not findings.ends_stuck,
            steps=self._steps,
            model_calls=self._tokens.calls,
            tool_calls=self._calls.tool_calls,
            evaluations=self._evaluations,
            tokens=tokens,
            cost=self._cost,
            median=self._median,
            wasted_tokens=findings.wasted_tokens,
            stalled_tokens=findings.stalled_tokens(tokens.total),
            blind=self._calls.sight.blind_spots(),
            findings=tuple(findings.raised),
            active=findings.current,
            episodes=tuple(findings.episodes),
            workers=self._gate.workers,
            verdicts=self._gate.verdicts(self._settings),
            decision=self._decision or _UNDECIDED,
            history=tuple(self._history or ()),
            latest_trace_id=latest_trace_id,
            by_model=dict(self._tokens.by_model),
            instance=self._instance,
            timeline=self._timeline.timeline(),
        )

    # The steps of `add`, in its order.

    def _follow_reload(self) -> None:
        settings = self._context.settings_for(self._names.task_type)
        if settings is self._settings:
            return
        self._settings = settings
        if not self._extent.root_ended:
            self._learn_median()
        self._signals.reconsider(self._observation(None, self._extent.end, self._extent.end))

    def _learn_names(self, step: Step, ancestors: Sequence[Ancestor], place: Place) -> None:
        names = self._names
        if not place.evaluating:
            names.learn(step, ancestors)
        self._settings = self._context.settings_for(names.task_type)
        top = ancestors[-1] if ancestors else step
        if top.root and not self._spans.root_id:
            self._spans.root_id = top.span_id
        # A run that has ended has taught the median, and must not be held to its own cost.
        if not self._extent.root_ended:
            self._learn_median()

    def _learn_median(self) -> None:
        """The learned median counts once it is warm, and until then the configured one."""
        names = self._names
        self._median = None
        self._usual = _NO_RUNS_YET
        if not names.certain:
            return
        if (sketch := self._context.baselines.get((names.service, names.task_type))) is not None:
            self._usual = sketch.usual
        cost = self._settings.cost
        self._median = self._usual.median if self._usual.is_warm(cost.min_runs) else cost.median

    def _add_enclosing_evaluations(self, ancestors: Sequence[Ancestor], until: float) -> None:
        for ancestor in ancestors:
            if not ancestor.evaluations:
                continue
            for evaluation in self._seen.take(ancestor.span_id, ancestor.evaluations, until):
                if evaluation.trace_id == self._trace_id:
                    self._add_evaluation(evaluation)

    def _add_span(self, step: Step, ancestors: Sequence[Ancestor]) -> None:
        self._latest = step.trace_id, step.span_id
        self._spans.add(step.span_id, step.start, step.end)
        self._extent.add(step, ancestors)

    def _add_wrapper(self, step: Step, place: Place) -> None:
        """What happened below a span that is neither a tool's nor an agent's belongs to the agent above it."""
        if step.root or owns_steps(step):
            return
        self._signals.unwrap(step.span_id, place)
        if step.identity.role is not Role.MODEL:
            self._calls.add_wrapper(step, self._task)

    def _add_model_call(self, step: Step, place: Place) -> None:
        news = step.model and self._calls.add_model_record(step, step.model, self._task)
        if not news or news.call is None or place.evaluating:
            return
        call = news.call
        agent = self._signals.agent_of(step, place)
        if self._unjudged is not None and self._unjudged.known is not news.known:
            self._judge_unjudged()
        tool_calls = self._calls.tool_calls
        for result in self._calls.results_in(step, call, self._task):
            self._steps += self._calls.tool_calls - tool_calls
            tool_calls = self._calls.tool_calls
            self._judge_tool_call(result, agent, step.start, step.start)
        self._calls.check_model_call(step, news)
        self._steps += news.is_first
        self._continuation = call.continuation
        self._gate.add_model_call(call, step.start, step.end, self._settings)
        self._note_draft(step, call)
        self._judge_model_call(step, call, news, agent)

    def _add_tool_call(self, step: Step, place: Place) -> None:
        if step.tool is None or step.identity.role is not Role.TOOL:
            return
        self._signals.close_agent(step.span_id)
        if place.evaluating:
            return
        tool_calls = self._calls.tool_calls
        call = self._calls.add_tool_record(step, step.tool, place.owner, self._task)
        self._steps += self._calls.tool_calls - tool_calls
        if call is not None:
            self._judge_tool_call(call, self._signals.agent_of(step, place), step.start, step.end)

    def _add_agent(self, step: Step, place: Place) -> None:
        """A sub-agent's order and answer are one step of the agent that gave the order."""
        if step.identity.role is Role.AGENT and not place.evaluating:
            self._gate.add_agent(step)
        if step.root or not (step.identity.role is Role.AGENT or step.identity.evaluating):
            return
        history_digest = self._signals.close_agent(step.span_id)
        call = step.tool
        if call is None or place.evaluating:
            return
        if call.result is None and history_digest:
            # With no answer on record, an agent that did exactly what it did before has the same outcome.
            call = ToolCall(call.name, arguments=call.arguments or "", state=str(history_digest))
        self._signals.observe(self._signals.agent_of(step, place), self._observation(call, step.start, step.end))

    def _add_unread(self, step: Step, place: Place) -> None:
        if is_unread(step) and not place.evaluating:
            self._calls.add_unread(step)

    def _add_own_evaluations(self, step: Step, place: Place, early: Sequence[Evaluation]) -> None:
        if not (early or step.evaluations):
            return
        for evaluation in (*early, *self._seen.take(step.span_id, step.evaluations, math.inf)):
            if evaluation.trace_id != step.trace_id:
                continue
            # A score on a sub-agent's span is a round of the agent above it.
            on_sub_agent = step.identity.role is Role.AGENT and not step.root
            self._add_evaluation(evaluation, self._signals.agent_of(step, place) if on_sub_agent else None)

    def _add_root(self, step: Step) -> None:
        if step.root and step.identity.role is not Role.MODEL:
            self._calls.settle(self._task)
            names = self._names
            self._signals.root_ended(names.service, names.task_type, self._observation(None, step.start, step.end))

    def _bound_agents(self, step: Step) -> None:
        if self._signals.keep_within(self._settings.limits.max_agents, seed=step.span_id):
            self._context.counters.evictions["agent"] += 1

    def _review(self) -> list[Change]:
        findings = self._signals.findings
        wasted_before = findings.wasted_tokens
        flagged_before = bool(findings.raised)
        changes = self._signals.review(self._observation(None, self._extent.end, self._extent.end), self._finding)
        if findings.raised:
            self._task.wasted_tokens += findings.wasted_tokens - wasted_before
            self._task.flagged_runs += not flagged_before
        return changes

    # Their parts.

    def _note_draft(self, step: Step, call: ModelCall) -> None:
        self._draft = None
        if call.text and not (call.requests_tools or call.failed):
            self._draft = digest(call.text)
            self._spans.add_draft(step.span_id, self._draft)

    def _judge_model_call(self, step: Step, call: ModelCall, news: ModelNews, agent: Agent) -> None:
        if self._unjudged is not None:
            call = merged_model_call(self._unjudged.call, call)
        elif not news.is_first:
            self._signals.observe(agent, self._observation(call, step.start, step.end))
            return
        self._unjudged = _Unjudged(news.known, call, agent, step.span_id)
        if news.known.has_reply or call.failed or step.root:
            self._judge_unjudged()

    def _judge_unjudged(self) -> None:
        unjudged = self._unjudged
        if unjudged is not None:
            self._unjudged = None
            outline = unjudged.known.outline
            self._judge(unjudged.call, unjudged.agent, outline.start, outline.end, span_id=unjudged.span_id)

    def _judge_tool_call(self, call: ToolCall, agent: Agent, start: float, end: float) -> None:
        self._gate.add_tool_call(call, start, end, self._settings)
        arguments = call.arguments or ""
        self._draft = digest(arguments) if len(arguments) > _MIN_DRAFT_CHARS else None
        self._judge(call, agent, start, end, span_id=self._latest[1])

    def _judge(self, call: ModelCall | ToolCall, agent: Agent, start: float, end: float, span_id: int) -> None:
        measured = self._signals.observe(agent, self._observation(call, start, end))
        self._timeline.add_call(call, measured)
        if self._history is not None:
            self._history.add_call(call, span_id, measured)

    def _add_evaluation(self, given: Evaluation, agent: Agent | None = None) -> None:
        if not self._seen.add(given) or (evaluation := with_settings(given, self._settings)) is None:
            return
        self._judge_unjudged()
        self._evaluations += 1
        self._gate.add_evaluation(evaluation, self._settings)
        judged = self._judged_span(evaluation)
        score = Score(evaluation, passed(evaluation, self._settings.gate), draft=judged.draft or self._draft)
        self._timeline.add_score(score, self._steps)
        if self._history is not None:
            self._history.add_score(score)
        if agent := agent or self._signals.latest_agent:
            self._signals.observe(agent, self._observation(score, judged.start, judged.end))

    def _judged_span(self, evaluation: Evaluation) -> IndexedSpan:
        """Rounds that are recorded on one enclosing span are told apart by their own times."""
        span = None if self._spans.is_whole_run(evaluation.span_id) else self._spans.get(evaluation.span_id)
        if span is None or span.start < evaluation.time < self._extent.end - 1e-6:
            return IndexedSpan(evaluation.time, evaluation.time)
        return span

    @property
    def _seen(self) -> SeenEvaluations:
        """Most runs have no evaluation, and need no memory of them."""
        if self._evaluations_seen is None:
            self._evaluations_seen = SeenEvaluations()
        return self._evaluations_seen

    @property
    def _task(self) -> TaskCounters:
        return self._context.counters.task(self._names.task_type)

    @property
    def _cost(self) -> float:
        tokens = self._tokens.tokens
        return tokens.input + tokens.output - tokens.cached * (1 - self._settings.cost.cached_weight)

    def _observation(self, step: ModelCall | ToolCall | Score | None, start: float, end: float) -> Observation:
        tokens = self._tokens.tokens
        return Observation(
            step=step,
            start=start,
            end=end,
            number=self._steps,
            tokens=tokens.total,
            cached=tokens.cached,
            cost=self._cost,
            median=self._median,
            usual=self._usual,
            settings=self._settings,
            similarity=self._context.similarity,
        )

    def _finding(self, signal: str, severity: Severity, evidence: Evidence) -> Finding:
        tokens = self._tokens.tokens.total
        trace_id, span_id = self._latest
        return Finding(
            signal=signal,
            severity=severity,
            trace_id=trace_id,
            span_id=span_id,
            step=self._steps,
            time=self._extent.end,
            tokens=tokens,
            wasted_tokens=max(tokens - evidence.since_tokens, 0),
            fingerprint=stable_id(self._names.service, self._names.task_type, signal, evidence.subject)[:16],
            evidence=evidence,
        )
