"""Follow a client loop: a plain loop around a model's client, in which every call is a trace of its own."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Iterator
from itertools import count

from msgspec import Struct

from spinwatch.bounded import BoundedDict
from spinwatch.engine.agents import Agent
from spinwatch.model.steps import Step

_HELD = 2_000
_RUNS_PER_HISTORY = 16


class Predecessor(Struct, frozen=True):
    """A run that a later call or run may go on from. It is named by its ids, so that it can be forgotten."""

    trace_id: int
    job_id: int
    lead: Agent


class ClientLoops:
    """Puts lone calls in order, and tells whose history each extends."""

    def __init__(self, max_runs: int, hold_seconds: float) -> None:
        self._hold_seconds = hold_seconds
        # When each held call came and when it ended, in the order of coming.
        self._arrivals: deque[tuple[float, float]] = deque()
        # The calls by their end.
        self._held: list[tuple[float, int, Step]] = []
        self._numbers = count()
        self._awaited: BoundedDict[tuple[str, int], list[Predecessor]] = BoundedDict(max_runs)
        self._first_traces: BoundedDict[int, int] = BoundedDict(max_runs)

    def first_trace(self, trace_id: int) -> int:
        """The trace that names the run which this trace is part of."""
        return self._first_traces.get(trace_id, trace_id)

    def has_trace(self, trace_id: int) -> bool:
        return trace_id in self._first_traces

    def hold(self, step: Step, now: float) -> None:
        """Keep a lone call for a moment. The call before it may still come, or another record of this one."""
        self._arrivals.append((now, step.end))
        heapq.heappush(self._held, (step.end, next(self._numbers), step))

    def release(self, now: float) -> Iterator[Step]:
        arrivals = self._arrivals
        while arrivals and (now - arrivals[0][0] >= self._hold_seconds or len(arrivals) > _HELD):
            _, end = arrivals.popleft()
            while self._held and self._held[0][0] <= end:
                yield heapq.heappop(self._held)[-1]

    def join(self, step: Step, continuation: int | None, run: Predecessor) -> None:
        """Note a call's run, and how the history of that run's next call will look. Two runs may expect the same."""
        self._first_traces.put(step.trace_id, run.trace_id)
        if continuation is not None:
            key = step.service, continuation
            others = self._awaited.get(key, [])[1 - _RUNS_PER_HISTORY :]
            self._awaited.put(key, [*others, run])

    def claim(self, service: str, continues: int | None) -> Predecessor | None:
        """The run whose history a call extends. Each expectation is met once."""
        if continues is None or not (runs := self._awaited.get((service, continues))):
            return None
        if len(runs) == 1:
            del self._awaited[service, continues]
        return runs.pop(0)
