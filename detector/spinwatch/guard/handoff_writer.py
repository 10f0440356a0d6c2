"""Write a handoff from what a guard has seen."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from spinwatch.error_log import ErrorLog
from spinwatch.gate.families import families
from spinwatch.gate.independence import independence
from spinwatch.gate.verdicts import evaluator_of
from spinwatch.guard.attempts import Attempts, Work
from spinwatch.guard.handoff import Handoff
from spinwatch.model.findings import most_severe_first
from spinwatch.model.handoffs import Attempt, Review
from spinwatch.model.runs import RunRecord
from spinwatch.model.spans import trace_hex
from spinwatch.report.prices import Dollars, cost_of
from spinwatch.settings import Settings
from spinwatch.signals.base import Score
from spinwatch.text.basics import clip, plural

_NO_VERDICT = "no evaluation gave a verdict, so no work could pass; give record_evaluation a pass_mark, or passed="


@dataclass(frozen=True, slots=True)
class Stop:
    """Why a guard stopped its run, and what its caller knew."""

    reason: str
    explanation: str
    seconds: float
    task: str | None
    account: str | None


def write_handoff(stop: Stop, run: RunRecord, attempts: Attempts, settings: Settings, errors: ErrorLog) -> Handoff:
    dollars = errors.attempt("prices", cost_of, run.totals.by_model, settings.prices)
    shown, count = attempts.shown()
    task = stop.task or attempts.task
    account = stop.account or _last_remark(run, shown)
    best = max(reversed(shown), key=lambda work: work.merit) if attempts.rounds else None
    findings = [*(episode.last for episode in run.episodes), *most_severe_first(run.active)]
    notes = shared_family_notes(run.gate.workers, attempts, settings)
    if attempts.latest and all(score.passed is None for score in attempts.latest.values()):
        notes += (_NO_VERDICT,)
    return Handoff(
        trace_id=trace_hex(run.trace_id),
        task_type=run.task_type,
        reason=stop.reason,
        explanation=stop.explanation,
        task=task and clip(task, attempts.max_chars),
        attempts=tuple(_attempt(work, run, settings) for work in shown),
        best=_attempt(best, run, settings) if best else None,
        last=_attempt(shown[-1], run, settings) if shown else None,
        cost={
            "tokens": run.tokens.total,
            "input_tokens": run.tokens.input,
            "output_tokens": run.tokens.output,
            "estimated_tokens": run.tokens.estimated,
            "model_calls": run.totals.model_calls,
            "tool_calls": run.totals.tool_calls,
            "seconds": round(stop.seconds, 1),
            **(_dollar_fields(dollars) if dollars else {}),
        },
        findings=tuple(finding.to_dict() for finding in findings),
        account=clip(account, attempts.max_chars) if account else None,
        notes=notes,
        left_out=tuple(_left_out(run, attempts, hidden=count - len(shown), texts=(task, account))),
    )


def shared_family_notes(workers: Iterable[str | None], attempts: Attempts, settings: Settings) -> tuple[str, ...]:
    """A warning for each family of models that both did the work and judged it."""

    def families_of(models: Iterable[str | None]) -> set[str]:
        declared = settings.gate.model_families
        return {family for model in models if model for family in families(model, declared) or {model}}

    judges = [score.evaluation.evaluator_model for score in attempts.latest.values()]
    return tuple(
        f"the generator and the verifier are of one model family ({family}) and share its blind spots; "
        "verify with another family or with a program"
        for family in sorted(families_of(judges) & families_of(workers))
    )


def _left_out(run: RunRecord, attempts: Attempts, hidden: int, texts: Sequence[str | None]) -> Iterator[str]:
    if hidden:
        yield f"{plural(hidden, 'attempt')} from the middle of the run"
    if attempts.omitted and not attempts.rounds:
        yield f"{plural(attempts.omitted, 'step')} more, not counted as attempts"
    if cut := attempts.clipped + sum(len(text or "") > attempts.max_chars for text in texts):
        yield f"the end of {plural(cut, 'text')} longer than {attempts.max_chars:,} characters"
    if "no_content" in run.blind:
        yield "content that the instrumentation did not record"


def _last_remark(run: RunRecord, shown: Sequence[Work]) -> str | None:
    """In a run of tool calls, what the model last said beside them."""
    said = [step.output for step in run.transcript if not step.tool and step.output]
    if said and run.totals.tool_calls and all(work.output != said[-1] for work in shown):
        return said[-1]
    return None


def _attempt(work: Work, run: RunRecord, settings: Settings) -> Attempt:
    return Attempt(work.number, work.output, tuple(_review(score, run, settings) for score in work.scores), work.repeat)


def _review(score: Score, run: RunRecord, settings: Settings) -> Review:
    evaluation = score.evaluation
    independent, _ = independence(evaluation, run.gate.workers, settings.gate)
    # The gate also knows whether the agent could have written the check.
    for verdict in run.verdicts:
        if evaluator_of(verdict.evaluation) == evaluator_of(evaluation):
            independent = verdict.independent
    return Review(
        name=evaluation.name,
        score=evaluation.score,
        pass_mark=evaluation.pass_mark,
        passed=score.passed,
        independent=independent,
        objection=evaluation.explanation,
    )


def _dollar_fields(dollars: Dollars) -> dict[str, float]:
    """A partial sum has a name of its own, so that no program takes it for the whole."""
    return {"usd" if dollars.complete else "usd_at_least": round(dollars.usd, 6)}
