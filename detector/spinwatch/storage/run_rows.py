"""Read and write the history's runs inside one transaction."""

from __future__ import annotations

import sqlite3
import zlib

import msgspec
from msgspec import Struct

from spinwatch.errors import UserError
from spinwatch.model.runs import RunRecord
from spinwatch.settings.storage import History
from spinwatch.storage.run_keys import keys_of, trace_key

# What SQLite takes beside the bodies, as measured by benchmarks/history.py.
_BYTES_PER_KEY = 28
_BYTES_PER_ROW = 80
# Bounds the time for which one batch holds the journal's lock.
_PRUNED_AT_ONCE = 2_000
_DAY = 86_400
_decode = msgspec.json.Decoder(RunRecord).decode


class StoredRun(Struct, frozen=True):
    """A run, and where the history has it."""

    position: int
    run: RunRecord
    # When it was first stored.
    saved: float


class RunRows:
    """The table of runs, kept in step with its keys and with the count of its bytes."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def at(self, position: int) -> StoredRun:
        body, saved = self._db.execute("SELECT body, saved FROM runs WHERE position = ?", (position,)).fetchone()
        try:
            return StoredRun(position, _decode(zlib.decompress(body)), saved)
        except (zlib.error, ValueError) as error:
            raise UserError(f"run {position} of the journal is damaged ({type(error).__name__})") from None

    def of_trace(self, trace_id: int) -> list[StoredRun]:
        """In the order that they ended."""
        rows = self._db.execute("SELECT run FROM run_keys WHERE key = ? ORDER BY value", (trace_key(trace_id),))
        found = (self.at(position) for (position,) in rows.fetchall())
        return [each for each in found if trace_id in (each.run.trace_id, each.run.last_trace_id)]

    def latest(self, key: int) -> StoredRun | None:
        row = self._db.execute("SELECT run FROM run_keys WHERE key = ? ORDER BY value DESC LIMIT 1", (key,)).fetchone()
        return self.at(row[0]) if row else None

    def save(self, run: RunRecord, before: StoredRun | None, now: float) -> int:
        """Add a run, or replace what was stored of it, and return its position."""
        body = zlib.compress(msgspec.json.encode(run))
        keys = keys_of(run)
        size = len(body) + _BYTES_PER_KEY * len(keys) + _BYTES_PER_ROW
        if before is None:
            position = self._db.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?)", (now, size, body)).lastrowid or 0
            self._count_bytes(size)
        else:
            position = before.position
            self._remove_keys(before)
            self._count_bytes(size - self._size_of(position))
            self._db.execute("UPDATE runs SET size = ?, body = ? WHERE position = ?", (size, body, position))
        self._db.executemany("INSERT OR IGNORE INTO run_keys VALUES (?, ?, ?)", [(*key, position) for key in keys])
        return position

    def needs_pruning(self, limits: History, now: float) -> bool:
        return self._oldest_is_too_old(limits, now) or self._bytes() > limits.max_bytes

    def prune(self, limits: History, now: float) -> int:
        """Remove the oldest runs that are past a limit. Returns how many went for lack of room, before their time."""
        early = 0
        for _ in range(_PRUNED_AT_ONCE):
            if not self.needs_pruning(limits, now):
                break
            early += not self._oldest_is_too_old(limits, now)
            self._remove(*self._db.execute("SELECT position, size FROM runs ORDER BY position LIMIT 1").fetchone())
        return early

    def _oldest_is_too_old(self, limits: History, now: float) -> bool:
        oldest = self._db.execute("SELECT saved FROM runs ORDER BY position LIMIT 1").fetchone()
        return oldest is not None and now - oldest[0] > limits.max_age_days * _DAY

    def _bytes(self) -> int:
        return int(self._db.execute("SELECT value FROM notes WHERE name = 'run_bytes'").fetchone()[0])

    def _remove(self, position: int, size: int) -> None:
        try:
            self._remove_keys(self.at(position))
        except UserError:  # only its body knew its keys
            self._db.execute("DELETE FROM run_keys WHERE run = ?", (position,))
        self._db.execute("DELETE FROM runs WHERE position = ?", (position,))
        self._db.execute("DELETE FROM imported WHERE run = ?", (position,))
        self._count_bytes(-size)

    def _remove_keys(self, stored: StoredRun) -> None:
        rows = [(*key, stored.position) for key in keys_of(stored.run)]
        self._db.executemany("DELETE FROM run_keys WHERE key = ? AND value = ? AND run = ?", rows)

    def _size_of(self, position: int) -> int:
        return int(self._db.execute("SELECT size FROM runs WHERE position = ?", (position,)).fetchone()[0])

    def _count_bytes(self, change: int) -> None:
        self._db.execute("UPDATE notes SET value = value + ? WHERE name = 'run_bytes'", (change,))
