"""The store's tables, which are the same in SQLite and PostgreSQL. Times are seconds since the epoch, unless named.

Writers take turns, so a table's next `position` is its highest plus one, and positions are committed in order.
"""

from __future__ import annotations

from typing import Any

from sqlalchemy import (
    DDL,
    BigInteger,
    Boolean,
    Column,
    Connection,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    event,
    func,
    select,
    true,
)
from sqlalchemy.dialects import postgresql, sqlite

VERSION = 3
metadata = MetaData()
# Compared by bytes in both databases, so that an index finds a text by its start.
_TEXT = Text().with_variant(Text(collation="C"), "postgresql")
_INTEGER = BigInteger().with_variant(Integer(), "sqlite")


def _key(name: str, kind: Any = _TEXT) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any = _TEXT) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _index(*columns: Column[Any], where: Any = None, unique: bool = False) -> None:
    name = "_".join(["ix", columns[0].table.name, *(column.name for column in columns)])
    Index(name, *columns, unique=unique, sqlite_where=where, postgresql_where=where)


def _sort_columns() -> list[Column[Any]]:
    return [
        _required("flagged", Boolean),
        _required("ended_ms", _INTEGER),
        _required("tokens", _INTEGER),
        _required("wasted_tokens", _INTEGER),
    ]


# Flagged runs while they are open, and every run once it is over. `body` is the RunRecord, as compressed JSON.
runs = Table(
    "runs",
    metadata,
    _key("position", _INTEGER),
    _required("id"),
    _required("trace_id"),
    Column("job_id", _TEXT),
    Column("last_trace_id", _TEXT),
    _required("service"),
    Column("instance", _TEXT),
    _required("task_type"),
    # In lower case.
    Column("conversation", _TEXT),
    Column("response_id", _TEXT),
    _required("state"),
    Column("severity", _TEXT),
    *_sort_columns(),
    _required("looping", Boolean),
    _required("pending", Boolean),
    _required("may_have_written", Boolean),
    # Until the gate has decided: the detector that has the run, and when another may give the run up.
    Column("owner", _TEXT),
    Column("expires", Double),
    # When a detector first wrote it, and when one last did.
    _required("saved", Double),
    _required("updated", Double),
    _required("size", _INTEGER),
    _required("body", LargeBinary),
)
_index(runs.c.id, unique=True)
_index(runs.c.saved)
_index(runs.c.conversation, runs.c.may_have_written, where=runs.c.conversation.is_not(None))
for _column in (runs.c.job_id, runs.c.last_trace_id, runs.c.response_id, runs.c.expires):
    _index(_column, where=_column.is_not(None))
_index(runs.c.looping, runs.c.updated, where=runs.c.looping == true())
for _column in (runs.c.ended_ms, runs.c.tokens):
    _index(runs.c.pending, _column, runs.c.position, where=runs.c.pending == true())

# Each service, task type, tool and so on that a stored run has. A search for part of a name reads only this table.
names = Table("names", metadata, _key("id", _INTEGER), _required("kind"), _required("name"), _required("folded"))
# The runs under each name. It repeats what they are sorted by, so that a page of them is one range of an index.
run_names = Table(
    "run_names", metadata, _key("position", _INTEGER), _key("name", _INTEGER), *_sort_columns(), sqlite_with_rowid=False
)
for _table, _first in ((runs, ()), (run_names, (run_names.c.name,))):
    _by = _table.c
    _index(*_first, _by.flagged, _by.ended_ms, _by.position)
    _index(*_first, _by.flagged, _by.tokens, _by.position)
    _index(*_first, _by.flagged, _by.wasted_tokens, _by.position, where=_by.flagged == true())

# The spans by which a verdict can name a run.
run_spans = Table("run_spans", metadata, _key("position", _INTEGER), _key("span_id", _INTEGER), sqlite_with_rowid=False)
_index(run_spans.c.span_id)
# The rows of verdict files that each run has taken, as digests.
imported = Table("imported", metadata, _key("position", _INTEGER), _key("digest", _INTEGER), sqlite_with_rowid=False)
# Verdicts whose run is still going, or is not here.
waiting = Table(
    "waiting",
    metadata,
    _key("position", _INTEGER),
    _required("trace_id"),
    _required("digest", _INTEGER),
    _required("body", LargeBinary),
)
_index(waiting.c.trace_id, waiting.c.digest, unique=True)

