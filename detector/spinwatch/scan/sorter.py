"""Put telemetry in the order of its replay. A private SQLite database spills it to disk, so memory stays flat."""

from __future__ import annotations

import pickle
import sqlite3
from collections.abc import Iterator
from typing import Any

import xxhash

from spinwatch.dialects import evaluations
from spinwatch.dialects.logged_steps import LoggedSteps
from spinwatch.dialects.reader import LOG_EVENTS, Reader
from spinwatch.engine.lineage import inner_first
from spinwatch.formats.batch import Batch
from spinwatch.model.spans import LogRecord, Span
from spinwatch.model.steps import Evaluation

_SCHEMA = """
PRAGMA journal_mode = OFF;
PRAGMA cache_size = -16000;
CREATE TABLE traces (position INTEGER PRIMARY KEY, trace BLOB UNIQUE, spans INTEGER, time REAL);
CREATE TABLE items (trace BLOB, key BLOB, time REAL, rank REAL, data BLOB, UNIQUE (trace, key));
CREATE TABLE content (trace BLOB, span BLOB, key BLOB, data BLOB, UNIQUE (trace, span, key));
CREATE INDEX in_order ON items (trace, time, rank);
"""
_SEEN = """
INSERT INTO traces (trace, spans, time) VALUES (?, ?, ?)
ON CONFLICT (trace) DO UPDATE SET spans = spans + excluded.spans, time = max(time, excluded.time)
"""

Item = Span | LogRecord | Evaluation


class Sorter:
    """A scan's buffer before the pipeline: all of its input, by trace and then by time."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._logged_steps = LoggedSteps()
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)
        self._has_content = False
        self.spans = 0

    def close(self) -> None:
        self._db.close()

    def add(self, batch: Batch) -> None:
        for span in (*batch.spans, *self._logged_steps.spans(batch.logs)):
            if self._insert(span, span.end, rank=inner_first(span)):
                self.spans += 1
                self._db.execute(_SEEN, (_key(span.trace_id), 1, span.end))
                for evaluation in self._reader.step(span).evaluations if span.links else ():
                    if evaluation.trace_id != span.trace_id:
                        self._insert(evaluation, evaluation.time)
        for log in batch.logs:
            if log.event.name == evaluations.EVENT:
                self._insert(log, log.event.time)
            elif log.event.name in LOG_EVENTS and log.span_id:
                self._has_content = True
                data = pickle.dumps(log)
                row = _key(log.trace_id), log.span_id.to_bytes(8), xxhash.xxh3_128_digest(ascii(log).encode()), data
                self._db.execute("INSERT OR IGNORE INTO content VALUES (?, ?, ?, ?)", row)

    def traces(self) -> Iterator[int]:
        """The trace ids, in the order in which they first appeared.

        Traces of one span may be the calls of one client loop, so among themselves they go by time.
        """
        lone = self._db.execute("SELECT trace FROM traces WHERE spans = 1 ORDER BY time, position")
        for trace, spans in self._db.execute("SELECT trace, spans FROM traces ORDER BY position"):
            yield int.from_bytes(lone.fetchone()[0] if spans == 1 else trace)

    def orphan_evaluations(self) -> Iterator[Item]:
        """Evaluations whose trace is not in the input. They may name their target in another way."""
        rows = self._db.execute("SELECT data FROM items WHERE trace NOT IN (SELECT trace FROM traces) ORDER BY time")
        return (_load(data) for (data,) in rows)

    def items(self, trace_id: int) -> Iterator[tuple[float, Item]]:
        """A trace's spans and evaluations, with their times and in that order."""
        query = "SELECT time, data FROM items WHERE trace = ? ORDER BY time, rank, rowid"
        return ((time, _load(data)) for time, data in self._db.execute(query, (_key(trace_id),)))

    def content(self, span: Span) -> list[LogRecord]:
        if not self._has_content:
            return []
        query = "SELECT data FROM content WHERE trace = ? AND span = ? ORDER BY rowid"
        logs = [_load(data) for (data,) in self._db.execute(query, (_key(span.trace_id), span.span_id.to_bytes(8)))]
        return sorted(logs, key=lambda log: log.event.time)

    def span(self, trace_id: int, span_id: int) -> Span | None:
        query = "SELECT data FROM items WHERE trace = ? AND key = ?"
        row = self._db.execute(query, (_key(trace_id), span_id.to_bytes(8))).fetchone()
        return None if row is None else _load(row[0])

    def _insert(self, item: Item, time: float, rank: float = 0) -> bool:
        """Returns whether the item is new."""
        key = item.span_id.to_bytes(8) if isinstance(item, Span) else xxhash.xxh3_128_digest(ascii(item).encode())
        row = _key(item.trace_id), key, time, rank, pickle.dumps(item)
        return self._db.execute("INSERT OR IGNORE INTO items VALUES (?, ?, ?, ?, ?)", row).rowcount > 0


def _key(trace_id: int) -> bytes:
    return trace_id.to_bytes(16)


def _load(data: bytes) -> Any:
    return pickle.loads(data)  # noqa: S301 - this process wrote it, to a database that no other can open
