"""What one guard knows. It lives on the worker's thread."""

from __future__ import annotations

from collections.abc import Sequence

from spinwatch.guard.attempts import Attempts, Reviews
from spinwatch.guard.handoff import Handoff, as_data
from spinwatch.guard.handoff_writer import Stop, shared_family_notes, write_handoff
from spinwatch.model.events import HANDOFF
from spinwatch.model.findings import Finding, most_severe_first
from spinwatch.model.steps import Ancestor, Step
from spinwatch.report.prices import cost_of
from spinwatch.runtime.detector import Detector
from spinwatch.settings import Settings

_BLIND_CHECKS = 3
_BLIND = (
    "a guard has seen no step or evaluation, so only its time limit works; instrument the agent, and carry the "
    "trace context into threads (contextvars.copy_context().run)"
)


class Watch:
    """Follows the steps below a guard's span, as the detector has judged them."""

    def __init__(self, detector: Detector, span: Step, ancestors: Sequence[Ancestor], reviews: Reviews) -> None:
        self._detector = detector
        self._span = span
        self._checks = 0
        self.attempts = Attempts(reviews)
        self._guarded = detector.engine.open_guard(span, ancestors, self.attempts)
        # As they were at the latest check: the spans around the guard and its latest step, and the steps below it.
        self.enclosing = self._guarded.above
        self.record = self._guarded.record()

    def catch_up(self, ancestors: Sequence[Ancestor]) -> None:
        """Take in the evaluations on the open spans, and bring the record up to date."""
        self.record = self._detector.engine.check_guard(self._guarded, ancestors)
        self.attempts.asked = True
        around = (*self._guarded.around_latest_step, *ancestors)
        self.enclosing = list(dict.fromkeys(each.span_id for each in around))
        self._checks += 1
        if self._checks == _BLIND_CHECKS and not (self.record.totals.steps or self.record.totals.evaluations):
            self._detector.errors.once("blind guard", _BLIND)
        for note in shared_family_notes(self.record, self.attempts, self._settings):
            self._detector.errors.once(note, note)

    @property
    def passed(self) -> bool:
        """Whether the last round passed, no evaluator still objects, and no work has followed."""
        rounds = self.attempts.rounds
        if not (rounds and rounds[-1].passed) or any(each.passed is False for each in self.attempts.latest.values()):
            return False
        return all(self._guarded.section.gate.is_current(each.evaluation) for each in rounds[-1].scores)

    @property
    def findings(self) -> list[Finding]:
        """Those that hold now, the most severe first."""
        return most_severe_first(self.record.active)

    def hand_off(self, stop: Stop) -> Handoff:
        """Make the handoff, and emit its event."""
        dollars = self._detector.errors.attempt("prices", cost_of, self.record.totals.by_model, self._settings.prices)
        handoff = write_handoff(stop, self.record, self.attempts, self._settings, dollars)
        events = self._detector.engine.events
        data = as_data(handoff, events.redact or (lambda _: None))
        events.emit(HANDOFF, self.record, (self._span.span_id,), {**data, "scope": self.record.scope})
        return handoff

    @property
    def _settings(self) -> Settings:
        return self._detector.engine.context.settings_for(self.record.task_type)
