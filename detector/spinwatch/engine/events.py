"""Put what happened to a run into events. Content enters here only if the user opted in."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from spinwatch.engine.run import Run
from spinwatch.gate.decision import Verdict
from spinwatch.model import events
from spinwatch.model.events import Event, iso_time
from spinwatch.model.findings import Decision, Finding
from spinwatch.model.spans import span_hex, trace_hex
from spinwatch.settings import Content
from spinwatch.text.basics import stable_id
from spinwatch.text.redaction import Redactor

_FINDINGS_PER_ENTRY = 10


class Announcer:
    def __init__(self, settings: Content, emit: Callable[[Event], None]) -> None:
        self.redact = Redactor(settings) if settings.capture else None
        self._emit = emit

    def finding(self, finding: Finding) -> dict[str, Any]:
        data = finding.to_dict()
        if self.redact is not None and finding.evidence.content:
            data["content"] = {name: self.redact(text) for name, text in finding.evidence.content.items()}
        return data

    def detected(self, run: Run, finding: Finding) -> None:
        data = self.finding(finding)
        data["finding_trace_id"] = data.pop("trace_id")
        key = finding.signal, finding.severity, finding.span_id, finding.step
        self.announce(events.LOOP_DETECTED, run, key, {**data, "tokens": run.ledger.tokens})

    def resolved(self, run: Run, finding: Finding, reason: str) -> None:
        data = {
            "signal": finding.signal,
            "severity": finding.severity,
            "fingerprint": finding.fingerprint,
            "reason": reason,
            "tokens": run.ledger.tokens,
            "wasted_tokens": run.wasted_tokens,
        }
        self.announce(events.LOOP_RESOLVED, run, (finding.signal, finding.span_id, finding.step), data)

    def entry(self, run: Run, basis: Verdict) -> None:
        evaluation, findings = basis.evaluation, run.findings.raised[-_FINDINGS_PER_ENTRY:]
        symptom = f"{evaluation.name} failed" + (
            "" if evaluation.score is None else f" with a score of {evaluation.score:g}"
        )
        data = {
            "scope": run.names.scope,
            "symptom": f"{symptom}; {findings[-1].summary}" if findings else symptom,
            "findings": [self.finding(finding) for finding in findings],
            "evaluations": [self._verdict(verdict) for verdict in run.case.verdicts(run.settings)],
            "independence": basis.why,
            "tokens": run.ledger.tokens,
        }
        self.announce(events.REFLECTION_ENTRY, run, (), data)

    def withdrawn(self, run: Run, decision: Decision) -> None:
        data = {
            "entry_id": _event_id(events.REFLECTION_ENTRY, run, ()),
            "scope": run.names.scope,
            "reason": decision.reason,
            "explanation": decision.explanation,
        }
        self.announce(events.REFLECTION_WITHDRAWN, run, (), data)

    def announce(self, name: str, run: Run, key: tuple[object, ...], data: Mapping[str, Any]) -> None:
        """Emit an event. `key` tells it from the run's other events of that name."""
        trace_id, span_id = run.position
        span = span_hex(span_id if trace_id == run.trace_id else run.case.root_id)
        names = run.names
        event_id = _event_id(name, run, key)
        self._emit(Event(name, event_id, run.end, trace_hex(run.trace_id), span, names.service, names.task_type, data))

    def _verdict(self, verdict: Verdict) -> dict[str, Any]:
        evaluation = verdict.evaluation
        data = {
            "name": evaluation.name,
            "verdict": "pass" if verdict.passed else "fail",
            "score": evaluation.score,
            "pass_mark": evaluation.pass_mark,
            "time": iso_time(evaluation.time),
            "span_id": span_hex(evaluation.span_id),
            "evaluator_type": evaluation.evaluator_type,
            # A person's id is often an e-mail address.
            "evaluator_id": evaluation.evaluator_id and _plain(evaluation.evaluator_id),
            "evaluator_model": evaluation.evaluator_model,
            "independent": verdict.independent,
        }
        if self.redact is not None and evaluation.explanation:
            data["explanation"] = self.redact(evaluation.explanation)
        return data


_plain = Redactor(Content())


def _event_id(name: str, run: Run, key: tuple[object, ...]) -> str:
    return stable_id(name, run.trace_id, *key)
