"""What people did about runs, and the guards that are there to obey a stop."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from sqlalchemy import ColumnElement, Connection, delete, select

from spinwatch.model.actions import Action, GuardSeen, RunId
from spinwatch.model.spans import span_hex, trace_hex
from spinwatch.storage.schema import actions, guards, insert_new, last_position, upsert
from spinwatch.text.basics import clip, printable

# Actions are labels for calibration too, so they outlive their runs.
_KEPT = 100_000
_MAX_CHARS = 500


class Actions:
    """Lists of actions are in the order that they were stored."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def add(self, given: Collection[Action]) -> list[Action]:
        """Keep each once, and return those that were new."""
        if not given:
            return []
        last = last_position(self._db, actions)
        rows = [
            {
                "position": position,
                "run": str(action.run),
                "key": action.key,
                "kind": action.kind,
                "who": printable(clip(action.by, _MAX_CHARS)),
                "time": action.time,
                "note": printable(clip(action.note, _MAX_CHARS)),
            }
            for position, action in enumerate(given, last + 1)
        ]
        insert_new(self._db, actions, rows)
        self._db.execute(delete(actions).where(actions.c.position <= last - _KEPT))
        return self.since(last)

    def on(self, runs: Iterable[RunId]) -> list[Action]:
        return self._where(actions.c.run.in_(list(map(str, runs))))

    def since(self, position: int = 0) -> list[Action]:
        return self._where(actions.c.position > position)

    def _where(self, condition: ColumnElement[bool]) -> list[Action]:
        return [
            Action(run=run_id, kind=row.kind, by=row.who, time=row.time, note=row.note, key=row.key)
            for row in self._db.execute(select(actions).where(condition).order_by(actions.c.position))
            if (run_id := RunId.parse(row.run)) is not None
        ]


class Guards:
    """The guards that have asked any process for a stop lately."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def add(self, seen: Iterable[GuardSeen]) -> None:
        """One that has left is kept with the time 0, and so goes with the other old rows."""
        rows = [
            {
                "trace_id": trace_hex(guard.trace_id),
                "span_id": span_hex(guard.span_id),
                "enclosing": " ".join(map(span_hex, guard.enclosing)),
                "time": guard.time,
            }
            for guard in seen
        ]
        if rows:
            new = upsert(self._db, guards)
            latest = {"enclosing": new.excluded.enclosing, "time": new.excluded.time}
            self._db.execute(new.on_conflict_do_update(index_elements=["trace_id", "span_id"], set_=latest), rows)

    def in_trace(self, trace_id: int) -> list[GuardSeen]:
        rows = self._db.execute(select(guards).where(guards.c.trace_id == trace_hex(trace_id), guards.c.time > 0))
        return [
            GuardSeen(
                trace_id=trace_id,
                span_id=int(row.span_id, 16),
                enclosing=tuple(int(each, 16) for each in row.enclosing.split()),
                time=row.time,
                remote=True,
            )
            for row in rows
        ]
