"""The gate's decision on one run."""

from __future__ import annotations

from spinwatch.gate.freshness import Freshness
from spinwatch.gate.independence import independence
from spinwatch.gate.span_index import SpanIndex
from spinwatch.gate.verdicts import Verdict, evaluator_of, passed
from spinwatch.model.findings import Decision
from spinwatch.model.steps import Evaluation, ModelCall, ToolCall
from spinwatch.settings import Settings

_EVALUATORS = 256
_WORKERS = 16


class RunGate:
    """Collects what the gate needs to know about one run, and decides whether its failure enters reflection."""

    __slots__ = ("_freshness", "_latest", "_lost_a_pass", "_workers")

    def __init__(self, spans: SpanIndex) -> None:
        self._freshness = Freshness(spans)
        # The models that did the work. None stands for one whose name is unknown.
        self._workers: set[str | None] = set()
        # Each evaluator's latest verdict.
        self._latest: dict[tuple[object, ...], Evaluation] = {}
        self._lost_a_pass = False

    @property
    def workers(self) -> frozenset[str | None]:
        return frozenset(self._workers)

    def add_model_call(self, call: ModelCall, start: float, end: float) -> None:
        has_room = len(self._workers) < _WORKERS or call.model in self._workers
        self._workers.add(call.model if has_room else None)
        self._freshness.add_model_call(call, start, end)

    def add_tool_call(self, call: ToolCall, start: float, end: float, settings: Settings) -> None:
        self._freshness.add_tool_call(call, start, end, settings)

    def add_evaluation(self, evaluation: Evaluation, settings: Settings) -> None:
        verdict = passed(evaluation, settings.gate)
        if verdict is None:
            return
        evaluator = evaluator_of(evaluation)
        known = self._latest.get(evaluator)
        if known is None and len(self._latest) >= _EVALUATORS:
            self._lost_a_pass = self._lost_a_pass or verdict
        elif known is None or known.time <= evaluation.time:
            self._latest[evaluator] = evaluation

    def is_current(self, evaluation: Evaluation) -> bool:
        return self._freshness.is_current(evaluation)

    def verdicts(self, settings: Settings) -> tuple[Verdict, ...]:
        """Each evaluator's latest verdict."""
        return tuple(self._verdict(evaluation, settings) for evaluation in self._latest.values())

    def decide(self, settings: Settings, now: float, *, finished: bool, has_finding: bool) -> Decision:
        """The first condition that is not met gives the reason."""
        verdicts = self.verdicts(settings)
        if not verdicts:
            return Decision("not_evaluated", "no evaluation gave a verdict")
        independent = [each for each in verdicts if each.independent]
        if not independent:
            return Decision("not_independent", verdicts[-1].why)
        failures = [each for each in independent if not each.passed]
        if not failures:
            return Decision("passed", f"the latest independent verdict of {independent[-1].evaluation.name} is a pass")
        passes = {each.evaluation.name for each in independent if each.passed}
        uncontested = [each for each in failures if each.evaluation.name not in passes]
        if not uncontested or self._lost_a_pass:
            return Decision("conflicting", f"independent evaluators disagree on {failures[0].evaluation.name}")
        now = max(now, *(each.evaluation.time for each in verdicts))
        stale = [self._freshness.why_stale(each.evaluation, settings, now) for each in uncontested]
        if all(stale):
            return Decision("stale", str(stale[0]))
        if not finished:
            return Decision("unfinished", "the run was not seen to finish, so more work may have followed the verdict")
        if settings.gate.require_finding and not has_finding:
            return Decision("no_finding", "gate.require_finding is set and the run has no finding")
        basis = uncontested[stale.index(None)]
        explanation = f"{basis.evaluation.name} failed, and {basis.why}"
        return Decision("admitted", explanation, basis=basis.evaluation, independence=basis.why)

    def _verdict(self, evaluation: Evaluation, settings: Settings) -> Verdict:
        independent, why = independence(evaluation, self._workers, settings.gate)
        return Verdict(evaluation, passed=bool(passed(evaluation, settings.gate)), independent=independent, why=why)
