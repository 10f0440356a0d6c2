"""The lessons in force, for an application to read. What it does with them is up to the application."""

from __future__ import annotations

import os
from dataclasses import dataclass
from datetime import date

from spinwatch.error_log import ErrorLog
from spinwatch.errors import UserError
from spinwatch.reflections.records import Record
from spinwatch.reflections.workflow import Workflow
from spinwatch.runtime.detector import settings_of_store_in_use
from spinwatch.settings import Settings
from spinwatch.storage import open_store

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


def lessons(
    scope: str | None = None, *, state_dir: str | os.PathLike[str] | None = None, store: str | None = None
) -> list[Lesson]:
    """The lessons in force for `scope`, such as "shop/support", or for all scopes; the first started comes first.

    It reads the state folder `state_dir` or the PostgreSQL database `store`, by default the running detector's or else
    that of the settings, and waits for it. It never raises: if it cannot read, that is logged and there are none.
    """
    try:
        if state_dir or store:
            settings = Settings(state_dir=os.fspath(state_dir or ""), store=store)
        else:
            settings = settings_of_store_in_use() or Settings.load()
        opened = open_store(settings, "lessons")
        if opened is None:
            raise UserError("no state folder; pass state_dir or store, or set SPINWATCH_STATE_DIR or SPINWATCH_STORE")
        return [_lesson(record) for record in Workflow(opened).lessons(scope)]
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
