"""Hold spans for a moment, and hand each trace's to the pipeline in the order that they ended."""

from __future__ import annotations

import heapq
from collections import deque
from collections.abc import Iterator
from itertools import count, groupby
from typing import Any

from msgspec import Struct

from spinwatch.dialects import evaluations
from spinwatch.dialects.logged_steps import LoggedSteps
from spinwatch.engine.lineage import Lineage, inner_first
from spinwatch.formats.batch import Batch
from spinwatch.model.spans import LogRecord, Span
from spinwatch.runtime.detector import Detector

# What holding one span costs beyond its share of the request's bytes.
_SPAN_BYTES = 1_500
# Logs and spans are sent apart, each every 5 s by default. A logged step waits for the spans around it.
_SPANS_FOLLOW_SECONDS = 6.0


class _HeldRequest(Struct):
    """When one request's spans and evaluations are due to be judged, and how much memory they take until then."""

    due: float
    size: int
    # The time and trace of each item, by time.
    items: list[tuple[float, int]]


class ReorderBuffer:
    """The receiver's buffer before the pipeline. It belongs to whoever holds the detector's lock."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self._pipeline = detector.pipeline
        self._settings = detector.settings.server
        # By trace: a heap of its spans and evaluations.
        self._heaps: dict[int, list[tuple[float, float, int, Span | LogRecord]]] = {}
        self._spans: dict[tuple[int, int], Span] = {}
        self._requests: deque[_HeldRequest] = deque()
        # Logged steps of a stack that also sends spans. They wait longer, for the spans around them.
        self._awaiting_spans: deque[_HeldRequest] = deque()
        self._lineage = Lineage(lambda *key: self._spans.get(key), self._pipeline.reader.ancestor)
        self._logged_steps = LoggedSteps()
        self._arrival_order = count()
        self._bytes = 0

    def add(self, batch: Batch, size: int, now: float) -> None:
        """Hold a request's spans and evaluations. Logged content goes on at once, since it must precede its span."""
        logged = self._logged_steps.spans(batch.logs)
        items = self._hold_spans([*batch.spans, *(span for span in logged if not span.local_parent)])
        for record in batch.logs:
            if record.event.name == evaluations.EVENT:
                items.append(self._hold(record, record.event.time, 0))
            else:
                self._pipeline.add_log(record)
        due = now + self._settings.reorder_seconds
        self._schedule(self._requests, _HeldRequest(due, size, items))
        awaiting_spans = self._hold_spans([span for span in logged if span.local_parent])
        self._schedule(self._awaiting_spans, _HeldRequest(due + _SPANS_FOLLOW_SECONDS, size, awaiting_spans))

    def release(self, now: float) -> bool:
        """Judge the oldest request's spans if they are due or take too much room. Returns whether it did."""
        has_room = self._bytes <= self._settings.max_pending_bytes // 8
        waiting = [requests for requests in (self._requests, self._awaiting_spans) if requests]
        requests = min(waiting, key=lambda each: each[0].due, default=None)
        if requests is None or (requests[0].due > now and has_room):
            return False
        request = requests.popleft()
        self._bytes -= request.size
        for kind, group in groupby(self._take_in_order(request), type):
            items: list[Any] = list(group)
            if kind is Span:
                self._judge(items)
            else:
                for record in items:
                    self._pipeline.add_log(record)
        return True

    def _hold_spans(self, spans: list[Span]) -> list[tuple[float, int]]:
        items = []
        for span in spans:
            if (span.trace_id, span.span_id) in self._spans:
                self._detector.engine.counters.spans += 1
                self._detector.engine.counters.duplicates += 1
                continue
            self._spans[span.trace_id, span.span_id] = span
            items.append(self._hold(span, span.end, inner_first(span)))
        return items

    def _schedule(self, requests: deque[_HeldRequest], request: _HeldRequest) -> None:
        if request.items:
            request.items.sort()
            request.size += _SPAN_BYTES * len(request.items)
            requests.append(request)
            self._bytes += request.size
            self._detector.queued += len(request.items)

    def _hold(self, item: Span | LogRecord, time: float, rank: float) -> tuple[float, int]:
        heapq.heappush(self._heaps.setdefault(item.trace_id, []), (time, rank, next(self._arrival_order), item))
        return time, item.trace_id

    def _take_in_order(self, request: _HeldRequest) -> Iterator[Span | LogRecord]:
        """Remove and yield a request's items, each after the held items of its trace that ended before it."""
        for until, trace_id in request.items:
            heap = self._heaps.get(trace_id)
            while heap and heap[0][0] <= until:
                self._detector.queued -= 1
                yield heapq.heappop(heap)[-1]
            if not heap:
                self._heaps.pop(trace_id, None)

    def _judge(self, spans: list[Span]) -> None:
        self._pipeline.add_spans(spans, self._lineage, self._detector.giving_way)
        for span in spans:
            del self._spans[span.trace_id, span.span_id]
