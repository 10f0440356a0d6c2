"""One run: its steps go to its signals, its ledger and its case for the gate."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from spinwatch.bounded import BoundedDict
from spinwatch.engine.agents import Lane, Lanes
from spinwatch.engine.baselines import Baselines
from spinwatch.engine.findings import Findings
from spinwatch.engine.history import Scored, Trail
from spinwatch.engine.task_type import Names, Place
from spinwatch.engine.tokens import Ledger
from spinwatch.gate.decision import Case
from spinwatch.gate.span_index import SpanNote
from spinwatch.gate.verdicts import passed, with_settings
from spinwatch.model.findings import Decision, Evidence, Finding, Severity
from spinwatch.model.steps import Ancestor, Evaluation, ModelCall, Step, ToolCall
from spinwatch.settings import Settings
from spinwatch.signals import PER_RUN
from spinwatch.signals.base import Moment, Score
from spinwatch.text.basics import digest, stable_id
from spinwatch.text.similarity import Similarity

_EVALUATIONS = 256


class Run:
    __slots__ = (
        "_baselines", "_deeds", "_draft", "_evaluations", "_lane", "_last_tool", "_run_evidence",
        "_signals", "_similarity", "_touched", "_wasted", "blind", "case", "counted",
        "critical_since", "decision", "end", "evaluations", "findings", "has_tool_spans", "lanes",
        "ledger", "median", "names", "position", "published", "root_end", "seen_at",
        "settings", "start", "steps", "tool_calls", "trace_id", "trail", "wasted_tokens",
        "withdrawn",
    )  # fmt: skip

    def __init__(
        self, step: Step, settings: Settings, baselines: Baselines, similarity: Similarity, earlier: Lane | None
    ) -> None:
        self.trace_id = step.trace_id
        self.names = Names(step.service)
        self.settings = settings
        self.ledger = Ledger()
        self.case = Case()
        self.findings = Findings()
        self.lanes: Lanes | None = Lanes(earlier)
        self.trail: Trail | None = None
        self.steps = self.tool_calls = self.evaluations = 0
        self.blind: Counter[str] = Counter()
        self.start, self.end = step.start, step.end
        # The span being taken in, which a finding names.
        self.position = step.trace_id, step.span_id
        self.has_tool_spans = False
        self.root_end: float | None = None
        self.decision: Decision | None = None
        # The median that the run was last held to.
        self.median: float | None = None
        self.wasted_tokens = 0
        # By the engine's clock.
        self.seen_at = 0.0
        self.critical_since: float | None = None
        self.counted = self.withdrawn = False
        # Input, output, cached and estimated tokens that the totals already hold.
        self.published = (0, 0, 0, 0)
        self._baselines = baselines
        self._similarity = similarity
        self._signals = {name: make() for name, make in PER_RUN.items()}
        self._run_evidence: dict[str, Evidence | None] = {}
        self._touched: list[Lane] = []
        self._lane: Lane | None = None
        self._draft: int | None = None
        # Those of the sub-agent that ended last.
        self._deeds: int | None = None
        self._last_tool: tuple[int, ToolCall] | None = None
        self._evaluations: BoundedDict[int, None] = BoundedDict(_EVALUATIONS)
        self._wasted = (0, 0)

    @property
    def cost(self) -> float:
        return self.ledger.tokens - self.ledger.cached * (1 - self.settings.cost.cached_weight)

    @property
    def outcome(self) -> Decision:
        return self.decision or Decision("not_evaluated", "the run was let go before the gate could decide")

    @property
    def severity(self) -> Severity | None:
        """The highest severity among the findings that hold now."""
        severities = [active.finding.severity for active in self.findings.active.values()]
        return min(severities, default=None)

    @property
    def stalled_tokens(self) -> int:
        """Tokens since the last progress, by the finding that has held longest."""
        since = min((active.evidence.since_tokens for active in self.findings.active.values()), default=None)
        return 0 if since is None else max(self.ledger.tokens - since, 0)

    def lane(self, step: Step, place: Place) -> Lane:
        self.lanes = self.lanes or Lanes(None)
        self._lane = self.lanes.get((place.owner, step.identity.branch), provisional=place.provisional)
        return self._lane

    def model_call(self, step: Step, call: ModelCall, place: Place) -> None:
        lane = self.lane(step, place)
        if not self.has_tool_spans:
            # A plain client loop: its tool calls show only in the next model call's input.
            for result in call.prompt.results:
                self.tool_calls += 1
                self.case.tool_call(result, step.start, step.start, self.settings)
                self._take(result, lane, step.start, step.start)
        self._draft = self.case.model_call(call, step.start, step.end)
        if self._draft is not None:
            self.case.spans.add_draft(step.span_id, self._draft)
        self._take(call, lane, step.start, step.end)

    def restate(self, step: Step, call: ModelCall, place: Place) -> None:
        """Take the content of a call whose first record had none."""
        self._observe(call, self.lane(step, place), step.start, step.end)

    def tool_call(self, step: Step, call: ToolCall, place: Place) -> None:
        self.has_tool_spans = True
        inner = self._last_tool
        # The framework, an MCP client and an MCP server may each record one call, one inside the other.
        if inner and inner[0] == step.span_id and (call.name.endswith(inner[1].name) or inner[1].name in call.name):
            call = inner[1] if call.result is None and call.state is None else call
            self.steps -= 1
        else:
            self.tool_calls += 1
        self._last_tool = place.owner, call
        self.case.tool_call(call, step.start, step.end, self.settings)
        self._take(call, self.lane(step, place), step.start, step.end)

    def delegation(self, step: Step, call: ToolCall, place: Place) -> None:
        """A sub-agent's order and answer are one step of the agent that gave the order."""
        if call.result is None and self._deeds:
            # With no answer on record, an agent that did exactly what it did before has the same outcome.
            call = ToolCall(call.name, arguments=call.arguments or "", state=str(self._deeds))
        self._observe(call, self.lane(step, place), step.start, step.end)

    def wrapper_ended(self, step: Step, place: Place) -> None:
        if self.lanes is not None:
            self._touched += self.lanes.move(step.span_id, place.owner)

    def agent_ended(self, step: Step) -> list[Finding]:
        """Close a sub-agent's lanes, and return the findings that this resolves."""
        closed = self.lanes.close(step.span_id) if self.lanes else []
        self._deeds = closed[0].deeds if len(closed) == 1 else None
        return self.findings.resolve(lambda source: source in closed) if closed else []

    def evaluate(self, given: Evaluation, lane: Lane | None = None) -> bool:
        """Take in an evaluation, and return whether it is new to the run."""
        key = hash(given)
        evaluation = None if key in self._evaluations else with_settings(given, self.settings)
        if evaluation is None:
            return False
        self._evaluations.put(key, None)
        self.evaluations += 1
        self.case.evaluation(evaluation, self.settings)
        verdict = passed(evaluation, self.settings.gate)
        if self.trail is not None:
            self.trail.score(Scored(evaluation, verdict))
        lane = lane or self._lane or (self.lanes.main if self.lanes and not self.steps else None)
        if lane is not None and self.lanes is not None:
            # Rounds on one enclosing span are told apart by their own times.
            note = self.case.spans.get(evaluation.span_id)
            if (
                note is None
                or note.start < evaluation.time < self.end - 1e-6
                or evaluation.span_id == self.case.root_id
            ):
                note = SpanNote(evaluation.time, evaluation.time)
            score = Score(evaluation, verdict, note.draft or self._draft, not lane.staleness, note.start, note.end)
            self._observe(score, lane, note.start, note.end)
        return True

    def evaluate_enclosing(self, ancestors: Sequence[Ancestor], until: float) -> None:
        """Take in evaluations that were recorded so far on spans that are still open."""
        for ancestor in ancestors:
            for evaluation in ancestor.evaluations:
                if evaluation.time <= until and evaluation.trace_id == self.trace_id:
                    self.evaluate(evaluation)

    def review(self) -> tuple[Sequence[Finding], Sequence[Finding]]:
        """Judge the run as it now stands; return the findings raised and those resolved."""
        moment, touched, self._touched = self._moment(None, self.end, self.end), self._touched, []
        holds = bool(self.findings.active)
        for name, signal in self._signals.items():
            self._run_evidence[name] = evidence = signal.observe(moment)
            holds = holds or evidence is not None
        for lane in touched:
            holds = holds or any(lane.evidence.values())
        if not holds:
            return (), ()
        raised, resolved = self.findings.review(self._reports(touched), self._finding, self.ledger.tokens)
        if stalled := self.stalled_tokens:
            self._waste(self.ledger.tokens - stalled, self.ledger.tokens)
        return raised, resolved

    def refresh_median(self) -> None:
        names, settings = self.names, self.settings.cost
        if not names.certain:
            self.median = None
            return
        sketch = self._baselines.get((names.service, names.task_type))
        self.median = sketch.median if sketch and sketch.is_warm(settings.min_runs) else settings.median

    def release(self) -> None:
        """Let go of what only a live run needs."""
        self.lanes = self._lane = self._last_tool = None

    def _waste(self, start: int, end: int) -> None:
        """Count the tokens between two points of the run, unless they were counted before."""
        known_start, known_end = self._wasted
        if start > known_end:
            known_start = known_end = start
        self._wasted = min(start, known_start), max(end, known_end)
        added = known_start - self._wasted[0] + self._wasted[1] - known_end
        self.wasted_tokens = max(min(self.wasted_tokens + added, end), self.wasted_tokens)

    def _take(self, call: ModelCall | ToolCall, lane: Lane, start: float, end: float) -> None:
        self.steps += 1
        moment = self._observe(call, lane, start, end)
        if isinstance(call, ToolCall):
            lane.staleness = moment.staleness
            # A check with no arguments, such as a test run, says nothing about the draft that it checks.
            self._draft = digest(call.arguments) if call.arguments and len(call.arguments) > 200 else None
        if self.trail is not None:
            self.trail.add(call, self.position[1], moment)

    def _observe(self, what: ModelCall | ToolCall | Score, lane: Lane, start: float, end: float) -> Moment:
        moment = self._moment(what, start, end)
        lane.observe(moment)
        if lane not in self._touched:
            self._touched.append(lane)
        return moment

    def _moment(self, what: ModelCall | ToolCall | Score | None, start: float, end: float) -> Moment:
        tokens, cost = self.ledger.tokens, self.cost
        return Moment(what, start, end, self.steps, tokens, cost, self.median, self.settings, self._similarity)

    def _reports(self, lanes: Iterable[Lane]) -> Iterator[tuple[str, object, Evidence | None]]:
        for lane in lanes:
            for name, evidence in lane.evidence.items():
                yield name, lane, evidence
        for name, evidence in self._run_evidence.items():
            yield name, None, evidence

    def _finding(self, signal: str, severity: Severity, evidence: Evidence) -> Finding:
        names = self.names
        return Finding(
            signal,
            severity,
            *self.position,
            step=self.steps,
            time=self.end,
            tokens=self.ledger.tokens,
            wasted_tokens=max(self.ledger.tokens - evidence.since_tokens, 0),
            fingerprint=stable_id(names.service, names.task_type, signal, evidence.subject)[:16],
            evidence=evidence,
        )
