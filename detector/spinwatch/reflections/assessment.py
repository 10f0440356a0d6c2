"""Check whether a reflection record is complete enough for review."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from spinwatch.errors import UserError

TRACE_FIELDS = ("id", "scope", "outcome", "observation_status", "evidence")
REFLECTION_FIELDS = ("symptom", "hypothesis", "falsifiable_check", "counterfactual", "proposed_change", "change_scope")
_CHOICES = {
    "outcome": ("failed", "succeeded", "unknown"),
    "observation_status": ("current", "stale"),
    "status": ("not_run", "passed", "failed"),
}


class RecordError(UserError, ValueError):
    """A record that is malformed, or a step that its state does not allow."""


@dataclass(frozen=True, slots=True)
class Assessment:
    """Whether a reflection record is ready for review, and what it needs next."""

    status: str
    reason: str
    next_action: str


def assess_reflection(record: Mapping[str, Any]) -> Assessment:
    """Assess a record as JSON gives it. Raises ValueError for a value of the wrong type or outside its choices."""
    if not isinstance(record, Mapping):
        raise RecordError("a record is a JSON object with trace, reflection and verification")
    trace = _section(record, "trace", TRACE_FIELDS)
    reflection = _section(record, "reflection", REFLECTION_FIELDS)
    check = _section(record, "verification", ("status",))["status"]
    if missing := [f"trace.{name}" for name, value in trace.items() if not value]:
        return Assessment("needs_evidence", f"missing or blank: {', '.join(missing)}", "fill them in from the run")
    if trace["outcome"] == "unknown":
        return Assessment("needs_evidence", "the run's outcome is unknown", "get an independent verdict on the run")
    if trace["outcome"] == "succeeded":
        return Assessment("not_applicable", "the run succeeded", "none: only failures are reflected on")
    if trace["observation_status"] == "stale":
        return Assessment("needs_refresh", "the observation is stale", "reproduce the failure on today's system")
    if missing := [f"reflection.{name}" for name, value in reflection.items() if not value]:
        return Assessment("needs_evidence", f"missing or blank: {', '.join(missing)}", "complete the reflection")
    if reflection["change_scope"] != trace["scope"]:
        reason = f"the change is for {reflection['change_scope']!r}, but the failure was seen in {trace['scope']!r}"
        return Assessment("blocked", reason, "narrow the change to the trace's scope")
    if check == "failed":
        return Assessment("rejected", "the check failed", "drop the hypothesis, or revise it and check again")
    if check != "passed":
        return Assessment("candidate_for_validation", "the check has not run", "run the check and store its result")
    return Assessment("eligible_for_review", "the check passed", "have a named reviewer accept or decline it")


def _section(record: Mapping[str, Any], name: str, fields: tuple[str, ...]) -> dict[str, Any]:
    """A section's fields, trimmed. One that is missing or blank is false."""
    section = {} if record.get(name) is None else record[name]
    if not isinstance(section, Mapping):
        raise RecordError(f"{name} must be a JSON object")
    values = {}
    for field in fields:
        value = section.get(field)
        if field == "evidence" and isinstance(value, list | tuple | Mapping):
            items = value.values() if isinstance(value, Mapping) else value
            value = any(item.strip() if isinstance(item, str) else item not in (None, [], {}) for item in items)
        elif isinstance(value, str):
            value = value.strip()
        elif value is not None:
            raise RecordError(f"{name}.{field} must be text")
        if value and field in _CHOICES and value not in _CHOICES[field]:
            raise RecordError(f"{name}.{field} is {str(value)[:40]!r}; it must be one of {', '.join(_CHOICES[field])}")
        values[field] = value
    return values
