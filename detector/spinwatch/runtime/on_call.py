"""The actions that are in force and the guards that obey them, in memory, so that no check waits for the store."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Iterable

from msgspec.structs import replace

from spinwatch.bounded import BoundedDict
from spinwatch.model.actions import Action, GuardSeen, RunId

# Twice the default bound on open runs, so that a script may mark them all in an outage.
RUNS_WITH_ACTIONS = 20_000
# Beside its stop, which is always kept. The store has them all.
_MARKS_OF_A_RUN = 20
_GUARDS = 10_000
# A guard that keeps asking is written to the store only this often.
_REPORT_SECONDS = 5.0

_GuardKey = tuple[int, int]
"""A guard's trace and span."""


class ActionsInForce:
    """The latest actions of every process that shares the store. Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_run: BoundedDict[RunId, tuple[Action, ...]] = BoundedDict(RUNS_WITH_ACTIONS)
        # Grows with every action, so that a guard can tell cheaply that there is no new one.
        self.version = 0

    def on(self, run: RunId) -> tuple[Action, ...]:
        """Oldest first."""
        with self._lock:
            return self._by_run.get(run, ())

    def add(self, actions: Iterable[Action]) -> None:
        """One that is known already moves to the end, so that every process comes to the store's order."""
        for action in actions:
            with self._lock:
                known = [each for each in self._by_run.get(action.run, ()) if each.key != action.key]
                marks = [each for each in known if each.kind not in ("stop", "picked_up")]
                if len(marks) >= _MARKS_OF_A_RUN:
                    known.remove(marks[0])
                self._by_run.put(action.run, (*known, action))
                self.version += 1


class GuardsSeen:
    """The guards that have asked this process for a stop. Any thread may call it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_trace: dict[int, dict[int, GuardSeen]] = {}
        # In the order that they last asked: the time of each that the store has, or 0.
        self._reported: OrderedDict[_GuardKey, float] = OrderedDict()
        self._news: BoundedDict[_GuardKey, GuardSeen] = BoundedDict(_GUARDS)

    def add(self, guard: GuardSeen) -> None:
        """A guard in another process never says that it has gone, so the one that asked longest ago makes room.

        If that one is still there, its next check adds it again, and gives it any stop.
        """
        key = guard.trace_id, guard.span_id
        with self._lock:
            in_trace = self._by_trace.setdefault(guard.trace_id, {})
            before = in_trace.get(guard.span_id)
            in_trace[guard.span_id] = guard
            reported = self._reported[key] = self._reported.pop(key, 0.0)
            if guard.time - reported >= _REPORT_SECONDS or before is None or before.enclosing != guard.enclosing:
                self._news.put(key, guard)
            if len(self._reported) > _GUARDS:
                self._forget(next(iter(self._reported)))

    def remove(self, trace_id: int, span_id: int) -> None:
        key = trace_id, span_id
        with self._lock:
            if self._reported.get(key):
                self._news.put(key, replace(self._by_trace[trace_id][span_id], time=0.0))
            else:
                self._news.pop(key, None)
            if key in self._reported:
                self._forget(key)

    def in_trace(self, trace_id: int) -> list[GuardSeen]:
        with self._lock:
            return list(self._by_trace.get(trace_id, {}).values())

    def take_news(self) -> list[GuardSeen]:
        """What the store should hear. A guard that has left has the time 0."""
        with self._lock:
            news = dict(self._news)
            self._news.clear()
            self._reported.update((key, guard.time) for key, guard in news.items() if key in self._reported)
        return list(news.values())

    def _forget(self, key: _GuardKey) -> None:
        trace_id, span_id = key
        del self._reported[key]
        del self._by_trace[trace_id][span_id]
        if not self._by_trace[trace_id]:
            del self._by_trace[trace_id]
