"""Put what happened to a run into events. Content enters here only if the user opted in."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from spinwatch.model import events
from spinwatch.model.events import Event, event_about
from spinwatch.model.findings import Finding
from spinwatch.model.handoffs import HandoffData
from spinwatch.model.runs import RunRecord
from spinwatch.model.spans import span_hex, trace_hex
from spinwatch.model.steps import Step
from spinwatch.settings import Content
from spinwatch.text.basics import label, stable_id
from spinwatch.text.redaction import Redactor


class Events:
    """Builds events from runs' records, and hands them to `emit`."""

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
        return finding.redacted(self.redact).to_dict_with_content()

    def detected(self, run: RunRecord, finding: Finding) -> None:
        data = self.finding(finding)
        data["finding_trace_id"] = data.pop("trace_id")
        key = finding.signal, finding.severity, finding.span_id, finding.step
        self.emit(events.LOOP_DETECTED, run, key, {**data, "tokens": run.tokens.total})

    def resolved(self, run: RunRecord, finding: Finding, reason: str) -> None:
        data = {
            "signal": finding.signal,
            "severity": finding.severity,
            "fingerprint": finding.fingerprint,
            "reason": reason,
            "tokens": run.tokens.total,
            "wasted_tokens": run.totals.wasted_tokens,
        }
        self.emit(events.LOOP_RESOLVED, run, (finding.signal, finding.span_id, finding.step), data)

    def handed_off(self, span: Step, handoff: HandoffData, scope: str | None) -> None:
        """`span` is that of the guard's ruling. Its sender may capture more content than this detector does."""
        task_type = label(handoff.task_type) or span.service
        trace_id = trace_hex(span.trace_id)
        data = {**handoff.redacted(self.redact).fields(), "trace_id": trace_id, "task_type": task_type, "scope": scope}
        self.send(
            Event(
                name=events.HANDOFF,
                id=stable_id(events.HANDOFF, span.trace_id, span.span_id),
                time=span.end,
                trace_id=trace_id,
                span_id=span_hex(span.span_id),
                service=span.service,
                task_type=task_type,
                data=data,
            )
        )

    def emit(self, name: str, run: RunRecord, key: tuple[object, ...], data: Mapping[str, Any]) -> None:
        """`key` tells the event from the trace's other events of that name."""
        self.send(event_about(run, name, stable_id(name, run.trace_id, *key), data))
