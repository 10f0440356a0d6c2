"""The gate's decision on one run."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.gate.freshness import Freshness, SavedFreshness
from spinwatch.gate.independence import independence
from spinwatch.gate.own_tests import OwnTests, files_named_by
from spinwatch.gate.span_index import SavedSpans, SpanIndex
from spinwatch.gate.verdicts import Verdict, evaluator_of, judges_in_all_respects, passed
from spinwatch.model.findings import Decision
from spinwatch.model.steps import Evaluation, ModelCall, ToolCall
from spinwatch.settings import Settings

_EVALUATORS = 256
_WORKERS = 16
_NO_TESTS = OwnTests()


class _Given(Struct, frozen=True, omit_defaults=True):
    """An evaluation, with what was read from its texts. Those may be taken out when it is stored."""

    evaluation: Evaluation
    evaluator: int
    test_files: tuple[int, ...] = ()


class GateState(Struct, frozen=True, omit_defaults=True):
    """All that the gate needs to decide on a run again."""

    spans: SavedSpans
    freshness: SavedFreshness
    workers: frozenset[str | None]
    verdicts: tuple[_Given, ...] = ()
    own_tests: OwnTests = _NO_TESTS
    lost_a_pass: bool = False
    # The id of the run's last reply, by which an evaluation may name it.
    response_id: str | None = None


class RunGate:
    """Collects what the gate needs to know about one run, and decides whether its failure enters reflection."""

    __slots__ = (
        "_freshness", "_latest", "_lost_a_pass", "_own_tests", "_response_id", "_spans", "_workers", "missed_start",
    )  # fmt: skip

    def __init__(self, spans: SpanIndex) -> None:
        # Whether the run may have taken steps before the first that was seen.
        self.missed_start = False
        self._spans = spans
        self._freshness = Freshness(spans)
        # The models that did the work. None stands for one whose name is unknown.
        self._workers: set[str | None] = set()
        # Each evaluator's latest verdict.
        self._latest: dict[int, _Given] = {}
        self._lost_a_pass = False
        self._own_tests = _NO_TESTS
        self._response_id: str | None = None

    @classmethod
    def restored(cls, *states: GateState) -> RunGate:
        """The gate of a run that was seen in these parts, the earliest first. A part may be given twice."""
        gate = cls(SpanIndex())
        for state in states:
            gate._spans.restore(state.spans)
            gate._freshness.restore(state.freshness)
            gate._own_tests = gate._own_tests.merged(state.own_tests)
            gate._lost_a_pass = gate._lost_a_pass or state.lost_a_pass
            gate._response_id = state.response_id
            for model in state.workers:
                gate._add_worker(model)
            for given in state.verdicts:
                gate._keep(given, may_pass=True)
        return gate

    def saved(self, for_storage: Callable[[Evaluation], Evaluation]) -> GateState:
        """`for_storage` takes out of an evaluation what must not be stored."""
        return GateState(
            spans=self._spans.saved(current_from=self._freshness.last_work),
            freshness=self._freshness.saved(),
            workers=frozenset(self._workers),
            verdicts=tuple(replace(each, evaluation=for_storage(each.evaluation)) for each in self._latest.values()),
            own_tests=self._own_tests,
            lost_a_pass=self._lost_a_pass,
            response_id=self._response_id,
        )

    @property
    def workers(self) -> frozenset[str | None]:
        return frozenset({*self._workers, None} if self.missed_start else self._workers)

    @property
    def first_start(self) -> float:
        """When the first model call or tool call began."""
        return self._freshness.first_start

    def add_model_call(self, call: ModelCall, start: float, end: float) -> None:
        self._add_worker(call.model)
        self._response_id = None if call.requests_tools else call.response_id
        self._freshness.add_model_call(call, start, end)

    def add_tool_call(self, call: ToolCall, start: float, end: float, settings: Settings) -> None:
        self._response_id = None
        self._own_tests = self._own_tests.after(call, end)
        self._freshness.add_tool_call(call, start, end, settings)

    def add_root(self, span_id: int, start: float, end: float) -> None:
        """For a restored gate: the root, which ended apart from the steps."""
        self._spans.root_id = span_id
        self._spans.add(span_id, start, end)

    def add_unseen_work(self, until: float) -> None:
        """For a restored gate: the run may have done work that nobody saw."""
        self._freshness.add_work(until)

    def add_evaluation(self, evaluation: Evaluation, settings: Settings) -> None:
        verdict = passed(evaluation, settings.gate)
        if verdict is not None:
            self._keep(_Given(evaluation, evaluator_of(evaluation), files_named_by(evaluation)), may_pass=verdict)

    def is_current(self, evaluation: Evaluation) -> bool:
        return self._freshness.is_current(evaluation)

    def verdicts(self, settings: Settings) -> tuple[Verdict, ...]:
        """Each evaluator's latest verdict."""
        verdicts = (self._verdict(given, settings) for given in self._latest.values())
        return tuple(filter(None, verdicts))

    def decide(self, settings: Settings, end: float, *, finished: bool, has_finding: bool) -> Decision:
        """The first condition that is not met gives the reason. `end` is the time of the run's last span."""
        verdicts = self.verdicts(settings)
        if not verdicts:
            return Decision("not_evaluated", "no evaluation gave a verdict")
        independent = [each for each in verdicts if each.independent]
        if not independent:
            return Decision("not_independent", verdicts[-1].why)
        failures = [each for each in independent if not each.passed]
        if not failures:
            return Decision("passed", f"the latest independent verdict of {independent[-1].evaluation.name} is a pass")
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

    def _add_worker(self, model: str | None) -> None:
        has_room = len(self._workers) < _WORKERS or model in self._workers
        self._workers.add(model if has_room else None)

    def _keep(self, given: _Given, *, may_pass: bool) -> None:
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

    def _verdict(self, given: _Given, settings: Settings) -> Verdict | None:
        evaluation = given.evaluation
        verdict = passed(evaluation, settings.gate)
        if verdict is None:
            return None  # it was stored under other settings
        own_tests = self._may_run_own_tests(given, settings)
        independent, why = independence(evaluation, self.workers, settings.gate, own_tests=own_tests)
        return Verdict(evaluation, passed=verdict, independent=independent, why=why)

    def _may_run_own_tests(self, given: _Given, settings: Settings) -> bool:
        evaluation = given.evaluation
        evaluator = settings.evaluators.get(evaluation.name)
        if evaluator is not None and evaluator.held_out:
            return False
        span = None if self._spans.is_whole_run(evaluation.span_id) else self._spans.get(evaluation.span_id)
        root = self._spans.get(self._spans.root_id)
        until = evaluation.time if span is None else span.end
        if span is None and root is not None and until > root.end:
            until = -math.inf  # it was given after the run, by something that no span shows
        since = self._freshness.last_work
        name = f"{evaluation.name} {evaluation.evaluator_id or ''}"
        return self._own_tests.may_include(name, given.test_files, since, until, partial=self.missed_start)
