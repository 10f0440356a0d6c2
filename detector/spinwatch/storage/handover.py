"""What detectors and other processes leave for each other in the journal.

A command that gives a verdict has neither the detector's settings nor its exporters. So the detector leaves its gate
settings, and the command leaves its events and its count of unmatched verdicts.
"""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable
from datetime import datetime

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from spinwatch.model.events import Event
from spinwatch.settings import Settings
from spinwatch.settings.gate import Evaluator

_EVENTS_AT_ONCE = 1_000
_GATE_TABLES = ("gate", "evaluators")
_ENVELOPE = ("id", "trace_id", "span_id", "service", "task_type")


class Handover(Struct, frozen=True):
    """What other processes left for a detector."""

    events: tuple[Event, ...] = ()
    unmatched_verdicts: int = 0


def leave_settings(db: sqlite3.Connection, settings: Settings) -> None:
    """Only what bears on a verdict. The rest holds tokens and addresses."""
    body = msgspec.json.encode(_gate_part(settings))
    db.execute("UPDATE notes SET value = :body WHERE name = 'gate_settings' AND value IS NOT :body", {"body": body})


def settings_in_force(db: sqlite3.Connection, own: Settings) -> Settings:
    """`own` if they say anything about the gate; else with the gate settings of the last detector to store a run."""
    (body,) = db.execute("SELECT value FROM notes WHERE name = 'gate_settings'").fetchone()
    if body is None or _gate_part(own) != _gate_part(Settings()):
        return own
    left = msgspec.json.decode(body, type=Settings)
    evaluators = {name: _as_declared(each) for name, each in left.evaluators.items()}
    return replace(own, gate=left.gate, evaluators=evaluators, tasks=left.tasks)


def leave(db: sqlite3.Connection, event_positions: Iterable[int], unmatched_verdicts: int) -> None:
    db.executemany("INSERT INTO unannounced VALUES (?)", zip(event_positions))
    db.execute("UPDATE notes SET value = value + ? WHERE name = 'unmatched_verdicts'", (unmatched_verdicts,))


def is_waiting(db: sqlite3.Connection) -> bool:
    return bool(db.execute("SELECT 1 FROM unannounced LIMIT 1").fetchone() or _unmatched(db))


def take(db: sqlite3.Connection, *, owed: bool) -> Handover:
    """If the events are `owed` to the webhook, that is noted in the same transaction."""
    query = "SELECT position, body FROM unannounced CROSS JOIN events USING (position) ORDER BY position LIMIT ?"
    rows = db.execute(query, (_EVENTS_AT_ONCE,)).fetchall()
    positions = [(position,) for position, _ in rows]
    db.executemany("DELETE FROM unannounced WHERE position = ?", positions)
    if owed:
        db.executemany("INSERT OR IGNORE INTO outbox VALUES (?, 0, 0)", positions)
    unmatched = _unmatched(db)
    if unmatched:
        db.execute("UPDATE notes SET value = 0 WHERE name = 'unmatched_verdicts'")
    return Handover(tuple(_event(body) for _, body in rows), unmatched)


def _unmatched(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT value FROM notes WHERE name = 'unmatched_verdicts'").fetchone()[0])


def _gate_part(settings: Settings) -> dict[str, object]:
    tasks = {
        task_type: {name: table for name, table in tables.items() if name in _GATE_TABLES}
        for task_type, tables in settings.tasks.items()
        if not tables.keys().isdisjoint(_GATE_TABLES)
    }
    evaluators = {name: _as_stored(each) for name, each in settings.evaluators.items()}
    return {"gate": settings.gate, "evaluators": evaluators, "tasks": tasks}


def _as_stored(evaluator: Evaluator) -> Evaluator:
    """In the journal, `authored_by_agent` is false unless declared true, and `held_out` declares the opposite."""
    held_out = evaluator.held_out or evaluator.authored_by_agent is False
    return replace(evaluator, authored_by_agent=evaluator.authored_by_agent is True, held_out=held_out)


def _as_declared(stored: Evaluator) -> Evaluator:
    return replace(stored, authored_by_agent=stored.authored_by_agent or None)


def _event(body: str) -> Event:
    data = json.loads(body)
    del data["schema_version"]
    envelope = {name: data.pop(name) for name in _ENVELOPE}
    # Half a millisecond keeps the time the same when it is cut to milliseconds again.
    time = datetime.fromisoformat(data.pop("time")).timestamp() + 0.0005
    return Event(name=data.pop("event"), time=time, data=data, **envelope)
