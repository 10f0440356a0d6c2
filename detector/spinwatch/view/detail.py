"""One run together with what people did about it, and the words for how it stands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from spinwatch.engine.board import GuardSeen
from spinwatch.model.actions import Action, first_of, standing_mark
from spinwatch.model.events import iso_time
from spinwatch.report.card import RunCard
from spinwatch.report.templating import duration

ACTION_TEXTS = {
    "stop": "asked for a stop",
    "picked_up": "stopped the run",
    "acknowledge": "acknowledged it",
    "false_alarm": "called it a false alarm",
    "confirm": "confirmed the loop",
    "reopen": "took the mark back",
}
_MARK_TEXTS = {"acknowledge": "acknowledged", "false_alarm": "false alarm", "confirm": "real loop"}
_ORCHESTRATOR = "cancel it in your orchestrator, by its trace id"


class Row(Struct, frozen=True):
    """A run in a list."""

    card: RunCard
    # Oldest first.
    actions: Sequence[Action]

    @property
    def stop(self) -> Action | None:
        return first_of("stop", self.actions)

    @property
    def picked_up(self) -> Action | None:
        return first_of("picked_up", self.actions)

    @property
    def mark(self) -> Action | None:
        return standing_mark(self.actions)

    @property
    def status(self) -> str:
        """What was done about it, in a few words."""
        words = []
        if self.picked_up:
            words.append("stopped")
        elif self.stop:
            words.append("stop requested")
        if mark := self.mark:
            words.append(_MARK_TEXTS[mark.kind])
        return ", ".join(words)

    def to_dict(self, *, timeline: bool = False) -> dict[str, Any]:
        actions = [
            {"action": each.kind, "by": each.by, "time": iso_time(each.time), "note": each.note}
            for each in self.actions
        ]
        return {**self.card.to_dict(timeline=timeline), "status": self.status, "actions": actions}


class Detail(Row, frozen=True):
    """A run on a page of its own."""

    guard: GuardSeen | None

    @property
    def state_text(self) -> str:
        state = "looping" if self.card.looping else self.card.state.replace("_", " ")
        return f"{state}, {self.status}" if self.status else state

    @property
    def needs_person(self) -> bool:
        """Whether the run is stuck or should stop, and nothing here can stop it."""
        should_stop = self.card.looping or self.stop is not None
        return should_stop and self.card.state == "open" and not (self.guard or self.picked_up)

    def stopping(self, now: float) -> str:
        """Whether the run can be stopped, or how far a stop has got."""
        if picked_up := self.picked_up:
            return f"The guard picked up the stop {duration(now - picked_up.time)} ago, and gave its caller a handoff."
        if self.card.state == "finished":
            return "The run ended before a guard picked up the stop." if self.stop else "The run is over."
        if self.card.state == "cut_off":
            return "The run was not seen to finish: it fell silent, or Spinwatch let it go or was shut down."
        if self.guard is None:
            if self.stop:
                return f"The stop went out as an event, but this run has no guard to pick it up: {_ORCHESTRATOR}."
            return f"This run has no guard that Spinwatch knows of. A stop only goes out as an event: {_ORCHESTRATOR}."
        where = "in another process" if self.guard.remote else "in this process"
        checked = f"It last checked {duration(now - self.guard.time)} ago"
        if self.stop:
            return f"The stop is not picked up yet: it waits for the next check of the guard {where}. {checked}."
        return f"This run has a guard {where}, which ends it at its next check if you press Stop. {checked}."
