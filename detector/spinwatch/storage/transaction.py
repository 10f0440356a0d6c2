"""One transaction, and the queries that can be made in it."""

from __future__ import annotations

from msgspec import Struct
from sqlalchemy import Connection, delete, exists, func, select

from spinwatch.storage import schema
from spinwatch.storage.actions import Actions, Guards
from spinwatch.storage.baselines import BaselineRows
from spinwatch.storage.events import Events, Outbox, RecordSteps
from spinwatch.storage.notes import RUN_BYTES, UNMATCHED_VERDICTS, Notes, number_of
from spinwatch.storage.run_lists import RunLists
from spinwatch.storage.runs import Runs
from spinwatch.storage.tallies import Tallies
from spinwatch.storage.waiting import WaitingVerdicts

# Longer than a step takes.
_SHORT_LIVED_SECONDS = 3_600
_STATUS = select(
    select(func.coalesce(func.max(schema.actions.c.position), 0)).scalar_subquery(),
    exists(schema.unannounced.select()),
    number_of(UNMATCHED_VERDICTS),
    number_of(RUN_BYTES),
    select(func.min(schema.runs.c.saved)).scalar_subquery(),
    select(func.min(schema.runs.c.expires)).where(schema.runs.c.expires.is_not(None)).scalar_subquery(),
)


class Status(Struct, frozen=True):
    """Whether there is anything for a detector to read or to do. One query answers that, since each asks often."""

    last_action: int
    has_unannounced: bool
    unmatched_verdicts: int
    run_bytes: int
    # When the oldest run was stored, and when the first open run may be given up.
    oldest: float | None
    first_expiry: float | None


class Transaction:
    """The store's tables, on one connection."""

    def __init__(self, db: Connection) -> None:
        self.db = db
        self.notes = Notes(db)
        self.runs = Runs(db)
        self.lists = RunLists(db)
        self.tallies = Tallies(db)
        self.waiting = WaitingVerdicts(db)
        self.events = Events(db)
        self.outbox = Outbox(db)
        self.record_steps = RecordSteps(db)
        self.actions = Actions(db)
        self.guards = Guards(db)
        self.baselines = BaselineRows(db)

    def status(self) -> Status:
        return Status(*self.db.execute(_STATUS).one())

    def end_session(self, session_id: str, expires: float) -> None:
        schema.insert_new(self.db, schema.ended_sessions, [{"id": session_id, "expires": expires}])

    def session_has_ended(self, session_id: str) -> bool:
        return bool(self.db.scalar(select(exists().where(schema.ended_sessions.c.id == session_id))))

    def delete_expired(self, now: float) -> None:
        """Delete the rows that matter only for a while."""
        self.db.execute(delete(schema.guards).where(schema.guards.c.time < now - _SHORT_LIVED_SECONDS))
        self.db.execute(delete(schema.ended_sessions).where(schema.ended_sessions.c.expires < now))
