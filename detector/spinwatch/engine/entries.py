"""Act on the gate's decisions: give a run its reflection entry, or withdraw it."""

from __future__ import annotations

from spinwatch.bounded import BoundedDict
from spinwatch.engine.counters import Counters
from spinwatch.engine.events import Events
from spinwatch.engine.run import Run

_ENTRIES = 50_000


class Entries:
    """Sees to it that a run gets one entry at most, and that a withdrawal is final."""

    def __init__(self, counters: Counters, events: Events) -> None:
        self._counters = counters
        self._events = events
        # By trace and job: whether the entry still stands. It outlives the runs, whose spans may be sent again.
        self._standing: BoundedDict[tuple[int, int], bool] = BoundedDict(_ENTRIES)

    def decide(self, run: Run) -> None:
        key = run.trace_id, run.job_id
        before = run.decision
        if before is not None and self._standing.get(key) is False:
            return
        decision = run.decide(self._events.wall_time(run.end))
        if before is not None and before.reason == decision.reason:
            return
        report = run.report()
        task = self._counters.task(report.task_type)
        task.decisions[decision.reason] += 1
        if before is None and decision.reason in ("not_evaluated", "not_independent"):
            task.unconfirmed += bool(report.findings) or any(not verdict.passed for verdict in report.verdicts)
        if decision.admitted and key not in self._standing:
            self._standing.put(key, True)
            self._events.entry(report)
        elif before is not None and before.admitted:
            self._standing.put(key, False)
            task.withdrawals += 1
            self._events.withdrawn(report)
