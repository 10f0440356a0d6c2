"""The journal: entries, withdrawals and handoffs, what is still owed to the webhook, records, runs and actions.

One SQLite file. Every use opens its own connection, so threads, forks and other processes need no care.
"""

from __future__ import annotations

import json
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from spinwatch.errors import UserError
from spinwatch.model import events
from spinwatch.model.events import Event
from spinwatch.settings import Settings
from spinwatch.storage.forks import open_connections
from spinwatch.storage.privacy import make_private, make_state_folder
from spinwatch.storage.schema import VERSION, migrate, version_of

FILE_NAME = "journal.sqlite3"
KEPT_EVENTS = frozenset({events.REFLECTION_ENTRY, events.REFLECTION_WITHDRAWN, events.HANDOFF, events.STOP_REQUESTED})

_BUSY_SECONDS = 10
_PRUNE = """
DELETE FROM events WHERE position <= ? AND position NOT IN (SELECT position FROM outbox) AND position NOT IN unannounced
    AND trace_id NOT IN (SELECT trace_id FROM history)
"""
# A withdrawal never overtakes its entry. The indexes are named, since any other plan reads the whole backlog.
_NEXT_DUE = """
SELECT position, attempts, body FROM outbox INDEXED BY outbox_by_turn CROSS JOIN events AS this USING (position)
WHERE (due <= :now OR due > :now + :horizon) AND NOT EXISTS (
    SELECT 1 FROM events INDEXED BY events_by_trace CROSS JOIN outbox USING (position)
    WHERE trace_id = this.trace_id AND position < this.position
) ORDER BY attempts, outbox.position LIMIT 1
"""
# No retry is ever put off this long, so a later time means that the clock was set back.
_HORIZON_SECONDS = 3_600


class Journal:
    """The SQLite database in the state folder. Several processes may share it."""

    def __init__(
        self,
        folder: str | Path,
        max_events: int = Settings().limits.max_journal_events,
        *,
        busy_seconds: float = _BUSY_SECONDS,
    ) -> None:
        """`busy_seconds` is how long it waits for another process's transaction."""
        self._busy_seconds = busy_seconds
        self.path = Path(folder).expanduser() / FILE_NAME
        self._max_events = max_events

    @property
    def exists(self) -> bool:
        return self.path.is_file()

    def must_exist(self) -> None:
        if not self.exists:
            raise UserError(f"{self.path}: no journal here; a detector with this state folder writes it")

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sqlite3.Connection]:
        """All of it or nothing. A writer holds the lock from the start, so what it read stays true."""
        if write:
            make_state_folder(self.path.parent)
        else:
            self.must_exist()
        try:
            with open_connections.one_more(), closing(self._connect(write=write)) as db:
                db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield db
                db.execute("COMMIT")
        except sqlite3.Error as error:
            raise UserError(f"{self.path}: {error}") from None

    def add(self, event: Event, *, owed: bool = False) -> None:
        """Keep an event once. If it is `owed` to the webhook, that is noted in the same transaction."""
        with self.transaction(write=True) as db:
            self.add_events(db, [event], owed=owed)

    def add_events(self, db: sqlite3.Connection, given: Iterable[Event], *, owed: bool) -> list[int]:
        """As `add`, in the caller's transaction. Returns the positions of those that were new."""
        positions = []
        for event in given:
            if not db.execute("SELECT 1 FROM events WHERE id = ?", (event.id,)).fetchone():
                row = event.id, event.name, event.trace_id, json.dumps(event.to_dict())
                positions.append(db.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?)", row).lastrowid or 0)
        if owed:
            db.executemany("INSERT INTO outbox VALUES (?, 0, 0)", zip(positions))
        # Looking for old events walks over those that must stay, so a large journal does it only now and then.
        if any(position % (self._max_events // 100 + 1) == 0 for position in positions):
            db.execute(_PRUNE, (positions[-1] - self._max_events,))
        return positions

    def claim(self, seconds: float) -> tuple[int, int, dict[str, Any]] | None:
        """The next owed event's position, earlier attempts and body. Others leave it alone for `seconds`."""
        if not self.exists:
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

    def _connect(self, *, write: bool) -> sqlite3.Connection:
        """A connection to the journal in this release's version."""
        with ExitStack() as on_error:
            db = on_error.enter_context(closing(sqlite3.connect(self.path, self._busy_seconds, isolation_level=None)))
            if write:
                make_private(self.path)  # SQLite gives its side files the same rights
            version = version_of(db)
            if version > VERSION:
                raise UserError(f"{self.path} has format version {version} and this release reads {VERSION}; upgrade")
            if version < VERSION and not write:
                # Reading changes nothing, so a backup or a full disk can be read, and an older release goes on.
                copy = sqlite3.connect(":memory:", isolation_level=None)
                db.backup(copy)
                migrate(copy)
                return copy
            if version < VERSION:
                migrate(db)
            on_error.pop_all()
            return db
