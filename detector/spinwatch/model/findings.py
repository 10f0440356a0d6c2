"""What the engine concludes about a run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.model.spans import span_hex, trace_hex

Severity = Literal["warning", "critical"]
SEVERITIES: tuple[Severity, ...] = ("warning", "critical")
"""From the lowest to the highest."""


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

    def redacted(self, redact: Callable[[str], str] | None) -> Finding:
        """The finding with its content redacted, or without `redact` left out."""
        content = {name: redact(text) for name, text in self.evidence.content.items()} if redact else {}
        return replace(self, evidence=replace(self.evidence, content=content))

    def to_dict_with_content(self) -> dict[str, Any]:
        """A redacted finding as JSON."""
        data = self.to_dict()
        if self.evidence.content:
            data["content"] = dict(self.evidence.content)
        return data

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
    # That of its `resolved` event. Journal version 2 did not keep it.
    reason: str = ""


class Change(Struct, frozen=True):
    """A finding that was just raised or, if it has a reason, resolved."""

    finding: Finding
    reason: str | None = None


def highest(findings: Iterable[Finding]) -> Severity | None:
    return max((finding.severity for finding in findings), key=SEVERITIES.index, default=None)


def most_severe_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -SEVERITIES.index(finding.severity))


def leading(findings: Iterable[Finding]) -> Finding:
    """The finding that says most. One about cost says only that the run is dear, and not where it is stuck."""
    return min(most_severe_first(findings), key=lambda finding: finding.signal == "cost")
