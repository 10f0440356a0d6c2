"""The runs that the engine knows, from open through settling to ended, and what happens at each change."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable

from spinwatch.bounded import BoundedDict
from spinwatch.engine.baselines import RUNAWAY_WEIGHT, Baselines
from spinwatch.engine.counters import Counters
from spinwatch.engine.events import Announcer
from spinwatch.engine.run import Run
from spinwatch.model.findings import Finding
from spinwatch.settings import Settings

_ENTERED = 50_000


class Lifecycle:
    def __init__(
        self,
        settings: Settings,
        stats: Counters,
        baselines: Baselines,
        announcer: Announcer,
        wall_clock: Callable[[], float] | None,
        retire: Callable[[Run], None],
    ) -> None:
        self._limits = settings.limits
        self._stats, self._baselines, self._announcer = stats, baselines, announcer
        self._wall_clock, self._retire = wall_clock, retire
        # Each in the order of its runs' last activity.
        self.open: OrderedDict[int, Run] = OrderedDict()
        self._settling: OrderedDict[int, Run] = OrderedDict()
        self._ended: OrderedDict[int, Run] = OrderedDict()
        # Outlives the runs, so that spans sent again much later cannot yield a second entry.
        self._entered: BoundedDict[int, None] = BoundedDict(_ENTERED)

    def find(self, trace_id: int) -> Run | None:
        return self.open.get(trace_id) or self._settling.get(trace_id) or self._ended.get(trace_id)

    def keep_open(self, run: Run, now: float) -> None:
        run.seen_at = now
        if run.trace_id in self.open:
            self.open.move_to_end(run.trace_id)
            return
        self._move(run, self.open)
        if len(self.open) > self._limits.max_runs:
            self._stats.evictions["run"] += 1
            self._settle(next(iter(self.open.values())), "evicted")

    def end(self, run: Run, now: float) -> None:
        """The run is over, or it was and more has arrived. The gate decides once it has been quiet for a moment."""
        run.seen_at = now
        self._move(run, self._settling)
        self._count(run, complete=True)
        if len(self._settling) > self._limits.max_ended_runs:
            self._settle(next(iter(self._settling.values())), "ended")

    def review(self, run: Run, now: float) -> None:
        wasted, flagged = run.wasted_tokens, bool(run.findings.raised)
        raised, resolved = run.review()
        if not (raised or resolved or run.wasted_tokens != wasted):
            return
        task = self._stats.task(run.names.task_type)
        task.wasted_tokens += run.wasted_tokens - wasted
        task.flagged_runs += not flagged and bool(raised)
        self.resolved(run, resolved, "progress")
        for finding in raised:
            task.found(finding, self._wall_time(run))
            self._announcer.detected(run, finding)
        critical = run.severity == "critical"
        run.critical_since = (now if run.critical_since is None else run.critical_since) if critical else None

    def resolved(self, run: Run, findings: Iterable[Finding], reason: str) -> None:
        for finding in findings:
            self._announcer.resolved(run, finding, reason)

    def tick(self, now: float) -> None:
        while (run := _oldest(self.open)) and now - run.seen_at >= self._limits.idle_seconds:
            self._settle(run, "idle")
        while (run := _oldest(self._settling)) and now - run.seen_at >= run.settings.gate.settle_seconds:
            self._settle(run, "ended")
        while (run := _oldest(self._ended)) and now - run.seen_at >= self._limits.late_seconds:
            self._retire(self._ended.pop(run.trace_id))

    def settle_all(self) -> None:
        while run := _oldest(self._settling):
            self._settle(run, "ended")

    def close(self, reason: str) -> None:
        self.settle_all()
        while run := _oldest(self.open):
            self._settle(run, reason)
        while self._ended:
            self._retire(self._ended.popitem(last=False)[1])

    def _move(self, run: Run, table: OrderedDict[int, Run]) -> None:
        for each in (self.open, self._settling, self._ended):
            each.pop(run.trace_id, None)
        table[run.trace_id] = run

    def _wall_time(self, run: Run) -> float:
        return self._wall_clock() if self._wall_clock else run.end

    def _count(self, run: Run, *, complete: bool) -> None:
        """Count a finished run once, and learn its cost."""
        if run.counted:
            return
        run.counted = True
        names, cost = run.names, run.cost
        task = self._stats.task(names.task_type)
        task.runs += 1
        if not (complete and cost and names.certain):
            return
        if run.median:
            task.finished_at(cost / run.median, run.trace_id)
        runaway = "cost" in run.findings.active or run.severity == "critical"
        weight = RUNAWAY_WEIGHT if runaway else 1.0
        self._stats.evictions["baseline"] += self._baselines.learn((names.service, names.task_type), cost, weight)

    def _settle(self, run: Run, reason: str) -> None:
        self._move(run, self._ended)
        self._count(run, complete=reason in ("ended", "idle"))
        self.resolved(run, run.findings.resolve(lambda _: True), reason)
        run.critical_since = None
        run.release()
        # A run that was cut off may yet do the work that would make its verdict stale.
        if reason != "evicted":
            self._decide(run)
        if len(self._ended) > self._limits.max_ended_runs:
            self._retire(self._ended.popitem(last=False)[1])

    def _decide(self, run: Run) -> None:
        if run.withdrawn:
            return
        now = max(self._wall_time(run), run.end, run.case.last_verdict)
        decision, basis = run.case.decide(run.settings, now, has_finding=bool(run.findings.raised))
        before, run.decision = run.decision, decision
        if before is not None and before.reason == decision.reason:
            return
        task = self._stats.task(run.names.task_type)
        task.decisions[decision.reason] += 1
        if before is None and decision.reason in ("not_evaluated", "not_independent"):
            failed = any(not verdict.passed for verdict in run.case.verdicts(run.settings))
            task.unconfirmed += failed or bool(run.findings.raised)
        if basis is not None and run.trace_id not in self._entered:
            self._entered.put(run.trace_id, None)
            self._announcer.entry(run, basis)
        elif before is not None and before.admitted:
            run.withdrawn = True
            task.withdrawals += 1
            self._announcer.withdrawn(run, decision)


def _oldest(table: OrderedDict[int, Run]) -> Run | None:
    return next(iter(table.values()), None)
