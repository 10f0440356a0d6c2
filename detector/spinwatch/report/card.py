"""One run as people are shown it, whether it is open, in the history or in a scanned file."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from spinwatch.engine.publishing.board import leading
from spinwatch.engine.report import RunReport
from spinwatch.engine.run.timeline import Timeline
from spinwatch.engine.run.tokens import Tokens
from spinwatch.engine.summary import RunSummary
from spinwatch.model.actions import RunId
from spinwatch.model.events import iso_time
from spinwatch.model.findings import Decision, Episode, Finding, Severity, highest, most_severe_first
from spinwatch.model.spans import trace_hex
from spinwatch.report.prices import Dollars, cost_of
from spinwatch.settings import Settings

State = Literal["open", "finished", "cut_off"]
"""A run is cut off if it was given up, evicted or shut down before it was seen to finish."""
Redact = Callable[[str], str]
ACTION_TEXTS = {
    "stop": "asked for a stop",
    "picked_up": "stopped the run",
    "acknowledge": "acknowledged it",
    "false_alarm": "called it a false alarm",
    "confirm": "confirmed the loop",
    "reopen": "took the mark back",
}
"""What follows a name in the record of a run's actions."""


class ShownFinding(Struct, frozen=True):
    """A finding as it last stood. Its content is redacted, or left out."""

    last: Finding
    raised_at_step: int
    holds: bool

    def to_dict(self) -> dict[str, Any]:
        data = {**self.last.to_dict(), "raised_at_step": self.raised_at_step, "holds": self.holds}
        if self.last.evidence.content:
            data["content"] = dict(self.last.evidence.content)
        return data


class RunCard(Struct, frozen=True, kw_only=True):
    """All that a page or the API says of one run."""

    id: RunId
    state: State
    service: str
    instance: str | None
    conversation: str | None
    task_type: str
    start: float
    end: float
    steps: int
    tokens: Tokens
    wasted_tokens: int
    dollars: Dollars | None
    # Tokens with the cached ones weighted, the task type's median of that, and the multiple that is a finding.
    cost: float
    median: float | None
    multiple: float
    # Those that hold now come first.
    findings: tuple[ShownFinding, ...]
    # By step: the finding that was raised there.
    alarms: Mapping[int, Severity]
    # None until the gate has decided.
    decision: Decision | None
    timeline: Timeline

    @property
    def trace_id(self) -> str:
        return trace_hex(self.id.trace_id)

    @property
    def headline(self) -> Finding | None:
        """The finding that says most, among those that hold if any do."""
        holding = [each.last for each in self.findings if each.holds]
        findings = holding or [each.last for each in reversed(self.findings)]
        return leading(findings) if findings else None

    @property
    def looping(self) -> bool:
        return any(each.holds for each in self.findings)

    @property
    def state_text(self) -> str:
        if self.looping:
            return "looping"
        if self.state == "open" and self.findings:
            return "recovered"
        return self.state.replace("_", " ")

    @property
    def severity(self) -> Severity | None:
        """That of the findings that hold, or else the highest that the run had."""
        return highest(each.last for each in self.findings if each.holds or not self.looping)

    @property
    def wasted_dollars(self) -> Dollars | None:
        return self.dollars and self.dollars.share(self.wasted_tokens, self.tokens.total)

    def to_dict(self, *, timeline: bool) -> dict[str, Any]:
        headline = self.headline
        decision = self.decision
        wasted_dollars = self.wasted_dollars
        data = {
            "id": str(self.id),
            "trace_id": self.trace_id,
            "state": self.state,
            "state_text": self.state_text,
            "looping": self.looping,
            "severity": self.severity,
            "summary": headline and headline.summary,
            "service": self.service,
            "instance": self.instance,
            "conversation": self.conversation,
            "task_type": self.task_type,
            "started": iso_time(self.start),
            "last_step": iso_time(self.end),
            "steps": self.steps,
            "tokens": self.tokens.total,
            "wasted_tokens": self.wasted_tokens,
            "median": self.median,
            "usd": self.dollars and round(self.dollars.usd, 6),
            "wasted_usd": wasted_dollars and round(wasted_dollars.usd, 6),
            "usd_complete": self.dollars and self.dollars.complete,
            "findings": [each.to_dict() for each in self.findings],
            "gate": decision and {"reason": decision.reason, "explanation": decision.explanation},
        }
        if timeline:
            data["timeline"] = msgspec.to_builtins(self.timeline.steps())
            data["scores"] = msgspec.to_builtins(self.timeline.scores())
        return data


def card_of_report(run: RunReport, settings: Settings, redact: Redact | None, *, is_open: bool) -> RunCard:
    """Without `redact`, the card has no content."""
    return RunCard(
        id=RunId(run.trace_id, run.job_id),
        state="open" if is_open else _ending(run.finished),
        service=run.service,
        instance=run.instance,
        conversation=run.conversation,
        task_type=run.task_type,
        start=run.start,
        end=run.end,
        steps=run.steps,
        tokens=run.tokens,
        wasted_tokens=run.wasted_tokens,
        dollars=cost_of(run.by_model, settings.prices),
        cost=run.cost,
        median=run.median,
        multiple=run.settings.cost.multiple,
        findings=(*_holding(run, redact, is_open=is_open), *_resolved(run.episodes, redact)),
        alarms={finding.step: finding.severity for finding in run.findings},
        decision=None if is_open else run.decision,
        timeline=run.timeline,
    )


def card_of_summary(run: RunSummary, settings: Settings, redact: Redact | None) -> RunCard:
    """`settings` are those of the run's task type."""
    totals = run.totals
    return RunCard(
        id=RunId(run.trace_id, run.job_id),
        state=_ending(run.finished),
        service=run.service,
        instance=run.instance,
        conversation=run.conversation,
        task_type=run.task_type,
        start=run.start,
        end=run.end,
        steps=totals.steps,
        tokens=totals.tokens,
        wasted_tokens=totals.wasted_tokens,
        dollars=cost_of(totals.by_model, settings.prices),
        cost=run.cost,
        median=run.median,
        multiple=settings.cost.multiple,
        findings=tuple(_resolved(run.episodes, redact)),
        alarms={finding.step: finding.severity for finding in run.findings},
        decision=run.decision,
        timeline=run.timeline,
    )


def _ending(finished: bool) -> State:
    return "finished" if finished else "cut_off"


def _holding(run: RunReport, redact: Redact | None, *, is_open: bool) -> Iterable[ShownFinding]:
    for finding in most_severe_first(run.active):
        since = finding.evidence.since_step
        steps = (each.step for each in run.findings if each.signal == finding.signal and each.step >= since)
        yield ShownFinding(_shown(finding, redact), min(steps, default=finding.step), holds=is_open)


def _resolved(episodes: Iterable[Episode], redact: Redact | None) -> Iterable[ShownFinding]:
    return (ShownFinding(_shown(each.last, redact), each.first.step, holds=False) for each in episodes)


def _shown(finding: Finding, redact: Redact | None) -> Finding:
    evidence = finding.evidence
    content = {name: redact(text) for name, text in evidence.content.items()} if redact else {}
    return replace(finding, evidence=replace(evidence, content=content))
