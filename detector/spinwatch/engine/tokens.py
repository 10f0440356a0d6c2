"""A run's tokens, with each model call counted once however many spans recorded it."""

from __future__ import annotations

from msgspec import Struct

from spinwatch.model.steps import ModelCall, Step, Usage

_RECENT_CALLS = 6
_PARALLEL_CALLS = 128
CHARS_PER_TOKEN = 4
# Clocks of nested spans disagree by fractions of a millisecond.
_SLACK_SECONDS = 0.002


class Charge(Struct, gc=False):
    """One model call's share of the ledger."""

    parent_id: int
    start: float
    end: float
    model: str | None
    usage: Usage
    estimated: bool
    had_content: bool

    def is_twin_of(self, step: Step, usage: Usage | None) -> bool:
        """Whether one of the two spans lies within the other, and their counts do not disagree."""
        inside = step.start >= self.start - _SLACK_SECONDS and step.end <= self.end + _SLACK_SECONDS
        around = step.start <= self.start + _SLACK_SECONDS and step.end >= self.end - _SLACK_SECONDS
        overlap = step.start < self.end and self.start < step.end
        return (inside or around) and overlap and (self.estimated or usage is None or usage.input == self.usage.input)


class Ledger:
    __slots__ = ("_first", "_last", "_recent", "cached", "calls", "estimated", "input", "output")

    def __init__(self) -> None:
        self.calls = self.input = self.output = self.cached = self.estimated = 0
        self._recent: list[Charge] = []
        # The first and the latest call with a recorded count: the call's number and its usage.
        self._first: tuple[int, Usage] | None = None
        self._last: tuple[int, Usage] | None = None

    @property
    def tokens(self) -> int:
        return self.input + self.output

    def inside(self, span_id: int) -> Charge | None:
        """The latest call that is a direct child of this span."""
        for charge in reversed(self._recent):
            if charge.parent_id == span_id:
                return charge
        return None

    def any_since(self, start: float) -> bool:
        return any(charge.start >= start for charge in self._recent)

    def charge(self, step: Step, call: ModelCall) -> Charge:
        self.calls += 1
        usage = call.usage
        if usage is None:
            usage = self._estimate(call, dropped=step.dropped_attributes)
        else:
            self._last = self.calls, usage
            self._first = self._first or self._last
        had_content = call.text is not None or call.requests_tools
        charge = Charge(step.parent_id, step.start, step.end, call.model, usage, call.usage is None, had_content)
        self._add(charge, 1)
        self._recent.append(charge)
        # Calls that ran side by side all stay, since the spans around them have yet to end.
        while len(self._recent) > _RECENT_CALLS and (
            self._recent[0].end <= step.start or len(self._recent) > _PARALLEL_CALLS
        ):
            del self._recent[0]
        return charge

    def correct(self, charge: Charge, usage: Usage | None) -> None:
        """Replace an estimate with the count that another span recorded."""
        if charge.estimated and usage is not None:
            self._add(charge, -1)
            charge.usage, charge.estimated = usage, False
            self._add(charge, 1)
            self._last = self.calls, usage

    def _add(self, charge: Charge, sign: int) -> None:
        usage = charge.usage
        self.input += sign * usage.input
        self.output += sign * usage.output
        self.cached += sign * usage.cached
        if charge.estimated:
            self.estimated += sign * (usage.input + usage.output)

    def _estimate(self, call: ModelCall, *, dropped: bool) -> Usage:
        if call.failed:
            return Usage()
        if dropped and self._first and self._last:
            # The history that overflowed the span goes on growing as it did before.
            (first_call, first), (last_call, last) = self._first, self._last
            growth = max(last.input - first.input, 0) / max(last_call - first_call, 1)
            return Usage(last.input + round(growth * (self.calls - last_call)), last.output)
        return Usage(call.prompt.characters // CHARS_PER_TOKEN, len(call.text or "") // CHARS_PER_TOKEN)
