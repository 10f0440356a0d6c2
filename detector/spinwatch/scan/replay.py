"""Replay saved telemetry through the pipeline, one trace after another, on the data's own clock."""

from __future__ import annotations

import math
import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from msgspec.structs import replace

from spinwatch.dialects.reader import Reader
from spinwatch.engine.baselines import Buckets, Key
from spinwatch.engine.engine import Engine
from spinwatch.engine.lineage import Lineage
from spinwatch.error_log import ErrorLog
from spinwatch.errors import UserError
from spinwatch.formats.batch import Batch
from spinwatch.model.events import Event
from spinwatch.model.runs import RunRecord
from spinwatch.model.spans import LogRecord, Span
from spinwatch.pipeline import Pipeline
from spinwatch.scan.sorter import Item, Sorter
from spinwatch.settings import Settings
from spinwatch.text.embeddings import similarity_for

# Ended runs wait for this many more before they are reported, since a second record of their calls may follow.
_ENDED_RUNS = 500
# Traces are not replayed in the order of time, so the clock must never make a run be forgotten.
_FOR_EVER = 1e15


@contextmanager
def sorted_input(batches: Iterable[Batch], settings: Settings) -> Iterator[Sorter]:
    sorter = Sorter(Reader(settings))
    try:
        for batch in batches:
            sorter.add(batch)
        yield sorter
    except sqlite3.OperationalError as error:
        raise UserError(f"cannot write temporary data ({error}); set TMPDIR to a folder with more room") from None
    finally:
        sorter.close()


class Replay:
    """One pass over sorted input. Iterating yields each run's record once it is over and the gate has decided."""

    def __init__(
        self,
        sorter: Sorter,
        settings: Settings,
        *,
        emit: Callable[[Event], None] = lambda _: None,
        baselines: Mapping[Key, Buckets] | None = None,
        transcript_chars: int = 0,
    ) -> None:
        self.spans = 0
        self.errors = ErrorLog()
        self._sorter = sorter
        self._records: deque[RunRecord] = deque()
        limits = replace(settings.limits, max_ended_runs=_ENDED_RUNS, late_seconds=_FOR_EVER)
        self._events: deque[Event] = deque()
        self._emit = emit
        self.engine = Engine(
            replace(settings, limits=limits),
            self._events.append,
            similarity=similarity_for(settings),
            on_forget=self._records.append,
            transcript_chars=transcript_chars,
            hold_seconds=math.inf,
        )
        self.engine.baselines.adopt(baselines or {})
        self._pipeline = Pipeline(self.engine, self.errors)
        self._lineage = Lineage(sorter.span, self._pipeline.reader.ancestor)

    def __iter__(self) -> Iterator[RunRecord]:
        for trace_id in self._sorter.traces():
            for time, item in self._sorter.items(trace_id):
                self._pipeline.advance(time)
                self._feed(item)
            self.engine.end_trace(trace_id)
            yield from self._drain()
        self.engine.flush()
        for item in self._sorter.orphan_evaluations():
            self._feed(item)
        self.engine.end_input()
        yield from self._drain()

    def _drain(self) -> Iterator[RunRecord]:
        """Pass on events and finished runs outside the engine, so that a failed write is not counted as its fault."""
        while self._events:
            self._emit(self._events.popleft())
        while self._records:
            yield self._records.popleft()

    def _feed(self, item: Item) -> None:
        if isinstance(item, Span):
            self.spans += 1
            for record in self._sorter.content(item):
                self._pipeline.add_log(record)
            self._pipeline.add_span(item, self._lineage)
        elif isinstance(item, LogRecord):
            self._pipeline.add_log(item)
        else:
            self._pipeline.add_evaluation(item)
