"""When an agent's attempts come: side by side, one on the heels of another, or after a rest."""

from __future__ import annotations

import re

from spinwatch.model.steps import ToolCall
from spinwatch.signals.repetition.features import Timing

_READ_CHARS = 200
_NUMBER = re.compile(r"\d{1,9}(?:\.\d{1,9})?")
# A shorter rest is the program's own overhead.
_MIN_REST_SECONDS = 0.9
# A back-off doubles its waits, less their jitter.
_GROWTH = 1.4
_MAX_BATCH = 256
_SPEAKS_OF_WAITING = re.compile(
    r"sleep|slept|wait|pause|delay|yield|duration|interval|second|millis|(?<![a-z])(?:secs?|m?s|time)(?![a-z])", re.I
)


class Pace:
    """One agent's clock."""

    __slots__ = ("_batch", "_busy_until", "_last_attempt", "_usual_rest", "rest")

    def __init__(self) -> None:
        # For how long the agent has only waited since its latest attempt.
        self.rest = 0.0
        self._usual_rest = 0.0
        self._last_attempt: float | None = None
        self._busy_until: float | None = None
        # The calls that the latest model call asked for. None until a model call is seen.
        self._batch: set[int] | None = None

    def work(self, start: float, end: float, *, by_model: bool = False) -> None:
        if by_model:
            self._batch = set()
        if self._busy_until is not None and start > self._busy_until:
            self.rest += start - self._busy_until
        self._busy_until = end

    def overlaps(self, start: float, end: float) -> bool:
        """Spans come in the order that they end, so one that is dated in the future overlaps nothing."""
        return self._last_attempt is not None and start < self._last_attempt <= end

    def attempt(self, start: float, end: float, call: int = 0) -> Timing:
        """`call` is a digest of a tool call. Different ones with no model call between them are one batch."""
        batch = self._batch
        in_batch = bool(call) and (self.overlaps(start, end) or bool(batch and call not in batch))
        if call and batch is not None and len(batch) < _MAX_BATCH:
            if not in_batch:
                batch.clear()
            batch.add(call)
        # A pause anywhere in a cycle counts for every call of that cycle.
        rest = max(self.rest, self._usual_rest)
        gap = 0.0 if self._last_attempt is None else start - self._last_attempt
        backing_off = self.rest >= max(_MIN_REST_SECONDS, _GROWTH * self._usual_rest)
        self._usual_rest = (self._usual_rest + 2 * self.rest) / 3
        self._last_attempt = end
        self.rest = 0.0
        return Timing(in_batch, max(gap, rest), rest, backing_off)


def waited(call: ToolCall, seconds: float) -> bool:
    """Whether a tool took about as long as it was told to wait."""
    if seconds < _MIN_REST_SECONDS or call.failed:
        return False
    arguments = (call.arguments or "")[:_READ_CHARS]
    asked = map(float, _NUMBER.findall(arguments))
    if not any(0.9 * number <= seconds * unit <= 1.3 * number for number in asked for unit in (1, 1_000)):
        return False
    # Otherwise a call for page 1 that takes a second would count.
    return _SPEAKS_OF_WAITING.search(f"{call.name} {arguments} {(call.result or '')[:_READ_CHARS]}") is not None
