"""The current state of entries and records, rebuilt from the store's append-only steps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING, Any, TypeVar

from spinwatch.gate.entry_events import fingerprint_of
from spinwatch.model import events
from spinwatch.reflections.assessment import Assessment, RecordError, assess_reflection

if TYPE_CHECKING:
    from spinwatch.storage.transaction import Transaction

RECORD_VERSION = 1
T = TypeVar("T")
_STATES = {"accept": "accepted", "decline": "declined", "revoke": "revoked"}


@dataclass
class Record:
    """The work on one entry, from its start to a lesson or a refusal."""

    id: str
    entry: Mapping[str, Any]
    withdrawn: bool
    today: date
    history: list[dict[str, Any]] = field(default_factory=list)

    @property
    def content(self) -> dict[str, Any]:
        """The record as JSON. A revision undoes the check, which was of another change."""
        content: dict[str, Any] = {"schema_version": RECORD_VERSION, "id": self.id, "entry_id": self.entry["id"]}
        for step in self.history:
            if step["action"] in ("start", "revise"):
                content |= {
                    "trace": step["trace"],
                    "reflection": step["reflection"],
                    "verification": {"status": "not_run"},
                }
            elif step["action"] == "check":
                content["verification"] = {"status": step["status"], "note": step["note"]}
        return content

    @property
    def assessment(self) -> Assessment:
        return assess_reflection(self.content)

    @property
    def state(self) -> str:
        """open, accepted, declined or revoked; an accepted one may since have expired, or its entry been withdrawn."""
        last = self.history[-1]
        if last["action"] == "accept" and (self.withdrawn or date.fromisoformat(last["expires"]) < self.today):
            return "withdrawn" if self.withdrawn else "expired"
        return _STATES.get(last["action"], "open")

    @property
    def lesson(self) -> dict[str, Any]:
        content = self.content
        accepted = self.history[-1]
        review = {key: accepted[key] for key in ("reviewer", "expires", "rollback")}
        symptom = {"scope": self.entry["scope"], "fingerprint": fingerprint_of(self.entry)}
        return {**content, **symptom, "accepted": accepted["time"], **review}


class Records:
    """A store's entries and records, after all its actions have been applied."""

    def __init__(self, tx: Transaction, today: date, *, only_recorded: bool = False) -> None:
        """`only_recorded` leaves out the events of traces that have no record, which are most of them."""
        self.events: dict[str, dict[str, Any]] = {
            each["id"]: each for each in tx.events.all(only_recorded=only_recorded)
        }
        self.entries = {key: each for key, each in self.events.items() if each["event"] == events.REFLECTION_ENTRY}
        self.withdrawn = {
            each["entry_id"] for each in self.events.values() if each["event"] == events.REFLECTION_WITHDRAWN
        }
        self.records: dict[str, Record] = {}
        for record_id, steps in tx.record_steps.by_record().items():
            entry_id = steps[0]["entry_id"]
            self.records[record_id] = Record(
                record_id, self.entries[entry_id], entry_id in self.withdrawn, today, steps
            )

    def lessons(self, scope: str | None = None) -> list[Record]:
        """The records whose lessons are in force."""
        accepted = (each for each in self.records.values() if each.state == "accepted")
        return [each for each in accepted if scope in (None, each.entry["scope"])]


def find(items: Mapping[str, T], start: str, kind: str) -> T:
    """The item with this id, or the only one whose id starts so."""
    same = [key for key in items if key.lower() == start.lower()]
    matches = same or [key for key in items if start and key.startswith(start.lower())]
    if len(matches) != 1:
        cause = "more than one" if matches else "no"
        raise RecordError(f"{cause} {kind} has an id that starts with {start!r}; see spinwatch reflections list")
    return items[matches[0]]
