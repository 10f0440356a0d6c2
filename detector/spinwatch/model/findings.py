"""What the engine concludes about a run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct

from spinwatch.model.spans import span_hex, trace_hex
from spinwatch.model.steps import Evaluation

Severity = Literal["warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("warning", "critical")
"""From the lowest to the highest."""
Reason = Literal[
    "admitted", "not_evaluated", "not_independent", "passed", "conflicting", "stale", "unfinished", "no_finding"
]


class Evidence(Struct, frozen=True):
    """Why a signal holds. Only `content` may hold the user's text."""

    kind: str
    # The tool or evaluation that is stuck.
    subject: str
    sentence: str
    # Whether the signal has gone on long enough to be critical by itself.
    prolonged: bool
    since_step: int
    # The run's tokens when it last made progress.
    since_tokens: int
    facts: Mapping[str, Any] = {}
    content: Mapping[str, str] = {}


class Finding(Struct, frozen=True):
    """A signal that holds for a run, at the step where it was raised or escalated."""

    signal: str
    severity: Severity
    trace_id: int
    span_id: int
    step: int
    time: float
    # The run's tokens when the finding was raised, and those among them since the last progress.
    tokens: int
    wasted_tokens: int
    # Equal for runs that are stuck in the same way; made without any content.
    fingerprint: str
    evidence: Evidence

    @property
    def summary(self) -> str:
        if self.signal == "cost" or not self.wasted_tokens:
            return self.evidence.sentence
        return f"{self.evidence.sentence}; {self.wasted_tokens:,} tokens since the last progress"

    def to_dict(self) -> dict[str, Any]:
        """The finding as JSON, without content."""
        evidence = self.evidence
        return {
            "signal": self.signal,
            "severity": self.severity,
            "trace_id": trace_hex(self.trace_id),
            "span_id": span_hex(self.span_id),
            "step": self.step,
            "summary": self.summary,
            "wasted_tokens": self.wasted_tokens,
            "fingerprint": self.fingerprint,
            "evidence": {
                "kind": evidence.kind,
                "subject": evidence.subject,
                "since_step": evidence.since_step,
                **evidence.facts,
            },
        }


class Episode(Struct, frozen=True):
    """A finding that was resolved: as it was first raised, and as it last stood."""

    first: Finding
    last: Finding


def highest(findings: Iterable[Finding]) -> Severity | None:
    return max((finding.severity for finding in findings), key=SEVERITIES.index, default=None)


def most_severe_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -SEVERITIES.index(finding.severity))


class Decision(Struct, frozen=True):
    """The reflection gate's answer."""

    reason: Reason
    explanation: str
    # For an admission: the failure that it rests on, and why its evaluator is independent.
    basis: Evaluation | None = None
    independence: str | None = None

    @property
    def admitted(self) -> bool:
        return self.reason == "admitted"
