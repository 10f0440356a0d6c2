"""The journal: entries, withdrawals and handoffs, what is still owed to the webhook, and the records' history.

One SQLite file. Every use opens its own connection, so threads, forks and other processes need no care.
"""

from __future__ import annotations

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from spinwatch.errors import UserError
from spinwatch.model import events
from spinwatch.model.events import Event
from spinwatch.settings import Settings

VERSION = 1
FILE_NAME = "journal.sqlite3"
KEPT_EVENTS = frozenset({events.REFLECTION_ENTRY, events.REFLECTION_WITHDRAWN, events.HANDOFF})

_BUSY_SECONDS = 10
_SCHEMA = (
    """CREATE TABLE events (position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL,
        trace_id TEXT NOT NULL, body TEXT NOT NULL)""",
    "CREATE INDEX events_by_trace ON events (trace_id)",
    "CREATE TABLE outbox (position INTEGER PRIMARY KEY, attempts INTEGER NOT NULL, due REAL NOT NULL)",
    """CREATE TABLE history (position INTEGER PRIMARY KEY, record_id TEXT NOT NULL, trace_id TEXT NOT NULL,
        body TEXT NOT NULL)""",
    "CREATE INDEX history_by_trace ON history (trace_id)",
    *(
        f"CREATE TRIGGER no_{verb} BEFORE {verb} ON history BEGIN SELECT RAISE(ABORT, 'history is append-only'); END"
        for verb in ("update", "delete")
    ),
    f"PRAGMA user_version = {VERSION}",
)
_PRUNE = """
DELETE FROM events WHERE position <= ? AND position NOT IN (SELECT position FROM outbox)
    AND trace_id NOT IN (SELECT trace_id FROM history)
"""
# A withdrawal never overtakes its entry.
_NEXT_DUE = """
SELECT position, attempts, body FROM outbox JOIN events AS this USING (position)
WHERE (due <= :now OR due > :now + :horizon) AND NOT EXISTS (
    SELECT 1 FROM events JOIN outbox USING (position) WHERE trace_id = this.trace_id AND position < this.position
) ORDER BY attempts, position LIMIT 1
"""
# No retry is ever put off this long, so a later time means that the clock was set back.
_HORIZON_SECONDS = 3_600


class Journal:
    """The SQLite database in the state folder. Several processes may share it."""

    def __init__(self, folder: str | Path, max_events: int = Settings().limits.max_journal_events) -> None:
        self.path = Path(folder).expanduser() / FILE_NAME
        self._max_events = max_events

    def must_exist(self) -> None:
        if not self.path.is_file():
            raise UserError(f"{self.path}: no journal here; a detector with this state folder writes its first entry")

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sqlite3.Connection]:
        """All of it or nothing. A writer holds the lock from the start, so what it read stays true."""
        if write:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        else:
            self.must_exist()
        try:
            with closing(sqlite3.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None)) as db:
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                self._check_version(db)
                yield db
                db.execute("COMMIT")
        except sqlite3.Error as error:
            raise UserError(f"{self.path}: {error}") from None

    def add(self, event: Event, *, owed: bool = False) -> None:
        """Keep an event once. If it is `owed` to the webhook, that is noted in the same transaction."""
        row = event.id, event.name, event.trace_id, json.dumps(event.to_dict())
        with self.transaction(write=True) as db:
            if db.execute("SELECT 1 FROM events WHERE id = ?", (event.id,)).fetchone():
                return
            position = db.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?)", row).lastrowid or 0
            if owed:
                db.execute("INSERT INTO outbox VALUES (?, 0, 0)", (position,))
            db.execute(_PRUNE, (position - self._max_events,))

    def claim(self, seconds: float) -> tuple[int, int, dict[str, Any]] | None:
        """The next owed event's position, earlier attempts and body. Others leave it alone for `seconds`."""
        if not self.path.is_file():
            return None
        with self.transaction(write=True) as db:
            row = db.execute(_NEXT_DUE, {"now": time.time(), "horizon": _HORIZON_SECONDS}).fetchone()
            if row is None:
                return None
            due = time.time() + min(seconds, _HORIZON_SECONDS)
            db.execute("UPDATE outbox SET attempts = attempts + 1, due = ? WHERE position = ?", (due, row[0]))
            return row[0], row[1], json.loads(row[2])

    def put_off(self, position: int, seconds: float) -> None:
        with self.transaction(write=True) as db:
            db.execute("UPDATE outbox SET due = ? WHERE position = ?", (time.time() + seconds, position))

    def delivered(self, position: int) -> None:
        with self.transaction(write=True) as db:
            db.execute("DELETE FROM outbox WHERE position = ?", (position,))

    def _check_version(self, db: sqlite3.Connection) -> None:
        (version,) = db.execute("PRAGMA user_version").fetchone()
        if version == 0:
            for statement in _SCHEMA:
                db.execute(statement)
        elif version != VERSION:
            raise UserError(f"{self.path} has format version {version} and this release reads {VERSION}; upgrade")
