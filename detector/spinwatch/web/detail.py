"""One run together with what people did about it, and the words for how it stands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from spinwatch.model.actions import Action, GuardSeen, first_of, standing_mark
from spinwatch.model.events import iso_time
from spinwatch.report.card import Card
from spinwatch.report.templating import ago, duration
from spinwatch.text.basics import plural
from spinwatch.web.actions import mark_version

_MARK_TEXTS = {"acknowledge": "acknowledged", "false_alarm": "false alarm", "confirm": "real loop"}
_ORCHESTRATOR = "cancel it in your orchestrator, by its trace id"
# A guard's caller may take a step or two to pass the handoff on.
_STEPS_TO_WIND_UP = 2


class Row(Struct, frozen=True):
    """A run in a list."""

    card: Card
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
    def overrun(self) -> str | None:
        """What the run went on to spend after its guard had picked up a stop, if it went on."""
        if self.picked_up is None:
            return None
        run = self.card.run
        seconds = self.picked_up.time + run.gate.clock_lead - run.start
        later = [step for step in run.timeline.steps() if step.seconds > seconds]
        if len(later) <= _STEPS_TO_WIND_UP:
            return None
        steps = run.totals.steps - later[0].number + 1
        return f"{plural(steps, 'step')} and at least {plural(run.tokens.total - later[0].tokens, 'token')}"

    @property
    def status(self) -> str:
        """What was done about it, in a few words."""
        words = []
        if self.overrun:
            words.append("STILL SPENDING after its stop" if self.card.run.open else "ran on after its stop")
        elif self.picked_up:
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
    # In seconds since the epoch.
    now: float
    # A guard that has not checked for longer may never check again.
    slow_step_seconds: float

    @property
    def state_text(self) -> str:
        return f"{self.card.state_text}, {self.status}" if self.status else self.card.state_text

    @property
    def mark_version(self) -> str:
        return mark_version(self.actions)

    @property
    def guard_is_checking(self) -> bool:
        return self.guard is not None and self.now - self.guard.time <= self.slow_step_seconds

    @property
    def needs_person(self) -> bool:
        """Whether the run is stuck or should stop, and nothing here can stop it."""
        if self.overrun:
            return self.card.run.open
        should_stop = self.card.run.looping or self.stop is not None
        return should_stop and self.card.run.open and not (self.guard_is_checking or self.picked_up)

    @property
    def stopping(self) -> str:
        """Whether the run can be stopped, or how far a stop has got."""
        if picked_up := self.picked_up:
            return self._after_pick_up(f"The guard picked up the stop {ago(self.now - picked_up.time)}")
        if self.card.run.state == "finished":
            if any(each.rung == "stop" for each in self.card.run.interventions):
                return "The guard stopped this run, and gave its caller a handoff."
            return "The run ended before a guard picked up the stop." if self.stop else "The run is over."
        if self.card.run.state == "cut_off":
            return "The run was not seen to finish: it fell silent, or Spinwatch let it go or was shut down."
        if self.guard is not None:
            return self._stopping_by(self.guard)
        if self.stop:
            return f"The stop went out as an event, but this run has no guard to pick it up: {_ORCHESTRATOR}."
        return f"This run has no guard that Spinwatch knows of. A stop only goes out as an event: {_ORCHESTRATOR}."

    def _after_pick_up(self, picked_up: str) -> str:
        if not self.overrun:
            return f"{picked_up}, and gave its caller a handoff."
        if self.card.run.open:
            return (
                f"The stop did not work. {picked_up}, but the run has spent {self.overrun} since. "
                f"Its caller may have started it again, or work outside the guard: {_ORCHESTRATOR}."
            )
        return f"{picked_up}, but the run spent {self.overrun} more before it ended."

    def _stopping_by(self, guard: GuardSeen) -> str:
        where = "in another process" if guard.remote else "in this process"
        silence = self.now - guard.time
        if not self.guard_is_checking:
            outlook = "the stop is not picked up, and may never be" if self.stop else "a stop may never be picked up"
            return (
                f"The guard {where} has not checked for {duration(silence)}, so {outlook}. "
                f"The run may hang, be dead or have left its guard: {_ORCHESTRATOR}."
            )
        checked = f"It last checked {ago(silence)}"
        if self.stop:
            return f"The stop is not picked up yet: it waits for the next check of the guard {where}. {checked}."
        return f"This run has a guard {where}, which ends it at its next check if you press Stop. {checked}."
