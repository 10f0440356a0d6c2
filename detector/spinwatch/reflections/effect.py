"""How often a lesson's symptom occurred before and after it was accepted."""

from __future__ import annotations

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from spinwatch.reflections.records import Record, fingerprint_of
from spinwatch.storage import run_keys
from spinwatch.storage.run_history import count_runs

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


def effect_of(db: sqlite3.Connection, lesson: Record) -> Effect:
    accepted = lesson.history[-1]
    moment = datetime.fromisoformat(accepted["time"]).timestamp()
    noted = Occurrence(**accepted.get("before", {"runs": 0, "with_symptom": 0}))
    # The history knows of verdicts that came since, but forgets its oldest runs.
    before = max(occurrence(db, lesson.entry, 0, moment), noted, key=lambda each: each.runs)
    return Effect(before, occurrence(db, lesson.entry, moment, _FOR_EVER))


def occurrence(db: sqlite3.Connection, entry: Mapping[str, Any], start: float, end: float) -> Occurrence:
    """Count the runs between two times that had the entry's symptom, and those that could have had it.

    Any run of the task type can show a finding, but only one that was judged can fail a check.
    """
    fingerprint = fingerprint_of(entry)
    among = run_keys.judged_key(fingerprint)
    if entry["findings"]:
        among = run_keys.task_key(entry["service"], entry["task_type"])
    with_symptom = count_runs(db, run_keys.symptom_key(fingerprint), start, end)
    # A run may have been flagged under the name that it had before its root ended.
    return Occurrence(runs=max(count_runs(db, among, start, end), with_symptom), with_symptom=with_symptom)
