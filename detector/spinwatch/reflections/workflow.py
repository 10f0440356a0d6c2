"""The steps from an entry to a lesson. Each checks and appends in one transaction."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any

from spinwatch.model.events import iso_time
from spinwatch.reflections.assessment import REFLECTION_FIELDS, RecordError, assess_reflection
from spinwatch.reflections.effect import Effect, effect_of, occurrence
from spinwatch.reflections.groups import groups_of
from spinwatch.reflections.records import RECORD_VERSION, Record, Records, find
from spinwatch.settings import Settings

if TYPE_CHECKING:
    from spinwatch.storage.store import Store
    from spinwatch.storage.transaction import Transaction


class Workflow:
    """The actions that take an entry to a lesson. Each is checked, and then added to the store."""

    def __init__(self, store: Store, clock: Callable[[], float] = time.time, settings: Settings | None = None) -> None:
        self._store = store
        self._clock = clock
        self._settings = settings or Settings()

    def lessons(self, scope: str | None = None) -> list[Record]:
        """The records whose lessons are in force."""
        with self._store.read() as tx:
            return Records(tx, self._today(), only_recorded=True).lessons(scope)

    def effect(self, lesson: Record) -> Effect:
        with self._store.read() as tx:
            return effect_of(tx, lesson)

    def read(self) -> Records:
        with self._store.read() as tx:
            return Records(tx, self._today())

    def start(self, entry_id: str) -> Record:
        """A new record, with the entry's observations filled in and the reflection left to write.

        A fingerprint stands for the latest entry that has it.
        """
        with self._write_transaction(only_recorded=False) as (stored, append, tx):
            entry = find(_startable(stored), entry_id, "entry")
            if entry["id"] not in stored.entries:
                raise RecordError(f"{entry_id} is a {entry['event']} event; only a confirmed failure starts a record")
            if entry["id"] in stored.withdrawn:
                raise RecordError("the gate withdrew this entry, so it is no confirmed failure")
            verdicts = [
                f"{each['name']}: {each['verdict']} ({each['evaluator_type']})" for each in entry["evaluations"]
            ]
            evidence = "; ".join([*verdicts, *(finding["summary"] for finding in entry["findings"][-3:])])
            trace = {
                "id": entry["trace_id"],
                "scope": entry["scope"],
                "outcome": "failed",
                "observation_status": "current" if self._is_current(tx, entry) else "stale",
            }
            known = {"symptom": entry["symptom"], "change_scope": entry["scope"]}
            record = Record(f"R{len(stored.records) + 1}", entry, withdrawn=False, today=self._today())
            reflection = dict.fromkeys(REFLECTION_FIELDS, "") | known
            return append(
                record, "start", entry_id=entry["id"], trace={**trace, "evidence": evidence}, reflection=reflection
            )

    def revise(self, edited: Mapping[str, Any]) -> Record:
        assess_reflection(edited)
        if edited.get("schema_version", RECORD_VERSION) != RECORD_VERSION:
            raise RecordError(f"this release reads records of version {RECORD_VERSION}; upgrade")
        with self._write_transaction() as (stored, append, _):
            record = _open_record(stored, str(edited.get("id", "")), "revised")
            known = record.content
            trace = {key: (edited.get("trace") or {}).get(key, value) for key, value in known["trace"].items()}
            if changed := [key for key in ("id", "scope", "outcome") if trace[key] != known["trace"][key]]:
                raise RecordError(f"trace.{changed[0]} comes from the entry and cannot be changed")
            reflection = {key: (edited.get("reflection") or {}).get(key) for key in REFLECTION_FIELDS}
            if (trace, reflection) == (known["trace"], known["reflection"]):
                return record
            return append(record, "revise", trace=trace, reflection=reflection)

    def check(self, record_id: str, *, passed: bool, note: str = "") -> Record:
        with self._write_transaction() as (stored, append, _):
            record = _open_record(stored, record_id, "checked")
            # A failed check stands until the record is revised, so that retrying cannot pass for a result.
            _require_status(record, ("candidate_for_validation", "eligible_for_review"), "checked")
            return append(record, "check", status="passed" if passed else "failed", note=note)

    def acceptable(self, stored: Records, record_id: str, reviewer: str, expires: date, rollback: str) -> Record:
        record = _open_record(stored, record_id, "accepted")
        if record.withdrawn:
            raise RecordError(f"{record.id} cannot be accepted: the gate withdrew its entry")
        _require_status(record, ("eligible_for_review",), "accepted")
        _require_text(reviewer=reviewer, rollback=rollback)
        if expires <= self._today():
            raise RecordError(f"the expiry date {expires} is not in the future")
        return record

    def accept(self, record_id: str, reviewer: str, expires: date, rollback: str, seen: Collection[str]) -> Record:
        """`seen` are the ids of the scope's lessons that the reviewer checked for conflict."""
        with self._write_transaction() as (stored, append, tx):
            record = self.acceptable(stored, record_id, reviewer, expires, rollback)
            in_force = [each.id for each in stored.lessons(record.entry["scope"])]
            if unseen := [each for each in in_force if each not in seen]:
                raise RecordError(f"check it for conflict with the lessons in force first: {', '.join(unseen)}")
            # The runs before it leave the history in time, so their count is kept with it.
            before = asdict(occurrence(tx, record.entry, 0, self._clock()))
            review = {"reviewer": reviewer, "expires": str(expires), "rollback": rollback}
            return append(record, "accept", **review, seen=in_force, before=before)

    def decline(self, record_id: str, reviewer: str, reason: str) -> Record:
        _require_text(reviewer=reviewer, reason=reason)
        with self._write_transaction() as (stored, append, _):
            return append(_open_record(stored, record_id, "declined"), "decline", reviewer=reviewer, reason=reason)

    def revoke(self, record_id: str, reviewer: str, reason: str) -> Record:
        _require_text(reviewer=reviewer, reason=reason)
        with self._write_transaction() as (stored, append, _):
            record = find(stored.records, record_id, "record")
            if record.history[-1]["action"] != "accept":
                raise RecordError(f"{record.id} cannot be revoked: it is {record.state}")
            return append(record, "revoke", reviewer=reviewer, reason=reason)

    def _today(self) -> date:
        return datetime.fromtimestamp(self._clock(), UTC).date()

    def _is_current(self, tx: Transaction, entry: Mapping[str, Any]) -> bool:
        """Whether an entry is recent enough to work on, by the time of its run and not of its verdict."""
        settings = tx.notes.settings_in_force(self._settings).for_task(entry["task_type"])
        return self._clock() - datetime.fromisoformat(entry["time"]).timestamp() <= settings.gate.max_age_seconds

    @contextmanager
    def _write_transaction(
        self, *, only_recorded: bool = True
    ) -> Iterator[tuple[Records, Callable[..., Record], Transaction]]:
        with self._store.write() as tx:

            def append(record: Record, action: str, **fields: Any) -> Record:
                record.history.append({"action": action, "time": iso_time(self._clock()), **fields})
                tx.record_steps.add(record.id, record.entry["trace_id"], record.history[-1])
                return record

            yield Records(tx, self._today(), only_recorded=only_recorded), append, tx


def _startable(stored: Records) -> dict[str, Mapping[str, Any]]:
    return {**stored.events, **{group.fingerprint: group.latest for group in reversed(groups_of(stored))}}


def _open_record(stored: Records, record_id: str, verb: str) -> Record:
    record = find(stored.records, record_id, "record")
    if record.state != "open":
        raise RecordError(f"{record.id} cannot be {verb}: it is {record.state}")
    return record


def _require_status(record: Record, statuses: tuple[str, ...], verb: str) -> None:
    found = record.assessment
    if found.status not in statuses:
        raise RecordError(f"{record.id} cannot be {verb}: it is {found.status} ({found.reason}); {found.next_action}")


def _require_text(**given: str) -> None:
    for name, value in given.items():
        if not value.strip():
            raise RecordError(f"{name} cannot be blank")
