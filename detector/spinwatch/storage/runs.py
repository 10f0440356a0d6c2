"""Read and write runs. Changes gather in memory, so that a batch of any size takes a few statements."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Executable, and_, delete, exists, or_, select, true

from spinwatch.errors import UserError
from spinwatch.model.actions import RunId
from spinwatch.model.runs import RunRecord
from spinwatch.model.spans import span_hex, trace_hex
from spinwatch.model.waste import DAY
from spinwatch.settings.storage import History
from spinwatch.storage.notes import RUN_BYTES, Notes
from spinwatch.storage.run_names import FINGERPRINTS, Kind, names_of
from spinwatch.storage.schema import imported, insert_new, last_position, names, run_names, run_spans, runs
from spinwatch.storage.tallies import Tallies
from spinwatch.text.basics import printable

# What SQLite takes beside the bodies, as measured by benchmarks/store.py.
_BYTES_PER_ROW = 420
_BYTES_PER_NAME = 100
_BYTES_PER_SPAN = 38
# Bounds the time for which one transaction keeps other writers waiting.
_AT_ONCE = 1_000
_LAST_SPANS = 6
_LARGEST = 2**53
_TURNS = 32
_STORED = select(*runs.c["position", "saved", "updated", "owner", "expires", "size", "body"])
_decode = msgspec.json.Decoder(RunRecord).decode


class Lease(Struct, frozen=True):
    """The detector that has a run until the gate has decided on it. It alone pages for the run."""

    owner: str
    # If it has not written again by then, any other may give the run up.
    expires: float


class StoredRun(Struct, frozen=True, kw_only=True):
    """A run and its row."""

    run: RunRecord
    position: int = 0
    # When a detector first wrote it, and when one last did.
    saved: float
    updated: float
    lease: Lease | None = None


class Runs:
    """The table of runs, kept in step with the tables that are derived from it."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        # The runs that were looked for by id, as they stand with the changes.
        self._known: dict[RunId, StoredRun | None] = {}
        # By position: the runs that were read, and for each change the run as the table has it and as it will be.
        self._loaded: dict[int, RunRecord] = {}
        self._changes: dict[int, tuple[RunRecord | None, StoredRun | None]] = {}
        self._last_position: int | None = None

    def load(self, ids: Iterable[RunId]) -> None:
        """Fetch these runs at once, for `find`."""
        unknown = [each for each in ids if each not in self._known]
        if unknown:
            found = self._select(_STORED.where(runs.c.id.in_(list(map(str, unknown)))))
            self._known |= dict.fromkeys(unknown) | {each.run.id: each for each in found}

    def find(self, run_id: RunId) -> StoredRun | None:
        self.load([run_id])
        return self._known[run_id]

    def get(self, run_id: RunId) -> RunRecord | None:
        stored = self.find(run_id)
        return None if stored is None else stored.run

    def save(self, stored: StoredRun) -> int:
        """Add a run or, if it has a position, replace the run that was read there. Returns its position."""
        position = stored.position
        if not position:
            position = self._last_position = (self._last_position or last_position(self._db, runs)) + 1
        stored = msgspec.structs.replace(stored, position=position)
        whole_trace = self._known.get(RunId(stored.run.trace_id))
        if whole_trace is not None and whole_trace.position == position:
            self._known[whole_trace.run.id] = None  # it may have turned out to be a job
        self._known[stored.run.id] = stored
        self._changes[position] = self._loaded.get(position), stored
        return position

    def flush(self) -> None:
        """Write the changes, and forget what was read. Every write of a run passes through here."""
        changes = self._changes
        if not changes:
            return
        self._changes = {}
        freed = self._delete([position for position, (old, new) in changes.items() if old or not new])
        added = self._insert([new for _, new in changes.values() if new])
        Notes(self._db).add(RUN_BYTES, added - freed)
        Tallies(self._db).change(
            removed=[old for old, _ in changes.values() if old], added=[new.run for _, new in changes.values() if new]
        )
        self._loaded.clear()
        self._known.clear()
        self._forget_names(changes.values())

    # The following queries do not see changes until they are flushed.

    def of_trace(self, trace_id: int, limit: int) -> list[StoredRun]:
        """Some of its runs, with the client loop that ended in it."""
        trace = trace_hex(trace_id)
        return self._select(
            _STORED.where(or_(starts_with(runs.c.id, trace), runs.c.last_trace_id == trace)).limit(limit)
        )

    def with_span(self, span_id: int, trace_id: int = 0) -> StoredRun | None:
        """A job is found by any of its spans, and another run by its root and its last spans."""
        positions = select(run_spans.c.position).where(run_spans.c.span_id == _signed(span_id))
        in_trace = [runs.c.trace_id == trace_hex(trace_id)] if trace_id else []
        return self._latest(runs.c.position.in_(positions), *in_trace)

    def with_response(self, response_id: str) -> StoredRun | None:
        return self._latest(runs.c.response_id == printable(response_id))

    def latest_turn(self, conversation: str) -> StoredRun | None:
        return self._latest(runs.c.conversation == folded(conversation))

    def latest_turns(self, conversation: str) -> list[RunRecord]:
        """The latest first, and enough of them to show a critical loop."""
        return [each.run for each in self._latest_of(runs.c.conversation == folded(conversation), count=_TURNS)]

    def conversations_that_wrote(self, conversations: Collection[str]) -> set[str]:
        """Those in which a run may have written files."""
        if not conversations:
            return set()
        wrote = runs.c.conversation.in_(list(map(folded, conversations))), runs.c.may_have_written == true()
        found = set(self._db.scalars(select(runs.c.conversation).distinct().where(*wrote)))
        return {each for each in conversations if folded(each) in found}

    def lost_by(self, owner: str, ids: Collection[RunId]) -> set[RunId]:
        """Those of a detector's runs that another has taken over, or has seen finish."""
        if not ids:
            return set()
        by_text = {str(each): each for each in ids}
        lost = or_(runs.c.owner != owner, runs.c.state == "finished")
        return {by_text[each] for each in self._db.scalars(select(runs.c.id).where(runs.c.id.in_(by_text), lost))}

    def expired(self, now: float) -> list[StoredRun]:
        return self._select(_STORED.where(runs.c.expires < now).limit(_AT_ONCE))

    def in_batches(self) -> Iterator[list[StoredRun]]:
        last = 0
        while batch := self._select(_STORED.where(runs.c.position > last).order_by(runs.c.position).limit(_AT_ONCE)):
            yield batch
            last = batch[-1].position
            self._loaded.clear()

    def imported_rows(self, positions: Collection[int]) -> set[tuple[int, int]]:
        """Each of these runs' positions, with each row of a verdict file that the run has taken."""
        return set(map(tuple, self._db.execute(select(imported).where(imported.c.position.in_(positions)))))

    def note_imported(self, rows: Iterable[tuple[int, int]]) -> None:
        insert_new(self._db, imported, [{"position": position, "digest": digest} for position, digest in rows])

    def prune(self, limits: History, now: float) -> int:
        """Remove the oldest runs that are past a limit. Returns how many went for lack of room, before their time."""
        self.flush()
        excess = Notes(self._db).number(RUN_BYTES) - limits.max_bytes
        too_old = now - limits.max_age_days * DAY
        # A run that a detector still has stays until it is over.
        oldest = _STORED.where(runs.c.owner.is_(None)).order_by(runs.c.saved, runs.c.position)
        if excess > 0:
            candidates = oldest.limit(min(excess // _BYTES_PER_ROW + 1, _AT_ONCE))
        else:
            candidates = oldest.where(runs.c.saved < too_old).limit(_AT_ONCE)
        early = 0
        for row in self._db.execute(candidates).all():
            if row.saved >= too_old and excess <= 0:
                break
            early += row.saved >= too_old
            excess -= row.size
            self._changes[row.position] = None, None
            with suppress(UserError):
                self._changes[row.position] = record_of(row), None
        if self._changes:
            self._db.execute(delete(imported).where(imported.c.position.in_(self._changes)))
        self.flush()
        return early

    def _latest(self, *conditions: ColumnElement[bool]) -> StoredRun | None:
        found = self._latest_of(*conditions, count=1)
        return found[0] if found else None

    def _latest_of(self, *conditions: ColumnElement[bool], count: int) -> list[StoredRun]:
        # The sum keeps the database from walking through all runs by time.
        return self._select(_STORED.where(*conditions).order_by((runs.c.ended_ms + 0).desc()).limit(count))

    def _select(self, query: Executable) -> list[StoredRun]:
        found = []
        for row in self._db.execute(query):
            run = self._loaded[row.position] = record_of(row)
            lease = Lease(row.owner, row.expires) if row.owner else None
            found.append(StoredRun(run=run, position=row.position, saved=row.saved, updated=row.updated, lease=lease))
        return found

    def _delete(self, positions: list[int]) -> int:
        """Returns the bytes that they took."""
        if not positions:
            return 0
        for table in (run_names, run_spans):
            self._db.execute(delete(table).where(table.c.position.in_(positions)))
        return sum(self._db.scalars(delete(runs).where(runs.c.position.in_(positions)).returning(runs.c.size)))

    def _insert(self, batch: list[StoredRun]) -> int:
        """Returns the bytes that they take."""
        rows = []
        name_rows = []
        span_rows = []
        dictionary: dict[int, tuple[Kind, str]] = {}
        for stored in batch:
            own_names = names_of(stored.run)
            span_ids = set() if stored.lease else _span_ids(stored.run)
            order = _order_of(stored)
            body = zlib.compress(msgspec.json.encode(stored.run))
            size = len(body) + _BYTES_PER_ROW + _BYTES_PER_NAME * len(own_names) + _BYTES_PER_SPAN * len(span_ids)
            rows.append({**order, **_columns_of(stored), "size": size, "body": body})
            name_rows += [{**order, "name": each} for each in own_names]
            span_rows += [{"position": stored.position, "span_id": _signed(each)} for each in span_ids]
            dictionary |= own_names
        entries = [
            {"id": each, "kind": kind, "name": printable(name), "folded": folded(name)}
            for each, (kind, name) in dictionary.items()
            if kind not in FINGERPRINTS
        ]
        for table, new in ((runs, rows), (run_names, name_rows), (run_spans, span_rows), (names, entries)):
            insert_new(self._db, table, new)
        return sum(row["size"] for row in rows)

    def _forget_names(self, changes: Iterable[tuple[RunRecord | None, StoredRun | None]]) -> None:
        dropped: set[int] = set()
        for old, new in changes:
            if old is not None:
                dropped |= names_of(old).keys() - (names_of(new.run) if new else ())
        if dropped:
            unused = ~exists().where(run_names.c.name == names.c.id)
            self._db.execute(delete(names).where(names.c.id.in_(dropped), unused))


def record_of(row: Any) -> RunRecord:
    try:
        return _decode(zlib.decompress(row.body))
    except (zlib.error, ValueError) as error:
        raise UserError(f"run {row.position} of the store is damaged ({type(error).__name__})") from None


def folded(name: str) -> str:
    return printable(name).casefold()


def starts_with(column: ColumnElement[str], start: str) -> ColumnElement[bool]:
    """Unlike LIKE, a range is found in an index by both databases."""
    return and_(column >= start, column < f"{start}\U0010ffff")


def bounded(number: float) -> int:
    """A span can claim any time and any count, and a column holds 64 bits."""
    return round(min(max(number, 0), _LARGEST))


def _order_of(stored: StoredRun) -> dict[str, Any]:
    run = stored.run
    return {
        "position": stored.position,
        "flagged": bool(run.findings),
        "ended_ms": bounded(1_000 * run.end),
        "tokens": bounded(run.tokens.total),
        "wasted_tokens": bounded(run.totals.wasted_tokens),
    }


def _columns_of(stored: StoredRun) -> dict[str, Any]:
    run = stored.run
    lease = stored.lease
    return {
        "id": str(run.id),
        "trace_id": trace_hex(run.trace_id),
        "job_id": span_hex(run.job_id) if run.job_id else None,
        "last_trace_id": trace_hex(run.last_trace_id) if run.last_trace_id else None,
        "service": printable(run.service),
        "instance": run.instance and printable(run.instance),
        "task_type": printable(run.task_type),
        "conversation": run.conversation and folded(run.conversation),
        "response_id": run.gate.response_id and printable(run.gate.response_id),
        "state": run.state,
        "severity": run.severity or run.peak_severity,
        "looping": run.looping,
        "pending": run.pending and not lease,
        "may_have_written": not (run.gate.only_read or lease),
        "owner": lease and lease.owner,
        "expires": lease and lease.expires,
        "saved": stored.saved,
        "updated": stored.updated,
    }


def _span_ids(run: RunRecord) -> set[int]:
    spans = run.gate.spans
    return {run.root_id, run.job_id, *(spans.ids() if run.job_id else spans.last(_LAST_SPANS))} - {0}


def _signed(span_id: int) -> int:
    return span_id - 2**63
