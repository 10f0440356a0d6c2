"""What one guard knows. It lives on the worker's thread."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from spinwatch.engine.run.run import Run
from spinwatch.guard.attempts import Attempts
from spinwatch.guard.handoff import Handoff, as_data
from spinwatch.guard.handoff_writer import Stop, shared_family_notes, write_handoff
from spinwatch.model.events import HANDOFF
from spinwatch.model.findings import Finding, most_severe_first
from spinwatch.model.steps import Ancestor, Evaluation, Step
from spinwatch.report.prices import cost_of
from spinwatch.runtime.detector import Detector

_BLIND_CHECKS = 3
_BLIND = (
    "a guard has seen no step or evaluation, so only its time limit works; instrument the agent, and carry the "
    "trace context into threads (contextvars.copy_context().run)"
)


class Watch:
    """A run of its own for the spans below a guard's, so that guards in one trace do not mix."""

    def __init__(self, detector: Detector, span: Step, ancestors: Sequence[Ancestor]) -> None:
        self._detector = detector
        self._span = span
        self._checks = 0
        self._above = [each.span_id for each in ancestors]
        self._around_latest_step: Sequence[Ancestor] = ()
        # The spans around the guard and around its latest step, as they were at the latest check.
        self.enclosing = self._above
        self.attempts = Attempts()
        self._run = Run(span, detector.engine.context.apart(), history=self.attempts)
        self._run.name_after(span, ancestors)
        # The run as it was at the latest check.
        self.report = self._run.report()

    def add(self, step: Step, ancestors: Sequence[Ancestor]) -> None:
        self._around_latest_step = ancestors
        self._run.add(step, self._since_start(ancestors))

    def evaluate(self, evaluation: Evaluation) -> None:
        ours = evaluation.span_id in (0, *self._above) or self._run.has_span(evaluation.span_id)
        if ours and evaluation.trace_id == self._run.trace_id:
            self._run.evaluate([evaluation])

    def catch_up(self, ancestors: Sequence[Ancestor]) -> None:
        """Take in the evaluations on the open spans, and bring the report up to date."""
        self._run.catch_up(self._since_start(ancestors))
        self.report = self._run.report()
        self.attempts.asked = True
        self.enclosing = list(dict.fromkeys(each.span_id for each in (*self._around_latest_step, *ancestors)))
        self._checks += 1
        if self._checks == _BLIND_CHECKS and not (self.report.steps or self.report.evaluations):
            self._detector.errors.once("blind guard", _BLIND)
        for note in shared_family_notes(self.report, self.attempts):
            self._detector.errors.once(note, note)

    @property
    def passed(self) -> bool:
        """Whether the last round passed, no evaluator still objects, and no work has followed."""
        rounds = self.attempts.rounds
        if not (rounds and rounds[-1].passed) or any(each.passed is False for each in self.attempts.latest.values()):
            return False
        return all(self._run.is_current(each.evaluation) for each in rounds[-1].scores)

    @property
    def findings(self) -> list[Finding]:
        """Those that hold now, the most severe first."""
        return most_severe_first(self.report.active)

    def hand_off(self, stop: Stop) -> Handoff:
        """Make the handoff, and emit its event."""
        dollars = self._detector.errors.attempt("prices", cost_of, self.report.by_model, self.report.settings.prices)
        handoff = write_handoff(stop, self.report, self.attempts, dollars)
        events = self._detector.engine.events
        data = as_data(handoff, events.redact or (lambda _: None))
        events.emit(HANDOFF, self.report, (self._span.span_id,), {**data, "scope": self.report.scope})
        return handoff

    def _since_start(self, ancestors: Sequence[Ancestor]) -> list[Ancestor]:
        """A span above the guard's may carry evaluations of earlier work."""
        start = self._span.start
        return [
            replace(each, evaluations=tuple(given for given in each.evaluations if given.time >= start))
            for each in ancestors
        ]
