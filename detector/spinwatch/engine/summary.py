"""What is kept of a run once it is over. The journal stores these values, so a new field needs a default."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.engine.publishing.board import leading
from spinwatch.engine.report import RunReport
from spinwatch.engine.run.timeline import Timeline
from spinwatch.engine.run.tokens import Tokens
from spinwatch.gate.decision import GateState, RunGate
from spinwatch.gate.verdicts import Verdict, pseudonym
from spinwatch.model.findings import Decision, Episode, Finding, Severity, highest
from spinwatch.model.steps import Evaluation, Usage
from spinwatch.text.basics import stable_id

Redact = Callable[[str], str] | None
"""What makes a text fit to store, or None if the user did not opt in to content."""

MAX_FINDINGS = 20


class Totals(Struct, frozen=True, omit_defaults=True):
    """What a run, or a part of one, added up to."""

    steps: int = 0
    model_calls: int = 0
    tool_calls: int = 0
    tokens: Tokens = Tokens()
    # "" stands for a model with no name.
    by_model: Mapping[str, Usage] = {}
    wasted_tokens: int = 0

    def __add__(self, other: Totals) -> Totals:
        by_model = dict(self.by_model)
        for model, usage in other.by_model.items():
            known = by_model.get(model, Usage())
            by_model[model] = Usage(known.input + usage.input, known.output + usage.output, known.cached + usage.cached)
        return Totals(
            steps=self.steps + other.steps,
            model_calls=self.model_calls + other.model_calls,
            tool_calls=self.tool_calls + other.tool_calls,
            tokens=Tokens(
                input=self.tokens.input + other.tokens.input,
                output=self.tokens.output + other.tokens.output,
                cached=self.tokens.cached + other.tokens.cached,
                estimated=self.tokens.estimated + other.tokens.estimated,
            ),
            by_model=by_model,
            wasted_tokens=self.wasted_tokens + other.wasted_tokens,
        )


class RunSummary(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A run that is over. It holds content only if the user opted in, and then redacted."""

    trace_id: int
    job_id: int = 0
    root_id: int = 0
    latest_span_id: int = 0
    # In a client loop, the trace of the last call; otherwise 0.
    last_trace_id: int = 0
    service: str
    instance: str | None = None
    task_type: str
    scope: str
    conversation: str | None = None
    start: float
    end: float
    finished: bool = True
    # Whether it may have taken steps before the first that was seen.
    missed_start: bool = False
    totals: Totals
    # For a run that was seen in parts: the totals of those before the last.
    earlier_totals: Totals = Totals()
    # As in a report: the weighted tokens, and the median that they were held to.
    cost: float = 0.0
    median: float | None = None
    # Each finding as it was raised, and each as it last stood.
    findings: tuple[Finding, ...] = ()
    episodes: tuple[Episode, ...] = ()
    timeline: Timeline = Timeline()
    verdicts: tuple[Verdict, ...] = ()
    decision: Decision
    gate: GateState
    # How many entries it was given, and how many of them were withdrawn. One at most stands.
    entries: int = 0
    withdrawals: int = 0

    @property
    def severity(self) -> Severity | None:
        """The highest that it reached."""
        return highest(self.findings)

    @property
    def has_entry(self) -> bool:
        return self.entries > self.withdrawals

    @property
    def unconfirmed(self) -> bool:
        """Whether it is suspect, and no independent evaluator has judged any of it."""
        return self._suspect and self.decision.reason in ("not_evaluated", "not_independent")

    @property
    def pending(self) -> bool:
        """Whether it is suspect, and no independent evaluator has judged its last work."""
        return self.unconfirmed or (self._suspect and self.decision.reason == "stale")

    @property
    def _suspect(self) -> bool:
        """Whether it was flagged, or judged itself to have failed."""
        return bool(self.findings) or any(not (each.passed or each.independent) for each in self.verdicts)


def summarize(report: RunReport, gate: RunGate, redact: Redact) -> RunSummary:
    for_storage = partial(storable, redact=redact)
    basis = report.decision.basis
    return RunSummary(
        trace_id=report.trace_id,
        job_id=report.job_id,
        root_id=report.root_id,
        latest_span_id=report.latest_span_id,
        last_trace_id=0 if report.latest_trace_id == report.trace_id else report.latest_trace_id,
        service=report.service,
        instance=report.instance,
        task_type=report.task_type,
        scope=report.scope,
        conversation=report.conversation,
        start=report.start,
        end=report.end,
        finished=report.finished,
        missed_start=gate.missed_start,
        totals=Totals(
            steps=report.steps,
            model_calls=report.model_calls,
            tool_calls=report.tool_calls,
            tokens=report.tokens,
            by_model=report.by_model,
            wasted_tokens=report.wasted_tokens,
        ),
        findings=tuple(_storable_finding(finding, redact) for finding in report.findings[-MAX_FINDINGS:]),
        episodes=tuple(_storable_episode(episode, redact) for episode in report.episodes[-MAX_FINDINGS:]),
        timeline=report.timeline,
        cost=report.cost,
        median=report.median,
        verdicts=tuple(replace(each, evaluation=for_storage(each.evaluation)) for each in report.verdicts),
        decision=replace(report.decision, basis=basis and for_storage(basis)),
        gate=gate.saved(for_storage),
    )


def storable(evaluation: Evaluation, redact: Redact) -> Evaluation:
    evaluator_id = pseudonym(evaluation.evaluator_id)
    return replace(evaluation, evaluator_id=evaluator_id, explanation=_text(evaluation.explanation, redact))


def symptom_fingerprint(run: RunSummary) -> str:
    """Equal for failures with one symptom: that of the gravest finding, or else of the check that failed."""
    if run.findings:
        return leading(run.findings).fingerprint
    basis = run.decision.basis
    return check_fingerprint(run.service, run.task_type, basis.name if basis else "")


def check_fingerprint(service: str, task_type: str, name: str) -> str:
    return stable_id(service, task_type, "verdict", name)[:16]


def _storable_finding(finding: Finding, redact: Redact) -> Finding:
    evidence = finding.evidence
    content = {name: redact(text) for name, text in evidence.content.items()} if redact else {}
    return replace(finding, evidence=replace(evidence, content=content))


def _storable_episode(episode: Episode, redact: Redact) -> Episode:
    return Episode(_storable_finding(episode.first, redact), _storable_finding(episode.last, redact))


def _text(text: str | None, redact: Redact) -> str | None:
    return redact(text) if redact and text else None
