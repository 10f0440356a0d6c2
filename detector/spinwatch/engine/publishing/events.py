"""Put what happened to a run into events. Content enters here only if the user opted in."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from spinwatch.engine.report import RunReport
from spinwatch.engine.summary import RunSummary, symptom_fingerprint
from spinwatch.gate.verdicts import Verdict
from spinwatch.model import events
from spinwatch.model.events import Event, iso_time
from spinwatch.model.findings import Finding
from spinwatch.model.spans import span_hex, trace_hex
from spinwatch.settings import Content
from spinwatch.text.basics import stable_id
from spinwatch.text.redaction import Redactor

_FINDINGS_PER_ENTRY = 10


class Events:
    """Builds events from reports, and hands them to `emit`."""

    def __init__(
        self, settings: Content, emit: Callable[[Event], None], wall_clock: Callable[[], float] | None = None
    ) -> None:
        # None unless content is captured.
        self.redact = Redactor(settings) if settings.capture else None
        self.send = emit
        self._wall_clock = wall_clock

    def wall_time(self, data_time: float) -> float:
        """The time of day. A replay has no wall clock, and goes by the data's own times."""
        return self._wall_clock() if self._wall_clock else data_time

    def finding(self, finding: Finding) -> dict[str, Any]:
        """A finding as JSON."""
        data = finding.to_dict()
        if self.redact is not None and finding.evidence.content:
            data["content"] = {name: self.redact(text) for name, text in finding.evidence.content.items()}
        return data

    def detected(self, run: RunReport, finding: Finding) -> None:
        data = self.finding(finding)
        data["finding_trace_id"] = data.pop("trace_id")
        key = finding.signal, finding.severity, finding.span_id, finding.step
        self.emit(events.LOOP_DETECTED, run, key, {**data, "tokens": run.tokens.total})

    def resolved(self, run: RunReport, finding: Finding, reason: str) -> None:
        data = {
            "signal": finding.signal,
            "severity": finding.severity,
            "fingerprint": finding.fingerprint,
            "reason": reason,
            "tokens": run.tokens.total,
            "wasted_tokens": run.wasted_tokens,
        }
        self.emit(events.LOOP_RESOLVED, run, (finding.signal, finding.span_id, finding.step), data)

    def emit(self, name: str, run: RunReport, key: tuple[object, ...], data: Mapping[str, Any]) -> None:
        """`key` tells the event from the trace's other events of that name."""
        self.send(_event(name, run, key, data))


def entry_event(run: RunSummary) -> Event:
    """The event of a run's latest entry. A summary holds only content that may leave, so none is taken out here."""
    findings = [_stored_finding(finding) for finding in run.findings[-_FINDINGS_PER_ENTRY:]]
    data = {
        "scope": run.scope,
        "symptom": _symptom(run),
        "fingerprint": symptom_fingerprint(run),
        "findings": findings,
        "evaluations": [_verdict(verdict) for verdict in run.verdicts],
        "independence": run.decision.independence,
        "tokens": run.totals.tokens.total,
    }
    if run.entries > 1:
        data["replaces"] = entry_id(run, run.entries - 1)
    return _event(events.REFLECTION_ENTRY, run, _entry_key(run, run.entries), data)


def withdrawal_event(run: RunSummary) -> Event:
    data = {
        "entry_id": entry_id(run, run.entries),
        "scope": run.scope,
        "reason": run.decision.reason,
        "explanation": run.decision.explanation,
    }
    return _event(events.REFLECTION_WITHDRAWN, run, _entry_key(run, run.entries), data)


def entry_id(run: RunSummary, number: int) -> str:
    """The id of a run's first entry, its second and so on."""
    return stable_id(events.REFLECTION_ENTRY, run.trace_id, *_entry_key(run, number))


def _entry_key(run: RunSummary, number: int) -> tuple[int, ...]:
    if number > 1:
        return run.job_id, number
    return (run.job_id,) if run.job_id else ()


def _event(name: str, run: RunReport | RunSummary, key: tuple[object, ...], data: Mapping[str, Any]) -> Event:
    return Event(
        name=name,
        id=stable_id(name, run.trace_id, *key),
        time=run.end,
        trace_id=trace_hex(run.trace_id),
        span_id=span_hex(run.latest_span_id or run.root_id),
        service=run.service,
        task_type=run.task_type,
        data=data,
    )


def _stored_finding(finding: Finding) -> dict[str, Any]:
    data = finding.to_dict()
    if finding.evidence.content:
        data["content"] = dict(finding.evidence.content)
    return data


def _verdict(verdict: Verdict) -> dict[str, Any]:
    evaluation = verdict.evaluation
    data = {
        "name": evaluation.name,
        "verdict": "pass" if verdict.passed else "fail",
        "score": evaluation.score,
        "pass_mark": evaluation.pass_mark,
        "time": iso_time(evaluation.time),
        "span_id": span_hex(evaluation.span_id),
        "evaluator_type": evaluation.evaluator_type,
        "evaluator_id": evaluation.evaluator_id,
        "evaluator_model": evaluation.evaluator_model,
        "independent": verdict.independent,
    }
    if evaluation.explanation:
        data["explanation"] = evaluation.explanation
    return data


def _symptom(run: RunSummary) -> str:
    parts = []
    if (basis := run.decision.basis) is not None:
        score = "" if basis.score is None else f" with a score of {basis.score:g}"
        parts.append(f"{basis.name} failed{score}")
    if run.findings:
        parts.append(run.findings[-1].summary)
    return "; ".join(parts)
