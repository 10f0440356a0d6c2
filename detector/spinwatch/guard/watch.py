"""What one guard knows. It belongs to whoever holds the detector's lock."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from spinwatch.guard.attempts import Attempts, Reviews
from spinwatch.guard.handoff import Handoff
from spinwatch.guard.handoff_writer import Stop, shared_family_notes, write_handoff
from spinwatch.guard.ladder import Situation, Spending
from spinwatch.model.findings import Finding, most_severe_first
from spinwatch.model.steps import Ancestor, Step
from spinwatch.runtime.detector import Detector
from spinwatch.settings import Settings
from spinwatch.web.protocol import RunState

_BLIND_CHECKS = 3
_BLIND = (
    "a guard has seen no step or evaluation, so only its time limit works; instrument the agent, and carry the "
    "trace context into threads (contextvars.copy_context().run)"
)


class Watch:
    """Follows the steps below a guard's span, as the detector has judged them."""

    def __init__(self, detector: Detector, span: Step, ancestors: Sequence[Ancestor], reviews: Reviews) -> None:
        self._detector = detector
        self._checks = 0
        self.attempts = Attempts(reviews)
        self._guarded = detector.engine.open_guard(span, ancestors, self.attempts)
        self._section = self._guarded.section
        # The spans around the guard and its latest step, as of the latest check.
        self.enclosing = self._guarded.above
        # The latest that a receiver said of the run. Any thread may set it.
        self.at_receiver: RunState | None = None

    def catch_up(self, ancestors: Sequence[Ancestor]) -> None:
        """Take in the evaluations on the open spans."""
        self._detector.engine.catch_up(self._guarded, ancestors)
        around = (*self._guarded.around_latest_step, *ancestors)
        self.enclosing = list({each.span_id: None for each in around})
        self._checks += 1
        if self._checks == _BLIND_CHECKS and not (self._section.steps or self.attempts.rounds):
            self._detector.errors.once("blind guard", _BLIND)
        if self.attempts.rounds and not self.attempts.asked:
            for note in shared_family_notes(self._section.gate.workers, self.attempts, self._settings):
                self._detector.errors.once(note, note)
        self.attempts.asked = True

    @property
    def tokens(self) -> int:
        return self._section.tokens.total

    @property
    def passed(self) -> bool:
        """Whether the last round was of some work and passed, no evaluator still objects, and no work has followed."""
        rounds = self.attempts.rounds
        if not (rounds and rounds[-1].passed and rounds[-1].is_known):
            return False
        if any(each.passed is False for each in self.attempts.latest.values()):
            return False
        return all(self._section.gate.is_current(each.evaluation) for each in rounds[-1].scores)

    def situation(self, spending: Sequence[Spending], stop_request: str | None) -> Situation:
        section = self._section
        return Situation(self._findings(), section.repeats, section.tokens.calls, spending, stop_request)

    def hand_off(self, stop: Stop) -> tuple[Handoff, str]:
        """The handoff, and its scope."""
        record = replace(self._guarded.record(), active=self._findings())
        return write_handoff(stop, record, self.attempts, self._settings, self._detector.errors), record.scope

    def _findings(self) -> tuple[Finding, ...]:
        """This detector's and the receiver's, and of two for one signal the graver."""
        own = self._guarded.findings()
        there = self.at_receiver
        if there is None:
            return own
        # Spans reach a receiver seconds late. Cost only grows, but any news that it has not seen may end a loop.
        is_current = there.until >= max(self._section.start, self._section.repeats.news_at)
        heard = [each for each in there.findings if is_current or each.signal == "cost"]
        # The cap stands in for a median only where none is known.
        kept = [each for each in own if not (there.median and each.evidence.kind == "above_cap")]
        gravest_last = reversed(most_severe_first([*kept, *heard]))
        return tuple({each.signal: each for each in gravest_last}.values())

    @property
    def _settings(self) -> Settings:
        return self._detector.engine.context.settings_for(self._guarded.task_type)
