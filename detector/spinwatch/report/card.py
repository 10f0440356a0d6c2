"""A run's record as people are shown it: priced, and with its findings as they last stood."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import asdict

from spinwatch.model.events import iso_time
from spinwatch.model.findings import Finding, Severity, most_severe_first
from spinwatch.model.runs import Redact, RunRecord
from spinwatch.model.spans import span_hex, trace_hex
from spinwatch.model.timeline import TimelineStep, TranscriptStep
from spinwatch.report.prices import Dollars, cost_of
from spinwatch.settings import Settings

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
    """A finding as it last stood."""

    last: Finding
    raised_at_step: int
    holds: bool

    def example_among(self, steps: Sequence[TimelineStep | TranscriptStep]) -> int | None:
        """The step that shows it best: its tool's latest repeat, or else the nearest to where it was raised."""
        evidence = self.last.evidence
        last_tokens = evidence.since_tokens + self.last.wasted_tokens
        during = [each for each in steps if each.number >= evidence.since_step and each.tokens <= last_tokens]
        repeats = [each for each in during if each.repeat_weight and self.last.signal == "repetition"]
        if own := [each for each in repeats if each.tool == evidence.subject] or repeats:
            return own[-1].number
        return min((each.number for each in during), key=lambda step: abs(step - self.raised_at_step), default=None)

    def to_dict(self) -> dict[str, Any]:
        return {**self.last.to_dict_with_content(), "raised_at_step": self.raised_at_step, "holds": self.holds}


class Card(Struct, frozen=True):
    """A run's record, with what only the settings can say of it."""

    # Its content is redacted, or left out.
    run: RunRecord
    dollars: Dollars | None
    # The multiple of the median that is a cost finding.
    multiple: float

    @classmethod
    def of(cls, run: RunRecord, settings: Settings, redact: Redact | None = None) -> Card:
        """`settings` are those of the run's task type. Without `redact`, the card has no content."""
        return cls(run.redacted(redact), cost_of(run.totals.by_model, settings.prices), settings.cost.multiple)

    @property
    def trace_id(self) -> str:
        return trace_hex(self.run.trace_id)

    @property
    def findings(self) -> list[ShownFinding]:
        """Those that hold now come first."""
        run = self.run
        active = most_severe_first(run.active)
        shown = [ShownFinding(each, run.first_raised(each).step, holds=run.open) for each in active]
        return shown + [ShownFinding(each.last, each.first.step, holds=False) for each in run.episodes]

    @property
    def headline(self) -> ShownFinding | None:
        return next((each for each in self.findings if each.last == self.run.headline), None)

    @property
    def alarms(self) -> dict[int, Severity]:
        """By step: the finding that was raised there."""
        return {finding.step: finding.severity for finding in self.run.findings}

    @property
    def rungs(self) -> dict[int, list[str]]:
        """By step: what a guard did after it."""
        by_step: dict[int, list[str]] = {}
        for each in self.run.interventions:
            by_step.setdefault(each.step, []).append(each.rung)
        return by_step

    @property
    def state_text(self) -> str:
        if self.run.looping:
            return "looping"
        if self.run.open and self.run.findings:
            return "recovered"
        return self.run.state.replace("_", " ")

    @property
    def severity(self) -> Severity | None:
        """That of the findings that hold, or else the highest that the run had."""
        return self.run.severity if self.run.looping else self.run.peak_severity

    @property
    def wasted_dollars(self) -> Dollars | None:
        return self.dollars and self.dollars.share(self.run.totals.wasted_tokens, self.run.tokens.total)

    def link_to_trace(self, template: str) -> str:
        """Fill in `view.trace_url`. The span is the one at which the leading finding was raised, or else the root."""
        headline = self.run.headline
        span_id = headline.span_id if headline else self.run.root_id
        return template.replace("{trace_id}", self.trace_id).replace("{span_id}", span_hex(span_id))

    def to_dict(self, *, timeline: bool) -> dict[str, Any]:
        run = self.run
        headline = run.headline
        wasted_dollars = self.wasted_dollars
        data = {
            "id": str(run.id),
            "trace_id": self.trace_id,
            "state": run.state,
            "state_text": self.state_text,
            "looping": run.looping,
            "severity": self.severity,
            "summary": headline and headline.summary,
            "service": run.service,
            "instance": run.instance,
            "conversation": run.conversation,
            "task_type": run.task_type,
            "started": iso_time(run.start),
            "last_step": iso_time(run.end),
            "steps": run.totals.steps,
            "tokens": run.tokens.total,
            "wasted_tokens": run.totals.wasted_tokens,
            "median": run.median,
            "usd": self.dollars and round(self.dollars.usd, 6),
            "wasted_usd": wasted_dollars and round(wasted_dollars.usd, 6),
            "usd_complete": self.dollars and self.dollars.complete,
            "findings": [each.to_dict() for each in self.findings],
            "gate": None if run.open else {"reason": run.decision.reason, "explanation": run.decision.explanation},
        }
        if timeline:
            data["timeline"] = msgspec.to_builtins(run.timeline.steps())
            data["interventions"] = [asdict(each) for each in run.interventions]
            data["scores"] = msgspec.to_builtins(run.timeline.scores())
        return data
