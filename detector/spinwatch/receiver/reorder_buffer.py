"""Hold spans for a moment, and hand each trace's to the engine in the order that they ended."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Iterator
from itertools import count

from msgspec import Struct

from spinwatch.bounded import BoundedDict
from spinwatch.engine.lineage import lineage
from spinwatch.formats.batch import Batch
from spinwatch.model.spans import Span
from spinwatch.model.steps import Ancestor, Evaluation, Role, Step
from spinwatch.runtime.detector import Detector

# Enclosing spans that were already judged, for children that come later still.
_PASSED = 20_000
# What holding one span costs beyond its share of the request's bytes.
_SPAN_BYTES = 1_500

_Read = tuple[Step, list[Ancestor]] | Evaluation


class _Trace(Struct):
    # By time; among spans that end together, the inner ones come first.
    queue: list[tuple[float, float, int, Span | Evaluation]] = []
    spans: dict[int, Span] = {}


class _Arrival(Struct):
    due: float
    size: int
    # The trace and time of each item, by time.
    items: list[tuple[int, float]]


class ReorderBuffer:
    """Belongs to whoever holds the detector's lock."""

    def __init__(self, detector: Detector) -> None:
        self._detector, self._settings = detector, detector.settings.server
        self._traces: dict[int, _Trace] = {}
        self._arrivals: deque[_Arrival] = deque()
        self._ancestors: BoundedDict[tuple[int, int], Ancestor] = BoundedDict(_PASSED)
        self._numbers = count()
        self._bytes = 0

    def add(self, batch: Batch, size: int, now: float) -> None:
        detector, items = self._detector, []
        for span in batch.spans:
            trace = self._trace(span.trace_id)
            if span.span_id in trace.spans:
                detector.engine.stats.duplicates += 1
                continue
            trace.spans[span.span_id] = span
            heapq.heappush(trace.queue, (span.end, span.root - span.start, next(self._numbers), span))
            items.append((span.trace_id, span.end))
        for log in batch.logs:
            if (evaluation := detector.reader.log(log)) is not None:
                heapq.heappush(self._trace(log.trace_id).queue, (evaluation.time, 0, next(self._numbers), evaluation))
                items.append((log.trace_id, evaluation.time))
        if items:
            size += _SPAN_BYTES * len(items)
            self._arrivals.append(
                _Arrival(now + self._settings.reorder_seconds, size, sorted(items, key=lambda item: item[1]))
            )
            self._bytes += size
            detector.queued += len(items)

    def release(self, now: float) -> bool:
        """Judge the oldest request's spans if they are due or take too much room. Returns whether it did."""
        arrivals = self._arrivals
        if not arrivals or (arrivals[0].due > now and self._bytes <= self._settings.max_pending_bytes // 2):
            return False
        arrival = arrivals.popleft()
        self._bytes -= arrival.size
        # Stage by stage, which the CPU's caches make cheaper than span by span.
        each = self._detector.errors.each
        each("engine", each("engine", self._due(arrival), self._read), self._judge)
        return True

    def _trace(self, trace_id: int) -> _Trace:
        return self._traces.get(trace_id) or self._traces.setdefault(trace_id, _Trace())

    def _due(self, arrival: _Arrival) -> Iterator[Span | Evaluation]:
        """An arrival's items, each after those of its trace that ended before it."""
        for trace_id, until in arrival.items:
            if (trace := self._traces.get(trace_id)) is None:
                continue
            while trace.queue and trace.queue[0][0] <= until:
                self._detector.queued -= 1
                yield heapq.heappop(trace.queue)[-1]
            if not trace.queue:
                del self._traces[trace_id]

    def _read(self, item: Span | Evaluation) -> _Read:
        if isinstance(item, Evaluation):
            return item
        del self._traces[item.trace_id].spans[item.span_id]
        step = self._detector.reader.step(item)
        key = step.trace_id, step.span_id
        if key in self._ancestors or step.identity.role not in (Role.MODEL, Role.TOOL):
            # Without its evaluations, which the engine is about to get.
            self._ancestors.put(key, Ancestor(step.span_id, step.parent_id, step.root, step.start, step.identity))
        return step, lineage(item, self._ancestor)

    def _judge(self, item: _Read) -> None:
        if isinstance(item, Evaluation):
            self._detector.engine.evaluate(item)
        else:
            self._detector.engine.add(*item)

    def _ancestor(self, trace_id: int, span_id: int) -> Ancestor | None:
        known = self._ancestors.get((trace_id, span_id))
        if known is None and (span := self._traces[trace_id].spans.get(span_id)) is not None:
            self._ancestors.put((trace_id, span_id), known := self._detector.reader.ancestor(span))
        return known
