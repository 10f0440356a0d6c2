"""Notice telemetry from which no run comes, so that silence is never taken for health."""

from __future__ import annotations

from msgspec.structs import replace

from spinwatch.bounded import BoundedDict
from spinwatch.engine.attribution import is_unread
from spinwatch.engine.publishing import Counters
from spinwatch.model.steps import Step

_TRACES = 2_000
# A few such spans may come before the first step that can be read.
_UNREAD_SPANS = 6
# A process may serve other requests for a while before its first agent runs.
_SPANS_WITHOUT_STEPS = 10
_SECONDS_WITHOUT_STEPS = 60.0


class UnreadSpans:
    """Watches the spans that belong to no run."""

    def __init__(self, counters: Counters) -> None:
        self._counters = counters
        self._unread: BoundedDict[int, list[Step]] = BoundedDict(_TRACES)
        self._first_span_at: float | None = None

    def before_run(self, step: Step) -> list[Step] | None:
        """Once a trace has shown enough of an agent to be reported as a run that cannot be seen: its earlier signs."""
        earlier = self._unread.get(step.trace_id, [])
        signs = len(earlier) + is_unread(step)
        if signs >= _UNREAD_SPANS or (signs and step.root):
            self._unread.pop(step.trace_id, None)
            return earlier
        if is_unread(step):
            self._unread.put(step.trace_id, [*earlier, replace(step, tool=None, evaluations=())])
        return None

    def advance(self, now: float) -> None:
        if self._counters.steps or not self._counters.spans:
            return
        if self._first_span_at is None:
            self._first_span_at = now
        if now - self._first_span_at >= _SECONDS_WITHOUT_STEPS:
            self.check()

    def check(self) -> None:
        """Count the blind spot, once, if there have been spans but no step."""
        counters = self._counters
        explained = counters.steps or counters.blind["no_steps"] or counters.blind["unknown_dialect"]
        if not explained and counters.spans >= _SPANS_WITHOUT_STEPS:
            counters.add_blind_spot("no_steps", None)
