"""Copy one store into another. What the other has already stays as it is, so copying again changes nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TypeVar

from msgspec.structs import replace
from sqlalchemy import select

from spinwatch.errors import UserError
from spinwatch.storage import schema
from spinwatch.storage.notes import GATE_SETTINGS
from spinwatch.storage.store import Store
from spinwatch.storage.transaction import Transaction

T = TypeVar("T")
# Detectors may be using the target, and get their turns between two batches.
_BATCH = 1_000


def copy_store(source: Store, target: Store) -> dict[str, int]:
    """Returns how many runs, events, records, actions and baselines were new to the target."""
    new = dict.fromkeys(("run", "event", "record", "action", "baseline"), 0)
    exists = source.exists
    with source.read() as old:
        if not (exists or old.baselines.all()):
            raise UserError(f"{source.name}: there is nothing here to copy")
        new["run"] = _copy_runs(old, target)
        new["event"] = _copy_events(old, target)
        for actions in _batches(old.actions.since()):
            with target.write() as tx:
                new["action"] += len(tx.actions.add(actions))
        with target.write() as tx:
            new["record"] = _copy_records(old, tx)
            new["baseline"] = _copy_baselines(old, tx)
            tx.waiting.add(old.waiting.of_traces().values())
            if (settings := old.notes.text(GATE_SETTINGS)) and tx.notes.text(GATE_SETTINGS) is None:
                tx.notes.put_text(GATE_SETTINGS, settings)
    return new


def _copy_runs(old: Transaction, target: Store) -> int:
    count = 0
    for batch in old.runs.in_batches():
        with target.write() as tx:
            tx.runs.load(each.run.id for each in batch)
            missing = [each for each in batch if tx.runs.find(each.run.id) is None]
            moved = {each.position: tx.runs.save(replace(each, position=0)) for each in missing}
            tx.runs.note_imported((moved[position], row) for position, row in old.runs.imported_rows(moved))
        count += len(moved)
    return count


def _copy_events(old: Transaction, target: Store) -> int:
    """Those that the webhook or the exporters have yet to get are still due afterwards."""
    ids = select(schema.events.c.id)
    owed = set(old.db.scalars(ids.where(schema.events.c.position.in_(select(schema.outbox.c.position)))))
    unannounced = set(old.db.scalars(ids.where(schema.events.c.position.in_(select(schema.unannounced.c.position)))))
    count = 0
    for batch in _batches(old.events.all()):
        with target.write() as tx:
            for (is_owed, is_due), bodies in groupby(
                batch, lambda each: (each["id"] in owed, each["id"] in unannounced)
            ):
                count += len(tx.events.add(bodies, owed=is_owed, announced=not is_due))
    return count


def _copy_records(old: Transaction, tx: Transaction) -> int:
    """Each state folder counted its records from R1, so a record is known by its first step, and may get a new id."""
    traces = {each["id"]: each["trace_id"] for each in old.events.all(only_recorded=True)}
    there = tx.record_steps.by_record()
    before = len(there)
    for steps in old.record_steps.by_record().values():
        record_id = next((key for key, known in there.items() if known[0] == steps[0]), f"R{len(there) + 1}")
        known = there.setdefault(record_id, [])
        if known == steps[: len(known)]:
            for step in steps[len(known) :]:
                tx.record_steps.add(record_id, traces[steps[0]["entry_id"]], step)
                known.append(step)
    return len(there) - before


def _copy_baselines(old: Transaction, tx: Transaction) -> int:
    there = tx.baselines.all()
    missing = {key: buckets for key, buckets in old.baselines.all().items() if key not in there}
    tx.baselines.add(missing)
    return len(missing)


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _BATCH] for start in range(0, len(items), _BATCH))
