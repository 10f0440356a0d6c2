"""What people do about a run, and the id by which they name it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from secrets import token_hex
from typing import Literal, NamedTuple

from msgspec import Struct, field

from spinwatch.model.spans import span_hex, trace_hex

ActionKind = Literal["stop", "picked_up", "acknowledge", "false_alarm", "confirm", "reopen"]
"""A guard records `picked_up` when it obeys a `stop`. `reopen` takes back the marks before it."""

_MARKS = ("acknowledge", "false_alarm", "confirm")
_RUN_ID = re.compile(r"([0-9a-f]{32})(?:-([0-9a-f]{16}))?")


class RunId(NamedTuple):
    """Names one run. As text it is the trace id, and for a job also a dash and the id of its root span."""

    trace_id: int
    job_id: int = 0

    def __str__(self) -> str:
        if self.job_id:
            return f"{trace_hex(self.trace_id)}-{span_hex(self.job_id)}"
        return trace_hex(self.trace_id)

    @classmethod
    def parse(cls, text: str) -> RunId | None:
        match = _RUN_ID.fullmatch(text.strip().lower())
        if match is None:
            return None
        return cls(int(match[1], 16), int(match[2] or "0", 16))


class Action(Struct, frozen=True, kw_only=True):
    """Who did what about one run, and when."""

    run: RunId
    kind: ActionKind
    by: str
    # Seconds since the epoch.
    time: float
    note: str = ""
    # Of a run's actions with one key, only the first is recorded.
    key: str = field(default_factory=lambda: token_hex(8))


class GuardSeen(Struct, frozen=True, kw_only=True):
    """A guard that is there to obey a stop."""

    trace_id: int
    span_id: int
    # The spans around the work that it guards, nearest first. One of them may be the root of a job.
    enclosing: tuple[int, ...]
    # When it last asked, in seconds since the epoch.
    time: float
    # Whether it is in another process.
    remote: bool


def standing_mark(actions: Iterable[Action]) -> Action | None:
    """The latest acknowledgement, false alarm or confirmation, unless it was taken back. It ends the run's page."""
    mark = None
    for action in actions:
        if action.kind in _MARKS:
            mark = action
        elif action.kind == "reopen":
            mark = None
    return mark


def mark_changes(actions: Iterable[Action]) -> list[Action]:
    """The marks, and the actions that took one back."""
    return [action for action in actions if action.kind in (*_MARKS, "reopen")]


def first_of(kind: ActionKind, actions: Iterable[Action]) -> Action | None:
    return next((action for action in actions if action.kind == kind), None)


def was_stuck(actions: Iterable[Action]) -> bool | None:
    """What people last said of a run: True if they stopped it or confirmed its loop, False for a false alarm."""
    says = {"stop": True, "confirm": True, "false_alarm": False, "reopen": None}
    stuck = None
    for action in actions:
        if action.kind == "stop":
            says["reopen"] = True  # a stop cannot be taken back
        stuck = says.get(action.kind, stuck)
    return stuck
