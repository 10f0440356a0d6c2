"""Follow a plain client loop, in which every model call is a trace of its own."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator

from spinwatch.bounded import Recent
from spinwatch.engine.lanes import Lane
from spinwatch.model.steps import Step

_HELD = 2_000
_RUNS_PER_HISTORY = 16


class Stitcher:
    def __init__(self, size: int, hold_seconds: float) -> None:
        self._hold_seconds = hold_seconds
        self._held: OrderedDict[tuple[int, int], tuple[float, Step]] = OrderedDict()
        self._awaited: Recent[tuple[str, int], list[tuple[int, Lane]]] = Recent(size)

    def hold(self, step: Step, now: float) -> None:
        """Keep a lone call for a moment: it may be a second record of a call in another trace, which ends later."""
        self._held.setdefault((step.trace_id, step.span_id), (now, step))

    def release(self, now: float) -> Iterator[Step]:
        while self._held:
            since, step = next(iter(self._held.values()))
            if now - since < self._hold_seconds and len(self._held) <= _HELD:
                return
            self._held.popitem(last=False)
            yield step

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
