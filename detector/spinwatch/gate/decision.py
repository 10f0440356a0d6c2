"""The gate's decision on one run."""

from __future__ import annotations

import math
from collections.abc import Sequence

from msgspec.structs import replace

from spinwatch.gate.freshness import Freshness
from spinwatch.gate.independence import independence
from spinwatch.gate.span_index import SpanIndex
from spinwatch.gate.tools import Workspace, may_write
from spinwatch.gate.verdicts import evaluator_of, judges_in_all_respects, passed, with_settings
from spinwatch.model.gate import NEVER, Decision, GateState, KeptEvaluation, Verdict
from spinwatch.model.steps import Evaluation, ModelCall, Step, ToolCall
from spinwatch.settings import Settings

_EVALUATORS = 256
_WORKERS = 16
# Events give times to the millisecond.
_MOMENT_SECONDS = 0.001


class RunGate:
    """Collects what the gate needs to know about one run, and decides whether its failure enters reflection."""

    __slots__ = (
        "_clock_lead",
        "_freshness",
        "_last_model_start",
        "_latest",
        "_lost_a_pass",
        "_may_have_written",
        "_missed_start",
        "_response_id",
        "_spans",
        "_tool_is_due",
        "_unread_reply_end",
        "_workers",
        "_workspace",
    )  # fmt: skip

    def __init__(self, spans: SpanIndex) -> None:
        self._missed_start = False
        self._spans = spans
        self._freshness = Freshness(spans)
        # The models that did the work. None stands for one whose name is unknown.
        self._workers: set[str | None] = set()
        # Each evaluator's latest verdict.
        self._latest: dict[int, KeptEvaluation] = {}
        self._lost_a_pass = False
        self._workspace = Workspace()
        self._may_have_written = False
        # Whether a reply asked for a tool without naming it, and no tool call has been seen since.
        self._tool_is_due = False
        # When the latest reply ended, if it may have asked for a tool that it does not name and none has been seen.
        self._unread_reply_end = math.inf
        self._last_model_start = NEVER
        self._clock_lead = 0.0
        self._response_id: str | None = None

    @classmethod
    def restored(cls, *states: GateState) -> RunGate:
        """The gate of a run that was seen in these parts, the earliest first. A part may be given twice."""
        gate = cls(SpanIndex())
        for state in states:
            gate._spans.restore(state.spans)
            gate._freshness.restore(state.freshness)
            gate._may_have_written = gate._may_have_written or not state.only_read
            gate._clock_lead = max(gate._clock_lead, state.clock_lead)
            gate._lost_a_pass = gate._lost_a_pass or state.lost_a_pass
            gate._response_id = state.response_id
            for model in state.workers:
                gate._add_worker(model)
            for given in state.verdicts:
                gate._keep(given, may_pass=True)
        return gate

    def saved(self) -> GateState:
        return GateState(
            spans=self._spans.saved(current_from=self._freshness.last_work),
            freshness=self._freshness.saved(),
            workers=self.workers,
            verdicts=tuple(self._latest.values()),
            only_read=not (self._may_have_written or self._tool_is_due),
            clock_lead=self._clock_lead,
            lost_a_pass=self._lost_a_pass,
            response_id=self._response_id,
        )

    @property
    def workers(self) -> frozenset[str | None]:
        """The models that did the work. None stands for one that is unknown."""
        return frozenset(self._workers)

    @property
    def first_start(self) -> float:
        """When the first model call or tool call began."""
        return self._freshness.first_start

    def work_in(self, workspace: Workspace) -> None:
        """Join the earlier runs of a conversation."""
        workspace.runs += workspace is not self._workspace
        self._workspace = workspace
        if self._may_have_written or workspace.may_be_written:
            self.add_possible_write()

    def add_model_call(self, call: ModelCall, start: float, end: float, settings: Settings, *, is_first: bool) -> None:
        """Hear of a model call or, unless `is_first`, of the parts that a further record of it adds."""
        is_first_seen = self._last_model_start == NEVER and self._workspace.runs <= 1
        if is_first_seen and call.prompt.has_history:
            self.add_possible_write()  # those of the turns before
        if is_first and start >= self._unread_reply_end:
            self.add_possible_write()  # whatever ran between the two calls
        if _shows_its_tools(call):
            self._unread_reply_end = math.inf
        elif is_first:
            self._unread_reply_end = end
        self._last_model_start = max(self._last_model_start, start)
        self._add_worker(call.model)
        self._response_id = None if call.requests_tools else call.response_id
        self._tool_is_due = self._tool_is_due or (call.requests_tools and not call.requested)
        for requested in call.requested:
            self._add_tool(requested, settings)
        self._freshness.add_model_call(call, start, end, settings)

    def add_tool_call(self, call: ToolCall, start: float, end: float, settings: Settings) -> None:
        self._response_id = None
        self._tool_is_due = False
        self._unread_reply_end = math.inf
        self._add_tool(call, settings)
        self._freshness.add_tool_call(call, start, end, settings)

    def add_agent(self, step: Step) -> None:
        """Hear of an agent's span. A sub-agent is hosted if none of its model calls was seen."""
        if step.agent_model is not None:
            self._add_worker(step.agent_model)
        if step.root:
            return
        hosted = self._last_model_start < step.start
        if hosted:
            self._add_worker(step.agent_model)
            self.add_possible_write()
        self._freshness.add_sub_agent(step.start, step.end, hosted=hosted)

    def add_unread(self, step: Step) -> None:
        """Hear of a span that looks like work and cannot be read. One around a known model call only wraps it."""
        if self._last_model_start < step.start:
            self._freshness.add_work(step.start)
            self.add_possible_write()

    def add_possible_write(self) -> None:
        """The run or its conversation may have written a file or run code."""
        self._may_have_written = True
        self._workspace.may_be_written = True

    def note_clock(self, end: float, now: float) -> None:
        """The run's root, which gives `end` as its end, arrived at `now` by the detector's clock."""
        self._clock_lead = max(end - now, 0.0)

    def on_runs_clock(self, evaluation: Evaluation, now: float) -> Evaluation:
        """A verdict from between the root's arrival and `now` follows the run, however fast the run's clock is."""
        root = self._spans.get(self._spans.root_id)
        if root is not None and root.end - self._clock_lead <= evaluation.time <= now:
            return replace(evaluation, time=evaluation.time + self._clock_lead)
        return evaluation

    def as_latest(self, evaluation: Evaluation, end: float) -> Evaluation:
        """A verdict that is given just now follows the run's `end` and every other verdict, whatever the clocks say."""
        latest = max((each.evaluation.time for each in self._latest.values()), default=end)
        return replace(evaluation, time=max(evaluation.time, max(latest, end) + _MOMENT_SECONDS))

    def add_root(self, span_id: int, start: float, end: float) -> None:
        """For a restored gate: the root, which ended apart from the steps."""
        self._spans.root_id = span_id
        self._spans.add(span_id, start, end)

    def add_unseen_work(self, until: float) -> None:
        """For a restored gate: the run may have done work that nobody saw."""
        self._freshness.add_work(until)
        self.add_possible_write()

    def add_evaluation(self, evaluation: Evaluation, settings: Settings) -> None:
        verdict = passed(evaluation, settings.gate)
        if verdict is not None:
            self._keep(KeptEvaluation(evaluation, evaluator_of(evaluation)), may_pass=verdict)

    def is_current(self, evaluation: Evaluation) -> bool:
        return self._freshness.is_current(evaluation)

    def verdicts(self, settings: Settings) -> tuple[Verdict, ...]:
        """Each evaluator's latest verdict."""
        verdicts = (self._verdict(given, settings) for given in self._latest.values())
        return tuple(filter(None, verdicts))

    def decide(
        self, settings: Settings, end: float, *, finished: bool, has_finding: bool, missed_start: bool = False
    ) -> Decision:
        """The first condition that is not met gives the reason. `end` is the time of the run's last span.

        `missed_start` says that the run may have taken steps before the first that was seen.
        """
        self._missed_start = missed_start
        verdicts = self.verdicts(settings)
        if not verdicts:
            return Decision("not_evaluated", "no evaluation gave a verdict")
        independent = [each for each in verdicts if each.independent]
        if not independent:
            return Decision("not_independent", verdicts[-1].why)
        failures = [each for each in independent if not each.passed]
        if not failures:
            return self._passed([each.evaluation for each in independent])
        passes = [each.evaluation for each in independent if each.passed]
        objections = [self._objection(each.evaluation, passes) for each in failures]
        if all(objections):
            return Decision("conflicting", str(objections[0]))
        if self._lost_a_pass:
            return Decision("conflicting", f"the run has over {_EVALUATORS} evaluators, so a pass may have been missed")
        uncontested = [each for each, objection in zip(failures, objections, strict=True) if not objection]
        stale = [self._freshness.why_stale(each.evaluation, settings, end) for each in uncontested]
        if all(stale):
            return Decision("stale", str(stale[0]))
        if not finished:
            return Decision("unfinished", "the run was not seen to finish, so more work may have followed the verdict")
        if settings.gate.require_finding and not has_finding:
            return Decision("no_finding", "gate.require_finding is set and the run has no finding")
        basis = uncontested[stale.index(None)]
        explanation = f"{basis.evaluation.name} failed, and {basis.why}"
        return Decision("admitted", explanation, basis=basis.evaluation, independence=basis.why)

    def _passed(self, passes: Sequence[Evaluation]) -> Decision:
        """A pass, too, covers only the work before it."""
        current = [each for each in passes if self.is_current(each)]
        if not current:
            return Decision("stale", f"more work followed the verdict of {passes[-1].name}")
        return Decision("passed", f"the latest independent verdict of {current[-1].name} is a pass")

    def _add_tool(self, call: ToolCall, settings: Settings) -> None:
        if not self._may_have_written and (self._workspace.may_be_written or may_write(call, settings)):
            self.add_possible_write()

    def _add_worker(self, model: str | None) -> None:
        has_room = len(self._workers) < _WORKERS or model in self._workers
        self._workers.add(model if has_room else None)

    def _keep(self, given: KeptEvaluation, *, may_pass: bool) -> None:
        known = self._latest.get(given.evaluator)
        if known is None and len(self._latest) >= _EVALUATORS:
            self._lost_a_pass = self._lost_a_pass or may_pass
        elif known is None or known.evaluation.time <= given.evaluation.time:
            self._latest[given.evaluator] = given

    def _objection(self, failure: Evaluation, passes: Sequence[Evaluation]) -> str | None:
        """Why an independent pass stands against a failure, if one does."""
        for each in passes:
            if each.name == failure.name:
                return f"independent evaluators disagree on {failure.name}"
            if not self.is_current(each):
                continue
            by_a_person = (each.evaluator_type or "").lower() == "human"
            if by_a_person and self._comes_after_part(each, failure):
                return f"{failure.name} failed, but a person passed the run as a whole"
            if self._spans.is_whole_run(each.span_id) and judges_in_all_respects(each.name, by_a_person=by_a_person):
                who = "a person" if by_a_person else "an independent evaluator"
                return f"{failure.name} failed, but {who} passed the run as a whole"
        return None

    def _comes_after_part(self, evaluation: Evaluation, failure: Evaluation) -> bool:
        """Whether a failure is of a part of the run, and the evaluation of the whole, or of what came of that part.

        Under a web request's span, people judge the agent's span or its last reply, and not the root.
        """
        if self._spans.is_whole_run(failure.span_id) or evaluation.span_id == failure.span_id:
            return False
        if self._spans.is_whole_run(evaluation.span_id):
            return True
        judged = self._spans.get(evaluation.span_id)
        part = self._spans.get(failure.span_id)
        return judged is None or part is None or judged.end >= part.end

    def _verdict(self, given: KeptEvaluation, settings: Settings) -> Verdict | None:
        evaluation = given.evaluation
        verdict = passed(evaluation, settings.gate)
        if verdict is None:
            return None  # it was stored under other settings
        may_have_written = self._may_have_written or self._tool_is_due or self._missed_start
        workers = frozenset({*self._workers, None} if self._missed_start else self._workers)
        # The settings may have declared the check's author since the verdict was stored.
        declared = with_settings(evaluation, settings) or evaluation
        independent, why = independence(declared, workers, settings.gate, may_have_written=may_have_written)
        return Verdict(evaluation, passed=verdict, independent=independent, why=why)


def _shows_its_tools(call: ModelCall) -> bool:
    """Whether a reply names the tools that it asks for, or is known to ask for none.

    Its finish reason does not show that, since some providers say "stop" after a tool call too.
    """
    if call.requests_tools:
        return bool(call.requested)
    return call.failed or call.text is not None
