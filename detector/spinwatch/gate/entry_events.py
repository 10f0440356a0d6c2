"""The events that give a run its reflection entry, and withdraw it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from spinwatch.model import events
from spinwatch.model.events import Event, event_about, iso_time
from spinwatch.model.findings import leading
from spinwatch.model.gate import Verdict
from spinwatch.model.runs import RunRecord
from spinwatch.model.spans import span_hex
from spinwatch.text.basics import stable_id

_FINDINGS_PER_ENTRY = 10


def entry_event(run: RunRecord) -> Event:
    """The event of a run's latest entry. A storable record holds only content that may leave."""
    findings = [finding.to_dict_with_content() for finding in run.findings[-_FINDINGS_PER_ENTRY:]]
    data = {
        "scope": run.scope,
        "symptom": _symptom(run),
        "fingerprint": symptom_fingerprint(run),
        "findings": findings,
        "evaluations": [verdict_to_dict(verdict) for verdict in run.verdicts],
        "independence": run.decision.independence,
        "tokens": run.tokens.total,
    }
    if run.entries > 1:
        data["replaces"] = entry_id(run, run.entries - 1)
    return _event(events.REFLECTION_ENTRY, run, data)


def withdrawal_event(run: RunRecord) -> Event:
    data = {
        "entry_id": entry_id(run, run.entries),
        "scope": run.scope,
        "reason": run.decision.reason,
        "explanation": run.decision.explanation,
    }
    return _event(events.REFLECTION_WITHDRAWN, run, data)


def entry_id(run: RunRecord, number: int) -> str:
    """The id of a run's first entry, its second and so on."""
    return stable_id(events.REFLECTION_ENTRY, run.trace_id, *_entry_key(run, number))


def symptom_fingerprint(run: RunRecord) -> str:
    """Equal for failures with one symptom: that of the gravest finding, or else of the check that failed."""
    if run.findings:
        return leading(run.findings).fingerprint
    basis = run.decision.basis
    return check_fingerprint(run.service, run.task_type, basis.name if basis else "")


def fingerprint_of(entry: Mapping[str, Any]) -> str:
    """That of a stored entry. It is computed for one that was stored without it."""
    if "fingerprint" in entry:
        return str(entry["fingerprint"])
    if entry["findings"]:
        gravest = min(entry["findings"], key=lambda each: (each["signal"] == "cost", each["severity"] != "critical"))
        return str(gravest["fingerprint"])
    failed = (each["name"] for each in entry["evaluations"] if each["independent"] and each["verdict"] == "fail")
    return check_fingerprint(entry["service"], entry["task_type"], next(failed, ""))


def check_fingerprint(service: str, task_type: str, name: str) -> str:
    return stable_id(service, task_type, "verdict", name)[:16]


def _entry_key(run: RunRecord, number: int) -> tuple[int, ...]:
    if number > 1:
        return run.job_id, number
    return (run.job_id,) if run.job_id else ()


def _event(name: str, run: RunRecord, data: Mapping[str, Any]) -> Event:
    return event_about(run, name, stable_id(name, run.trace_id, *_entry_key(run, run.entries)), data)


def verdict_to_dict(verdict: Verdict) -> dict[str, Any]:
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


def _symptom(run: RunRecord) -> str:
    parts = []
    if (basis := run.decision.basis) is not None:
        score = "" if basis.score is None else f" with a score of {basis.score:g}"
        parts.append(f"{basis.name} failed{score}")
    if run.findings:
        parts.append(leading(run.findings).summary)
    return "; ".join(parts)
