"""Bring in what earlier releases stored: versions 1 and 2 of the journal, and `baselines.json`."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, Row

from spinwatch.engine.baselines import Buckets, Key, StoredBuckets
from spinwatch.error_log import describe, log
from spinwatch.errors import UserError
from spinwatch.model.actions import Action, RunId
from spinwatch.model.verdicts import LateVerdict
from spinwatch.storage import schema
from spinwatch.storage.events import event_row
from spinwatch.storage.notes import GATE_SETTINGS, UNMATCHED_VERDICTS
from spinwatch.storage.privacy import make_private
from spinwatch.storage.runs import StoredRun, record_of
from spinwatch.storage.transaction import Transaction
from spinwatch.text.basics import stable_id

_BASELINES = "baselines.json"
_BATCH = 1_000
_TABLES_1 = ("events", "outbox", "history")
_TABLES = {
    0: (),
    1: _TABLES_1,
    2: (*_TABLES_1, "runs", "run_keys", "imported", "waiting", "unannounced", "actions", "notes"),
}
# The tables that kept their rows, and how to read those under today's column names.
_KEPT_1 = {
    schema.outbox: "SELECT position, trace_id, attempts, due FROM {0}outbox JOIN {0}events USING (position)",
    schema.record_steps: "SELECT * FROM {0}history",
}
_KEPT_2 = {
    schema.unannounced: "SELECT * FROM {0}unannounced",
    schema.imported: "SELECT run AS position, row AS digest FROM {0}imported",
}


class _Baseline(Struct):
    """One baseline, as the file holds it."""

    service: str
    task_type: str
    buckets: StoredBuckets


class _BaselineFile(Struct):
    """Version 1, which was the file's only one."""

    version: int
    baselines: list[_Baseline]


def in_place(db: Connection, version: int, folder: Path | None) -> None:
    """Make today's tables. It is one transaction, so a crash leaves an earlier journal as it was."""
    for table in _TABLES[version]:
        db.exec_driver_sql(f"ALTER TABLE {table} RENAME TO old_{table}")
    schema.metadata.create_all(db)
    _Journal(db, "old_").copy_to(Transaction(db), version, folder)
    for table in _TABLES[version]:
        db.exec_driver_sql(f"DROP TABLE old_{table}")
    if folder is not None:
        make_private(folder / _BASELINES)


def copy_earlier(db: Connection, version: int, folder: Path | None, tx: Transaction, *, only_records: bool) -> None:
    """Fill an empty store from an earlier journal, which stays as it is."""
    if only_records and version:
        _Journal(db, "").copy_records_to(tx)
    else:
        _Journal(db, "").copy_to(tx, version, folder)


class _Journal:
    """The tables of an earlier release, whose names begin with `prefix`."""

    def __init__(self, db: Connection, prefix: str) -> None:
        self._db = db
        self._prefix = prefix

    def copy_to(self, tx: Transaction, version: int, folder: Path | None) -> None:
        if folder is not None:
            tx.baselines.add(_read_baselines(folder / _BASELINES))
        if version >= 1:
            self._copy_events(tx, "SELECT * FROM {0}events")
            self._copy_tables(tx, _KEPT_1)
        if version >= 2:
            self._copy_runs(tx)
            self._copy_tables(tx, _KEPT_2)
            self._copy_the_rest(tx)

    def copy_records_to(self, tx: Transaction) -> None:
        self._copy_events(tx, "SELECT * FROM {0}events WHERE trace_id IN (SELECT trace_id FROM {0}history)")
        self._copy_tables(tx, {schema.record_steps: _KEPT_1[schema.record_steps]})

    def _copy_events(self, tx: Transaction, query: str) -> None:
        for rows in self._batches(query):
            schema.insert_new(tx.db, schema.events, [event_row(row.position, json.loads(row.body)) for row in rows])

    def _copy_tables(self, tx: Transaction, queries: dict[Any, str]) -> None:
        for table, query in queries.items():
            for rows in self._batches(query):
                schema.insert_new(tx.db, table, [row._asdict() for row in rows])

    def _copy_runs(self, tx: Transaction) -> None:
        for rows in self._batches("SELECT * FROM {0}runs"):
            for row in rows:
                try:
                    tx.runs.save(
                        StoredRun(run=record_of(row), position=row.position, saved=row.saved, updated=row.saved)
                    )
                except UserError as error:
                    log.warning("spinwatch: %s, and is left out", error)
            tx.runs.flush()

    def _copy_the_rest(self, tx: Transaction) -> None:
        for rows in self._batches("SELECT body FROM {0}waiting ORDER BY position"):
            tx.waiting.add([msgspec.json.decode(row.body, type=LateVerdict) for row in rows])
        for rows in self._batches("SELECT * FROM {0}actions ORDER BY position"):
            tx.actions.add([_action(run_id, row) for row in rows if (run_id := RunId.parse(row.run))])
        notes = {row.name: row.value for rows in self._batches("SELECT * FROM {0}notes") for row in rows}
        tx.notes.add(UNMATCHED_VERDICTS, notes[UNMATCHED_VERDICTS])
        if notes[GATE_SETTINGS] is not None:
            tx.notes.put_text(GATE_SETTINGS, notes[GATE_SETTINGS].decode())

    def _batches(self, query: str) -> Iterator[Sequence[Row[Any]]]:
        return self._db.exec_driver_sql(query.format(self._prefix)).partitions(_BATCH)


def _action(run_id: RunId, row: Row[Any]) -> Action:
    key = row.kind if row.kind in ("stop", "picked_up") else stable_id(row.kind, row.who, row.time)
    return Action(run=run_id, kind=row.kind, by=row.who, time=row.time, note=row.note, key=key)


def _read_baselines(path: Path) -> dict[Key, Buckets]:
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=_BaselineFile)
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError) as error:
        log.warning("spinwatch: %s is damaged (%s), so baselines start afresh", path, describe(error))
        return {}
    return {(each.service, each.task_type): each.buckets for each in stored.baselines}
