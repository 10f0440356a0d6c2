"""Make a run's record fit to store. It then holds content only if the user opted in, and that redacted."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from spinwatch.gate.verdicts import pseudonym
from spinwatch.model.gate import GateState
from spinwatch.model.runs import Redact, RunRecord
from spinwatch.model.steps import Evaluation

MAX_FINDINGS = 20


def storable(run: RunRecord, redact: Redact | None) -> RunRecord:
    fit = partial(storable_evaluation, redact=redact)
    basis = run.decision.basis
    shortened = replace(
        run,
        findings=run.findings[-MAX_FINDINGS:],
        episodes=run.episodes[-MAX_FINDINGS:],
        transcript=(),
        verdicts=tuple(replace(each, evaluation=fit(each.evaluation)) for each in run.verdicts),
        decision=replace(run.decision, basis=basis and fit(basis)),
        gate=with_evaluations(run.gate, fit),
    )
    return shortened.redacted(redact)


def storable_evaluation(evaluation: Evaluation, redact: Redact | None) -> Evaluation:
    explanation = redact(evaluation.explanation) if redact and evaluation.explanation else None
    return replace(evaluation, evaluator_id=pseudonym(evaluation.evaluator_id), explanation=explanation)


def with_evaluations(state: GateState, change: Callable[[Evaluation], Evaluation]) -> GateState:
    return replace(state, verdicts=tuple(replace(each, evaluation=change(each.evaluation)) for each in state.verdicts))
