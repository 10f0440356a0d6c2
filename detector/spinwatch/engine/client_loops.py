"""Follow a plain client loop, in which every model call is a trace of its own."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Iterator
from itertools import count

from spinwatch.bounded import BoundedDict
from spinwatch.engine.agents import Lane
from spinwatch.model.steps import Step

_HELD = 2_000
_RUNS_PER_HISTORY = 16


class Stitcher:
    def __init__(self, size: int, hold_seconds: float) -> None:
        self._hold_seconds = hold_seconds
        # When each held call came and when it ended, in the order of coming; and the calls by their end.
        self._came: deque[tuple[float, float]] = deque()
        self._held: list[tuple[float, int, Step]] = []
        self._numbers = count()
        self._awaited: BoundedDict[tuple[str, int], list[tuple[int, Lane]]] = BoundedDict(size)

    def hold(self, step: Step, now: float) -> None:
        """Keep a lone call for a moment. The call before it may still come, or another record of this one."""
        self._came.append((now, step.end))
        heapq.heappush(self._held, (step.end, next(self._numbers), step))

    def release(self, now: float) -> Iterator[Step]:
        while self._came and (now - self._came[0][0] >= self._hold_seconds or len(self._came) > _HELD):
            _, end = self._came.popleft()
            while self._held and self._held[0][0] <= end:
                yield heapq.heappop(self._held)[-1]

    def expect(self, service: str, continuation: int | None, trace_id: int, lane: Lane) -> None:
        """Note how the history of a run's next call will look. Two runs may expect the same."""
        if continuation is not None:
            key = service, continuation
            self._awaited.put(key, [*self._awaited.get(key, ())[1 - _RUNS_PER_HISTORY :], (trace_id, lane)])

    def claim(self, service: str, continues: int | None) -> tuple[int, Lane] | tuple[None, None]:
        """The run whose history a call extends, and its lane. Each expectation is met once."""
        if continues is None or not (runs := self._awaited.get((service, continues))):
            return None, None
        if len(runs) == 1:
            del self._awaited[service, continues]
        return runs.pop(0)
