"""What people on call are shown: the runs that are looping, those that just ended, and what was done about them.

The run table keeps it up to date. Its values are frozen, so a reader copies a list of them and lets go of the lock.
"""

from __future__ import annotations

import sys
from collections import OrderedDict
from typing import Protocol

from msgspec import Struct

from spinwatch.bounded import BoundedDict
from spinwatch.model.actions import Action, RunId, standing_mark
from spinwatch.model.findings import Finding, Severity, leading
from spinwatch.model.runs import RunRecord
from spinwatch.model.spans import trace_hex

_ENDED_RUNS = 500
_FLAGGED_EARLIER = 500
# Twice the default bound on open runs, so that a script may mark them all in an outage.
_RUNS_WITH_ACTIONS = 20_000
# Beside its stop, which is always kept. The journal has them all.
_MARKS_OF_A_RUN = 20
_GUARDS = 10_000


class Reporting(Protocol):
    """A run, as far as the board needs it."""

    @property
    def severity(self) -> Severity | None: ...
    def record(self) -> RunRecord: ...


class Critical(Struct, frozen=True):
    """How a run stood when it became critical. Its page keeps these names, since new ones would page again."""

    since: float
    task_type: str
    finding: Finding


class Looping(Struct, frozen=True, kw_only=True):
    """An open run with a finding. Times are by the engine's clock."""

    run: RunRecord
    severity: Severity
    last_step_at: float
    # The longest wait between two of its steps since it got a finding.
    slowest_step: float
    critical: Critical | None
    # What a search finds it by.
    names: frozenset[str]

    @property
    def id(self) -> RunId:
        return self.run.id

    @property
    def critical_seconds(self) -> float:
        """For how long it has gone on taking steps since it became critical."""
        return max(self.last_step_at - self.critical.since, 0.0) if self.critical else 0.0

    def is_spending(self, now: float, slow_step_seconds: float) -> bool:
        """Whether its silence so far could be one slow step. A run that is known to be slow is given longer."""
        return now - self.last_step_at <= max(slow_step_seconds, 2 * self.slowest_step)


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


class Board:
    """The flagged runs of one engine, people's actions on runs, and the guards that can obey them."""

    def __init__(self) -> None:
        self._looping: dict[Reporting, Looping] = {}
        self._by_name: dict[str, dict[Reporting, None]] = {}
        # Runs that have left the looping ones, as they stood then, until they are among those that ended.
        self._flagged_earlier: BoundedDict[RunId, Looping] = BoundedDict(_FLAGGED_EARLIER)
        self._ended: BoundedDict[RunId, RunRecord] = BoundedDict(_ENDED_RUNS)
        self._actions: BoundedDict[RunId, tuple[Action, ...]] = BoundedDict(_RUNS_WITH_ACTIONS)
        # By trace and span, and the same in the order in which they last asked.
        self._guards: dict[int, dict[int, GuardSeen]] = {}
        self._guard_order: OrderedDict[tuple[int, int], None] = OrderedDict()

    def update(self, run: Reporting, now: float) -> None:
        """Call after an active run has taken in a step or an evaluation."""
        severity = run.severity
        if severity is None:
            self.remove(run)
            return
        record = run.record()
        before = self._looping.get(run)
        last_step_at = now
        slowest_step = 0.0
        critical = None
        if before is None:
            self._flagged_earlier.pop(record.id, None)
        else:
            if record.totals.steps == before.run.totals.steps:
                last_step_at = before.last_step_at
            slowest_step = max(before.slowest_step, last_step_at - before.last_step_at)
            critical = before.critical
        if severity != "critical":
            critical = None
        elif critical is None:
            critical = Critical(now, record.task_type, leading(record.active))
        names = names_of(record)
        self._index(run, before.names if before else frozenset(), names)
        self._looping[run] = Looping(
            run=record,
            severity=severity,
            last_step_at=last_step_at,
            slowest_step=slowest_step,
            critical=critical,
            names=names,
        )

    def remove(self, run: Reporting) -> None:
        """Call when a run stops being active."""
        if (before := self._looping.pop(run, None)) is not None:
            self._index(run, before.names, frozenset())
            self._flagged_earlier.put(before.id, before)

    def add_ended(self, run: RunRecord) -> None:
        """Call when the gate has decided on a run."""
        if run.findings:
            run_id = run.id
            self._flagged_earlier.pop(run_id, None)
            self._ended.put(run_id, run)

    def add_action(self, action: Action) -> int:
        """Returns the number of other runs whose actions were forgotten to make room."""
        actions = [*self.actions_on(action.run), action]
        marks = [each for each in actions if each.kind not in ("stop", "picked_up")]
        if len(marks) > _MARKS_OF_A_RUN:
            actions.remove(marks[0])
        return self._actions.put(action.run, tuple(actions))

    def add_guard(self, guard: GuardSeen) -> None:
        """A guard in another process never says that it has gone, so the one that asked longest ago makes room.

        If that one is still there, its next check adds it again, and gives it any stop.
        """
        self.remove_guard(guard.trace_id, guard.span_id)
        self._guards.setdefault(guard.trace_id, {})[guard.span_id] = guard
        self._guard_order[guard.trace_id, guard.span_id] = None
        if len(self._guard_order) > _GUARDS:
            self.remove_guard(*next(iter(self._guard_order)))

    def remove_guard(self, trace_id: int, span_id: int) -> None:
        if (trace_id, span_id) not in self._guard_order:
            return
        del self._guard_order[trace_id, span_id]
        del self._guards[trace_id][span_id]
        if not self._guards[trace_id]:
            del self._guards[trace_id]

    def guards_in(self, trace_id: int) -> list[GuardSeen]:
        """The one that asked last comes last."""
        return list(self._guards.get(trace_id, {}).values())

    def looping(self, name: str = "") -> list[Looping]:
        """All of them, or those with this trace id, conversation, task type or tool."""
        if name:
            return [self._looping[run] for run in self._by_name.get(name.casefold(), ())]
        return list(self._looping.values())

    def flagged_earlier(self, name: str = "") -> list[Looping]:
        """The latest runs that fell silent, recovered or finished, and that the gate has not decided on yet."""
        wanted = name.casefold()
        return [each for each in self._flagged_earlier.values() if not wanted or wanted in each.names]

    def runaways(self, now: float, slow_step_seconds: float) -> list[Looping]:
        """The critical runs that are still spending, and that nobody has marked."""
        return [
            each
            for each in self._looping.values()
            if each.critical
            and each.is_spending(now, slow_step_seconds)
            and not standing_mark(self.actions_on(each.id))
        ]

    def ended(self) -> dict[RunId, RunRecord]:
        """The latest flagged runs that are over."""
        return dict(self._ended)

    def actions_on(self, run: RunId) -> tuple[Action, ...]:
        """Oldest first."""
        return self._actions.get(run, ())

    def actions(self) -> list[Action]:
        return [action for actions in self._actions.values() for action in actions]

    def _index(self, run: Reporting, old: frozenset[str], new: frozenset[str]) -> None:
        for name in old - new:
            del self._by_name[name][run]
            if not self._by_name[name]:
                del self._by_name[name]
        for name in new - old:
            self._by_name.setdefault(name, {})[run] = None


def names_of(run: RunRecord) -> frozenset[str]:
    """What a search finds a run by, in lower case."""
    subjects = [finding.evidence.subject for finding in run.findings]
    names = [trace_hex(run.trace_id), run.conversation, run.task_type, *run.timeline.tools, *subjects]
    return frozenset(sys.intern(name.casefold()) for name in names if name)
