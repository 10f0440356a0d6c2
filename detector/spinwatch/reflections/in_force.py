"""The lessons in force, for an application to read. What it does with them is up to the application."""

from __future__ import annotations

import os
from dataclasses import dataclass
from datetime import date

from spinwatch.error_log import ErrorLog
from spinwatch.errors import UserError
from spinwatch.reflections.records import Record
from spinwatch.reflections.workflow import Workflow
from spinwatch.runtime.detector import state_dir_in_use
from spinwatch.settings import Settings
from spinwatch.storage.journal import Journal

# The caller may be serving a request, and a detector's batch takes far less.
_PATIENCE_SECONDS = 1.0
_errors = ErrorLog()


@dataclass(frozen=True, slots=True)
class Lesson:
    """A change that a reviewer accepted for one scope."""

    id: str
    scope: str
    fingerprint: str
    symptom: str
    hypothesis: str
    proposed_change: str
    reviewer: str
    # Its last day, in UTC.
    expires: date
    rollback: str


def lessons(scope: str | None = None, *, state_dir: str | os.PathLike[str] | None = None) -> list[Lesson]:
    """The lessons in force for `scope`, such as "shop/support", or for all scopes; the first started comes first.

    It reads the journal in `state_dir`, by default the running detector's or else the setting's, and so waits for the
    disk. It never raises: if the journal cannot be read, that is logged and there are none.
    """
    try:
        folder = state_dir or state_dir_in_use() or Settings.load().state_dir
        if folder is None:
            raise UserError("no state folder; pass state_dir or set SPINWATCH_STATE_DIR")
        journal = Journal(os.fspath(folder), busy_seconds=_PATIENCE_SECONDS)
        return [_lesson(record) for record in Workflow(journal).lessons(scope)] if journal.exists else []
    except Exception as error:  # noqa: BLE001 - nothing reaches the host
        _errors.caught("lessons", error)
        return []


def _lesson(record: Record) -> Lesson:
    stored = record.lesson
    reflection = stored["reflection"]
    return Lesson(
        id=record.id,
        scope=stored["scope"],
        fingerprint=stored["fingerprint"],
        symptom=reflection["symptom"],
        hypothesis=reflection["hypothesis"],
        proposed_change=reflection["proposed_change"],
        reviewer=stored["reviewer"],
        expires=date.fromisoformat(stored["expires"]),
        rollback=stored["rollback"],
    )
