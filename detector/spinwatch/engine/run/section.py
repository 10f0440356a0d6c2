"""Add up the steps of a section of a run: of the whole of it, or of the part below a guard's span."""

from __future__ import annotations

import math
from collections.abc import Iterator

from msgspec import Struct

from spinwatch.bounded import BoundedDict
from spinwatch.engine.merged import ModelNews, ToolNews
from spinwatch.engine.run.agents import Agent
from spinwatch.engine.run.evaluations import SeenEvaluations
from spinwatch.engine.run.findings import Reading
from spinwatch.engine.run.repeats import Repeats
from spinwatch.engine.run.run_signals import RunSignals, readings_of
from spinwatch.engine.run.tokens import TokenCounter
from spinwatch.engine.run.transcript import Transcript
from spinwatch.gate.decision import RunGate
from spinwatch.gate.span_index import IndexedSpan, SpanIndex
from spinwatch.gate.verdicts import passed
from spinwatch.model.runs import Totals
from spinwatch.model.steps import Evaluation, ModelCall, Role, Step, ToolCall
from spinwatch.model.timeline import TimelineRecorder, TimelineScore
from spinwatch.settings import Settings
from spinwatch.signals.base import Observation, Score
from spinwatch.text.basics import digest

# A check with shorter arguments, such as a test run, says nothing about the draft that it checks.
_MIN_DRAFT_CHARS = 200
_STUCK_AGENTS = 64


class JudgedWork(Struct, frozen=True):
    """A score, and when the work that it is about started and ended."""

    score: Score
    start: float
    end: float


class Section:
    """The counts, timeline and gate of some of a run's steps. Only a `Run` adds to it."""

    __slots__ = (
        "_draft", "_end", "_evaluations", "_scores", "_stuck", "gate", "latest_agent", "repeats", "spans", "start",
        "steps", "task_type", "timeline", "tokens", "tool_calls", "transcript",
    )  # fmt: skip

    def __init__(
        self, transcript: Transcript | None = None, *, start: float = -math.inf, task_type: str | None = None
    ) -> None:
        """A guard gives its `start`, since earlier evaluations are not its own, and any task type that it declares."""
        self.start = start
        self.task_type = task_type
        self.transcript = transcript
        self.spans = SpanIndex()
        self.gate = RunGate(self.spans)
        self.tokens = TokenCounter()
        self.timeline = TimelineRecorder()
        self.repeats = Repeats()
        self.steps = 0
        self.tool_calls = 0
        self._scores = 0
        self._end = -math.inf
        # A digest of the latest work that an evaluator could judge.
        self._draft: int | None = None
        self._evaluations: SeenEvaluations | None = None
        # Below a guard: the agent that was observed last, and those for which a signal has held.
        self.latest_agent: Agent | None = None
        self._stuck: BoundedDict[Agent, RunSignals] = BoundedDict(_STUCK_AGENTS)

    @property
    def evaluations(self) -> SeenEvaluations:
        """Most runs have no evaluation, and need no memory of them."""
        if self._evaluations is None:
            self._evaluations = SeenEvaluations(since=self.start)
        return self._evaluations

    def totals(self, wasted_tokens: int) -> Totals:
        return Totals(
            steps=self.steps,
            model_calls=self.tokens.calls,
            tool_calls=self.tool_calls,
            evaluations=self._scores,
            tokens=self.tokens.tokens(),
            by_model=dict(self.tokens.by_model),
            wasted_tokens=wasted_tokens,
        )

    def note_root(self, span_id: int) -> None:
        self.spans.root_id = self.spans.root_id or span_id

    def add_span(self, step: Step) -> None:
        if step.root:
            self.note_root(step.span_id)
        self.spans.add(step.span_id, step.start, step.end)
        if step.end > self._end:
            self._end = step.end

    def has_calls_of(self, step: Step) -> bool:
        """Whether a step is an agent's span, whose usage is only the total of calls that were counted."""
        return step.identity.role is Role.AGENT and self.tokens.latest_start >= step.start

    def add_model_call(self, step: Step, news: ModelNews, settings: Settings) -> None:
        call = news.call
        self.steps += news.is_first
        self.gate.add_model_call(call, step.start, step.end, settings, is_first=news.is_first)
        if step.root and news.is_first and call.prompt.has_history is None:
            self.gate.add_possible_write()  # a lone call or an agent's total may stand for any steps
        self._draft = None
        if call.text and not (call.requests_tools or call.failed):
            self._draft = digest(call.text)
            self.spans.add_draft(step.span_id, self._draft)

    def add_tool_call(self, news: ToolNews, start: float, end: float, settings: Settings) -> None:
        self.steps += news.is_first
        self.tool_calls += news.is_first
        self.gate.add_tool_call(news.call, start, end, settings)
        arguments = news.call.arguments or ""
        self._draft = digest(arguments) if len(arguments) > _MIN_DRAFT_CHARS else None

    def add_judged(self, call: ModelCall | ToolCall, span_id: int, measured: Observation) -> None:
        """Write a call down, with what the signals made of it."""
        tool = call.name if isinstance(call, ToolCall) else None
        weight = measured.repeat.weight if measured.repeat else 0.0
        failed = call.failed or (measured.repeat is not None and measured.repeat.failed)
        self.timeline.add_step(self.steps, tool, failed, weight, self.tokens.total, measured.start, measured.end)
        if isinstance(call, ToolCall):
            self.repeats.add(call, weight, measured.end)
        elif measured.repeat is not None and not weight:
            self.repeats.add_news(measured.end)
        if self.transcript is not None:
            self.transcript.add_call(call, self.steps, span_id, weight, self.tokens.total, failed=failed)

    def add_evaluation(self, evaluation: Evaluation, settings: Settings) -> JudgedWork:
        self._scores += 1
        self.repeats.add_news(evaluation.time)
        self.gate.add_evaluation(evaluation, settings)
        judged = self._judged_span(evaluation)
        score = Score(evaluation, passed(evaluation, settings.gate), draft=judged.draft or self._draft)
        point = TimelineScore(
            step=self.steps,
            name=evaluation.name,
            score=evaluation.score,
            pass_mark=evaluation.pass_mark,
            passed=score.passed,
        )
        self.timeline.add_score(point)
        if self.transcript is not None:
            self.transcript.add_score(score, point)
        return JudgedWork(score, judged.start, judged.end)

    def note_agent(self, agent: Agent, signals: RunSignals, measured: Observation) -> None:
        """An agent may come in with a finding from earlier work. That counts here only once it repeats here."""
        self.latest_agent = agent
        goes_on = isinstance(measured.step, Score) or (measured.repeat is not None and measured.repeat.weight > 0)
        if goes_on and any(agent.evidence.values()):
            self._stuck.put(agent, signals)

    def readings(self) -> Iterator[Reading]:
        """What the signals say now of the agents that were stuck here, and have not ended."""
        for agent, signals in self._stuck.items():
            if signals.is_judging(agent):
                yield from readings_of(agent)

    def _judged_span(self, evaluation: Evaluation) -> IndexedSpan:
        """Rounds that are recorded on one enclosing span are told apart by their own times."""
        span = None if self.spans.is_whole_run(evaluation.span_id) else self.spans.get(evaluation.span_id)
        if span is None or span.start < evaluation.time < self._end - 1e-6:
            return IndexedSpan(evaluation.time, evaluation.time)
        return span
