"""Keep the first record of a trace for a moment, where it may be all that the trace has."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from msgspec import Struct

from spinwatch.bounded import BoundedDict, size_of
from spinwatch.engine.calls.records import Outline, is_same_call, outline_of
from spinwatch.model.steps import Ancestor, Step

_HELD = 2_000
# Past either bound the oldest records leave early. None is lost.
_HELD_BYTES = 32 * 2**20
# How far back a record is looked for by its times alone.
_NEIGHBOURS = 16


class Waiting(NamedTuple):
    """A step, and the known spans above it."""

    step: Step
    ancestors: Sequence[Ancestor]


class _Held(Struct):
    """A place in the queue. `record` is None once it was taken."""

    record: Waiting | None
    outline: Outline
    size: int


class WaitingRecords:
    """The call before a lone call may still come, or another record of it. They leave in the order that they ended."""

    def __init__(self, hold_seconds: float) -> None:
        self._hold_seconds = hold_seconds
        # When each record came and when it ended, in the order of coming.
        self._arrivals: deque[tuple[float, float]] = deque()
        self._by_end: list[tuple[float, int, _Held]] = []
        self.by_trace: dict[int, _Held] = {}
        self._by_id: BoundedDict[str, _Held] = BoundedDict(_HELD)
        self._latest: deque[_Held] = deque(maxlen=_NEIGHBOURS)
        self._numbers = count()
        self._bytes = 0

    def hold(self, step: Step, ancestors: Sequence[Ancestor], now: float) -> None:
        held = _Held(Waiting(step, ancestors), outline_of(step), size_of([step.model, step.tool]))
        self._bytes += held.size
        self._arrivals.append((now, step.end))
        heapq.heappush(self._by_end, (step.end, next(self._numbers), held))
        self.by_trace[step.trace_id] = held
        self._latest.append(held)
        if held.outline.call_id is not None:
            self._by_id.put(held.outline.call_id, held)

    def take_same_call(self, step: Step) -> Waiting | None:
        """Take out another record of this call."""
        new = outline_of(step)
        for held in (self.by_trace.get(new.trace_id), self._by_id.get(new.call_id or ""), *reversed(self._latest)):
            if held is None or held.record is None:
                continue
            resent = (held.outline.trace_id, held.outline.span_id) == (new.trace_id, new.span_id)
            if resent or is_same_call(held.outline, new):
                return self._take(held)
        return None

    def take_first_step(self, trace_id: int) -> Waiting | None:
        """Take out a trace's record if it is not the root, since the trace has turned out to have more."""
        held = self.by_trace.get(trace_id)
        return None if held is None or held.outline.root else self._take(held)

    def release(self, now: float) -> Iterator[Waiting]:
        arrivals = self._arrivals
        while arrivals and (now - arrivals[0][0] >= self._hold_seconds or self._is_overfull):
            _, end = arrivals.popleft()
            while self._by_end and self._by_end[0][0] <= end:
                if (record := self._take(heapq.heappop(self._by_end)[-1])) is not None:
                    yield record

    @property
    def _is_overfull(self) -> bool:
        return len(self._arrivals) > _HELD or self._bytes > _HELD_BYTES

    def _take(self, held: _Held) -> Waiting | None:
        record = held.record
        held.record = None
        self._bytes -= held.size
        held.size = 0
        if self.by_trace.get(held.outline.trace_id) is held:
            del self.by_trace[held.outline.trace_id]
        return record
