"""Entries, withdrawals, handoffs and stop requests; those still owed to the webhook; and the steps of records."""

from __future__ import annotations

import json
import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, delete, exists, func, insert, or_, select, update

from spinwatch.gate.entry_events import fingerprint_of
from spinwatch.model.events import REFLECTION_ENTRY, Event
from spinwatch.model.spans import trace_hex
from spinwatch.storage.runs import bounded
from spinwatch.storage.schema import events, insert_new, last_position, outbox, record_steps, unannounced
from spinwatch.text.basics import printable

Body = dict[str, Any]
"""An event, or a record's step, as JSON."""

_AT_ONCE = 1_000
_ENVELOPE = ("id", "trace_id", "span_id", "service", "task_type")
# No retry is ever put off this long, so a later time means that the clock was set back.
_HORIZON_SECONDS = 3_600
_earlier = outbox.alias("earlier")
# A withdrawal never overtakes its entry.
_NEXT_DUE = (
    select(outbox.c.position, outbox.c.attempts)
    .where(or_(outbox.c.due <= bindparam("now"), outbox.c.due > bindparam("horizon")))
    .where(~exists().where(_earlier.c.trace_id == outbox.c.trace_id, _earlier.c.position < outbox.c.position))
    .order_by(outbox.c.attempts, outbox.c.position)
    .limit(1)
)
_HAS_RECORD = events.c.trace_id.in_(select(record_steps.c.trace_id))


class EntryGroup(NamedTuple):
    """The standing entries of one scope that have one fingerprint."""

    scope: str
    fingerprint: str
    entries: int
    tokens: int
    latest: Body


class Events:
    """The events that are kept. Lists of them are in the order that they were stored."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def add(self, bodies: Iterable[Body], *, owed: bool = False, announced: bool = True) -> list[int]:
        """Keep each event once, and return the positions of those that were new.

        If they are `owed`, they wait for the webhook. Unless `announced`, a detector will hand them to its exporters.
        """
        new = {body["id"]: body for body in bodies}
        if not new:
            return []
        for known in self._db.scalars(select(events.c.id).where(events.c.id.in_(new))):
            del new[known]
        rows = [event_row(*each) for each in enumerate(new.values(), last_position(self._db, events) + 1)]
        insert_new(self._db, events, rows)
        if owed:
            Outbox(self._db).add({row["position"]: row["trace_id"] for row in rows})
        if not announced:
            insert_new(self._db, unannounced, [{"position": row["position"]} for row in rows])
        return [row["position"] for row in rows]

    def prune(self, keep: int) -> None:
        """Delete all but the latest events, unless a record, the webhook or a detector still needs them."""
        is_old = events.c.position <= last_position(self._db, events) - keep
        is_needed = [exists().where(table.c.position == events.c.position) for table in (outbox, unannounced)]
        self._db.execute(delete(events).where(is_old, ~or_(_HAS_RECORD, *is_needed)))

    def all(self, *, only_recorded: bool = False) -> list[Body]:
        """`only_recorded` leaves out the events of traces that have no record, which are most of them."""
        return self._where(_HAS_RECORD) if only_recorded else self._where()

    def of_trace(self, trace_id: int) -> list[Body]:
        return self._where(events.c.trace_id == trace_hex(trace_id))

    def entry_groups(self, limit: int) -> tuple[list[EntryGroup], int]:
        """The largest groups, and the number of all."""
        withdrawal = events.alias("withdrawal")
        stands = events.c.name == REFLECTION_ENTRY, ~exists().where(withdrawal.c.entry_id == events.c.id)
        by = events.c.scope, events.c.fingerprint
        sizes = func.count(), func.sum(events.c.tokens)
        query = select(*by, *sizes, func.max(events.c.position)).where(*stands).group_by(*by)
        rows = self._db.execute(query.order_by(*(size.desc() for size in sizes), *by)).all()
        wanted = events.c.position.in_([position for *_, position in rows[:limit]])
        bodies = {row.position: row.body for row in self._db.execute(select(events).where(wanted))}
        groups = [
            EntryGroup(scope, fingerprint, entries, int(tokens), json.loads(bodies[position]))
            for scope, fingerprint, entries, tokens, position in rows[:limit]
        ]
        return groups, len(rows)

    def take_unannounced(self, *, owed: bool) -> list[Event]:
        first = select(unannounced.c.position).order_by(unannounced.c.position).limit(_AT_ONCE)
        positions = self._db.scalars(first).all()
        if not positions:
            return []
        bodies = self._where(events.c.position.in_(positions))
        self._db.execute(delete(unannounced).where(unannounced.c.position <= positions[-1]))
        if owed:
            Outbox(self._db).add({position: body["trace_id"] for position, body in zip(positions, bodies, strict=True)})
        return list(map(_event, bodies))

    def _where(self, *conditions: ColumnElement[bool]) -> list[Body]:
        bodies = self._db.scalars(select(events.c.body).where(*conditions).order_by(events.c.position))
        return list(map(json.loads, bodies))


class Delivery(NamedTuple):
    """An event that is owed to the webhook."""

    position: int
    earlier_attempts: int
    body: Body


class Outbox:
    """The events that the webhook has yet to take. Any process may deliver them."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def add(self, traces: Mapping[int, str]) -> None:
        """`traces` has each event's trace id, by its position."""
        rows = [{"position": position, "trace_id": each, "attempts": 0, "due": 0} for position, each in traces.items()]
        insert_new(self._db, outbox, rows)

    def claim(self, seconds: float) -> Delivery | None:
        """The next event that is due. Others leave it alone for `seconds`."""
        now = time.time()
        row = self._db.execute(_NEXT_DUE, {"now": now, "horizon": now + _HORIZON_SECONDS}).first()
        if row is None:
            return None
        self._change(row.position, attempts=row.attempts + 1, due=now + min(seconds, _HORIZON_SECONDS))
        body = self._db.execute(select(events.c.body).where(events.c.position == row.position)).scalar_one()
        return Delivery(row.position, row.attempts, json.loads(body))

    def put_off(self, position: int, seconds: float) -> None:
        self._change(position, due=time.time() + seconds)

    def delivered(self, position: int) -> None:
        self._db.execute(delete(outbox).where(outbox.c.position == position))

    def _change(self, position: int, **values: float) -> None:
        self._db.execute(update(outbox).where(outbox.c.position == position).values(values))


