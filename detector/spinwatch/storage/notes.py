"""Counts and settings that the users of a store leave for each other.

A command that gives a verdict has neither the detector's settings nor its metrics. So the detector leaves its gate
settings, and the command leaves its count of unmatched verdicts.
"""

from __future__ import annotations

import msgspec
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, func, select

from spinwatch.settings import Settings
from spinwatch.settings.gate import Evaluator
from spinwatch.storage.schema import notes, upsert

RUN_BYTES = "run_bytes"
UNMATCHED_VERDICTS = "unmatched_verdicts"
GATE_SETTINGS = "gate_settings"
_GATE_TABLES = ("gate", "evaluators")


def number_of(name: str) -> ColumnElement[int]:
    return func.coalesce(select(notes.c.number).where(notes.c.name == name).scalar_subquery(), 0)


class Notes:
    """Numbers and texts by name."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def number(self, name: str) -> int:
        return self._db.execute(select(number_of(name))).scalar_one()

    def add(self, name: str, change: int) -> None:
        if change:
            new = upsert(self._db, notes).values(name=name, number=change)
            self._db.execute(
                new.on_conflict_do_update(index_elements=["name"], set_={"number": notes.c.number + change})
            )

    def text(self, name: str) -> str | None:
        text: str | None = self._db.scalar(select(notes.c.text).where(notes.c.name == name))
        return text

    def put_text(self, name: str, text: str) -> None:
        if self.text(name) != text:
            new = upsert(self._db, notes).values(name=name, text=text)
            self._db.execute(new.on_conflict_do_update(index_elements=["name"], set_={"text": text}))

    def leave_settings(self, settings: Settings) -> None:
        """Only what bears on a verdict. The rest holds tokens and addresses."""
        self.put_text(GATE_SETTINGS, msgspec.json.encode(_gate_part(settings)).decode())

    def settings_in_force(self, own: Settings) -> Settings:
        """`own` if they say anything about the gate; else with those of the last detector to store a run."""
        body = self.text(GATE_SETTINGS)
        if body is None or _gate_part(own) != _gate_part(Settings()):
            return own
        left = msgspec.json.decode(body, type=Settings)
        evaluators = {name: _as_declared(each) for name, each in left.evaluators.items()}
        return replace(own, gate=left.gate, evaluators=evaluators, tasks=left.tasks)


def _gate_part(settings: Settings) -> dict[str, object]:
    tasks = {
        task_type: {name: table for name, table in tables.items() if name in _GATE_TABLES}
        for task_type, tables in settings.tasks.items()
        if not tables.keys().isdisjoint(_GATE_TABLES)
    }
    evaluators = {name: _as_stored(each) for name, each in settings.evaluators.items()}
    return {"gate": settings.gate, "evaluators": evaluators, "tasks": tasks}


def _as_stored(evaluator: Evaluator) -> Evaluator:
    """In the store, `authored_by_agent` is false unless declared true, and `held_out` declares the opposite."""
    held_out = evaluator.held_out or evaluator.authored_by_agent is False
    return replace(evaluator, authored_by_agent=evaluator.authored_by_agent is True, held_out=held_out)


def _as_declared(stored: Evaluator) -> Evaluator:
    return replace(stored, authored_by_agent=stored.authored_by_agent or None)
