"""How often a lesson's symptom occurred before and after it was accepted."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from spinwatch.gate.entry_events import fingerprint_of
from spinwatch.reflections.records import Record
from spinwatch.storage.query import Query

if TYPE_CHECKING:
    from spinwatch.storage.transaction import Transaction

_FOR_EVER = 1e15


@dataclass(frozen=True, slots=True)
class Occurrence:
    """How many runs could have shown a symptom, and how many did."""

    runs: int
    with_symptom: int


@dataclass(frozen=True, slots=True)
class Effect:
    """A symptom's occurrence before and after a lesson. It is uncontrolled: other changes at the time count too."""

    before: Occurrence
    after: Occurrence


def effect_of(tx: Transaction, lesson: Record) -> Effect:
    accepted = lesson.history[-1]
    moment = datetime.fromisoformat(accepted["time"]).timestamp()
    noted = Occurrence(**accepted.get("before", {"runs": 0, "with_symptom": 0}))
    # The history knows of verdicts that came since, but forgets its oldest runs.
    before = max(occurrence(tx, lesson.entry, 0, moment), noted, key=lambda each: each.runs)
    return Effect(before, occurrence(tx, lesson.entry, moment, _FOR_EVER))


def occurrence(tx: Transaction, entry: Mapping[str, Any], start: float, end: float) -> Occurrence:
    """Count the runs between two times that had the entry's symptom, and those that could have had it.

    Any run of the task type can show a finding, but only one that was judged can fail a check.
    """
    fingerprint = fingerprint_of(entry)
    period = Query(since=start, until=end)
    among = replace(period, judged_by=fingerprint)
    if entry["findings"]:
        among = replace(period, service=entry["service"], task_type=entry["task_type"])
    with_symptom = tx.lists.count(replace(period, fingerprint=fingerprint))
    # A run may have been flagged under the name that it had before its root ended.
    return Occurrence(runs=max(tx.lists.count(among), with_symptom), with_symptom=with_symptom)