# Sums of the runs for each hour and each day, so that an overview does not read the runs.
tallies = Table(
    "tallies",
    metadata,
    _key("seconds", _INTEGER),
    _key("start", _INTEGER),
    *map(_key, ("service", "task_type", "fingerprint", "model")),
    *map(_required, ("signal", "subject")),
    *(_required(name, _INTEGER) for name in ("runs", "flagged", "tokens", "input", "output", "cached", "cache_writes")),
    sqlite_with_rowid=False,
)

# Entries, withdrawals, handoffs and stop requests. `body` is the event as JSON.
events = Table(
    "events",
    metadata,
    _key("position", _INTEGER),
    *map(_required, ("id", "name", "trace_id", "service")),
    _required("time", Double),
    Column("scope", _TEXT),
    # Of an entry.
    Column("fingerprint", _TEXT),
    Column("tokens", _INTEGER),
    # Of a withdrawal.
    Column("entry_id", _TEXT),
    _required("body"),
)
_index(events.c.id, unique=True)
_index(events.c.trace_id)
_index(events.c.entry_id, where=events.c.entry_id.is_not(None))
# The events that are still owed to the webhook.
outbox = Table(
    "outbox",
    metadata,
    _key("position", _INTEGER),
    _required("trace_id"),
    _required("attempts", _INTEGER),
    _required("due", Double),
)
_index(outbox.c.attempts, outbox.c.position)
_index(outbox.c.trace_id, outbox.c.position)
# Events from a process with no exporters, which the next detector hands to its own.
unannounced = Table("unannounced", metadata, _key("position", _INTEGER))

# What was done to each reflection record. A lesson is a record whose last step accepted it.
record_steps = Table(
    "record_steps", metadata, _key("position", _INTEGER), *map(_required, ("record_id", "trace_id", "body"))
)
_index(record_steps.c.trace_id)
_APPEND_ONLY = {
    "sqlite": [
        f"CREATE TRIGGER steps_no_{verb} BEFORE {verb} ON record_steps "
        "BEGIN SELECT RAISE(ABORT, 'record_steps is append-only'); END"
        for verb in ("update", "delete")
    ],
    "postgresql": [
        "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql "
        "AS 'BEGIN RAISE EXCEPTION ''record_steps is append-only''; END'",
        "CREATE TRIGGER steps_no_change BEFORE UPDATE OR DELETE ON record_steps "
        "FOR EACH ROW EXECUTE FUNCTION refuse_change()",
    ],
}
for _dialect, _statements in _APPEND_ONLY.items():
    for _statement in _statements:
        event.listen(record_steps, "after_create", DDL(_statement).execute_if(dialect=_dialect))  # type: ignore[no-untyped-call]

actions = Table(
    "actions",
    metadata,
    _key("position", _INTEGER),
    *map(_required, ("run", "key", "kind", "who", "note")),
    _required("time", Double),
)
_index(actions.c.run, actions.c.key, unique=True)
# When each guard last asked for a stop. `enclosing` holds span ids, with spaces between them.
guards = Table("guards", metadata, _key("trace_id"), _key("span_id"), _required("enclosing"), _required("time", Double))
_index(guards.c.time)
ended_sessions = Table("ended_sessions", metadata, _key("id"), _required("expires", Double))

# The one with the highest position learned a run last.
baselines = Table(
    "baselines", metadata, _key("service"), _key("task_type"), _required("position", _INTEGER), _required("buckets")
)
notes = Table("notes", metadata, _key("name"), Column("number", _INTEGER), Column("text", _TEXT))


def upsert(db: Connection, table: Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that takes ON CONFLICT, which both databases write alike."""
    return sqlite.insert(table) if db.dialect.name == "sqlite" else postgresql.insert(table)


def insert_new(db: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """Insert the rows whose keys are not there yet."""
    if rows:
        db.execute(upsert(db, table).on_conflict_do_nothing(), rows)


def last_position(db: Connection, table: Table) -> int:
    return int(db.scalar(select(func.max(table.c.position))) or 0)