class RecordSteps:
    """What was done to each reflection record. Steps are only ever added."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def add(self, record_id: str, trace_id: str, step: Body) -> None:
        position = last_position(self._db, record_steps) + 1
        row = {"position": position, "record_id": record_id, "trace_id": trace_id, "body": json.dumps(step)}
        self._db.execute(insert(record_steps), row)

    def by_record(self) -> dict[str, list[Body]]:
        """In the order that the records were started."""
        steps: dict[str, list[Body]] = {}
        for row in self._db.execute(select(record_steps).order_by(record_steps.c.position)):
            steps.setdefault(row.record_id, []).append(json.loads(row.body))
        return steps


def event_row(position: int, body: Body) -> dict[str, Any]:
    is_entry = body["event"] == REFLECTION_ENTRY
    return {
        "position": position,
        "id": body["id"],
        "name": body["event"],
        "trace_id": body["trace_id"],
        "service": printable(body["service"]),
        "time": datetime.fromisoformat(body["time"]).timestamp(),
        "scope": printable(body.get("scope", "")) or None,
        "fingerprint": fingerprint_of(body) if is_entry else None,
        "tokens": bounded(body["tokens"]) if is_entry else None,
        "entry_id": body.get("entry_id"),
        "body": json.dumps(body),
    }


def _event(body: Body) -> Event:
    del body["schema_version"]
    envelope = {name: body.pop(name) for name in _ENVELOPE}
    # Half a millisecond keeps the time the same when it is cut to milliseconds again.
    moment = datetime.fromisoformat(body.pop("time")).timestamp() + 0.0005
    return Event(name=body.pop("event"), time=moment, data=body, **envelope)
