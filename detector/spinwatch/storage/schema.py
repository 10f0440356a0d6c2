"""The journal's tables, as the steps that lead from an empty file to each version."""

from __future__ import annotations

import sqlite3

_TO_VERSION_1 = (
    """CREATE TABLE events (position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, name TEXT NOT NULL,
        trace_id TEXT NOT NULL, body TEXT NOT NULL)""",
    "CREATE INDEX events_by_trace ON events (trace_id)",
    # The events that are still owed to the webhook.
    "CREATE TABLE outbox (position INTEGER PRIMARY KEY, attempts INTEGER NOT NULL, due REAL NOT NULL)",
    # What was done to each reflection record.
    """CREATE TABLE history (position INTEGER PRIMARY KEY, record_id TEXT NOT NULL, trace_id TEXT NOT NULL,
        body TEXT NOT NULL)""",
    "CREATE INDEX history_by_trace ON history (trace_id)",
    *(
        f"CREATE TRIGGER no_{verb} BEFORE {verb} ON history BEGIN SELECT RAISE(ABORT, 'history is append-only'); END"
        for verb in ("update", "delete")
    ),
)
_TO_VERSION_2 = (
    "CREATE INDEX outbox_by_turn ON outbox (attempts, position)",
    # `body` is a run's summary as compressed JSON, and `size` the bytes that it takes with its keys.
    """CREATE TABLE runs (position INTEGER PRIMARY KEY AUTOINCREMENT, saved REAL NOT NULL, size INTEGER NOT NULL,
        body BLOB NOT NULL)""",
    # Every way to find or list runs: under one key, they lie in the order of their values.
    """CREATE TABLE run_keys (key INTEGER NOT NULL, value INTEGER NOT NULL, run INTEGER NOT NULL,
        PRIMARY KEY (key, value, run)) WITHOUT ROWID""",
    # The rows of verdict files that each run has taken, as digests.
    "CREATE TABLE imported (run INTEGER NOT NULL, row INTEGER NOT NULL, PRIMARY KEY (run, row)) WITHOUT ROWID",
    # Verdicts whose run is not here, and may still be going.
    """CREATE TABLE waiting (position INTEGER PRIMARY KEY, trace_id TEXT NOT NULL, row INTEGER NOT NULL,
        body BLOB NOT NULL, UNIQUE (trace_id, row))""",
    # Events from a process with no exporters, which the next detector hands to its own.
    "CREATE TABLE unannounced (position INTEGER PRIMARY KEY)",
    """CREATE TABLE actions (position INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT NOT NULL, kind TEXT NOT NULL,
        who TEXT NOT NULL, time REAL NOT NULL, note TEXT NOT NULL)""",
    "CREATE INDEX actions_by_run ON actions (run)",
    "CREATE TABLE notes (name TEXT PRIMARY KEY, value) WITHOUT ROWID",
    "INSERT INTO notes VALUES ('run_bytes', 0), ('unmatched_verdicts', 0), ('gate_settings', NULL)",
)
_STEPS = (_TO_VERSION_1, _TO_VERSION_2)
VERSION = len(_STEPS)


def version_of(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection) -> None:
    """Bring an earlier journal up to date in one transaction, so that a crash leaves it as it was."""
    db.execute("BEGIN IMMEDIATE")
    # Another process may have been first.
    for version, statements in list(enumerate(_STEPS, 1))[version_of(db) :]:
        for statement in statements:
            db.execute(statement)
        db.execute(f"PRAGMA user_version = {version}")
    db.execute("COMMIT")
