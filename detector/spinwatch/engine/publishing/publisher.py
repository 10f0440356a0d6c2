"""Tell the world what happened to a run. It sees a run only as a record."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from spinwatch.engine.baselines import RUNAWAY_WEIGHT, Baselines
from spinwatch.engine.publishing.counters import Counters
from spinwatch.engine.publishing.events import Events
from spinwatch.engine.publishing.looping import LoopingRuns
from spinwatch.gate.entries import RecentEntries
from spinwatch.gate.review import RootEnd, Undecided, Wanted
from spinwatch.gate.stored import storable
from spinwatch.model.findings import Change
from spinwatch.model.gate import Reason
from spinwatch.model.rulings import RUNGS, RecordedRuling
from spinwatch.model.runs import RunRecord
from spinwatch.model.steps import Evaluation, Step
from spinwatch.text.basics import label

ToStore = Callable[[RunRecord | Undecided | RootEnd | Evaluation | Wanted], None]
"""Hands the store a run, or asks it about a root, an evaluation or open runs that the engine knows too little of."""


class Publisher:
    """Turns changes in runs into events, counts, medians and entries."""

    def __init__(
        self,
        counters: Counters,
        baselines: Baselines,
        events: Events,
        to_store: ToStore | None,
        *,
        stores_every_run: bool,
    ) -> None:
        """Unless it `stores_every_run`, the store gets only those with a finding or a verdict."""
        self.counters = counters
        self.baselines = baselines
        self.events = events
        self.to_store = to_store
        self.stores_every_run = stores_every_run and to_store is not None
        self.looping = LoopingRuns()
        self._entries = RecentEntries()

    def findings_changed(self, run: RunRecord, changes: Sequence[Change]) -> None:
        for change in changes:
            if change.reason is None:
                task = self.counters.task(run.service, run.task_type)
                task.add_finding(change.finding, self.events.wall_time(run.end))
                self.events.detected(run, change.finding)
            else:
                self.events.resolved(run, change.finding, change.reason)

    def fell_silent(self, run: RunRecord) -> None:
        """Resolve the findings of a run whose process may have died."""
        for finding in run.active:
            self.events.resolved(run, finding, "idle")

    def came_back(self, run: RunRecord) -> None:
        """Announce again the findings of a run that had fallen silent, or that another process had."""
        announced = {finding.signal: finding for finding in run.findings}
        for finding in run.active:
            self.events.detected(run, announced.get(finding.signal, finding))

    def guard_ruled(self, span: Step, ruling: RecordedRuling, task_type: str | None) -> None:
        """`task_type` is that of the guard's run, if it has one."""
        handoff = ruling.handoff
        if handoff is not None:
            self.events.handed_off(span, handoff, ruling.scope)
            task_type = task_type or label(handoff.task_type)
        self.counters.task(span.service, task_type or span.service).rulings[ruling.intervention.rung] += 1

    def count_outcomes(self, run: RunRecord) -> None:
        for rung in RUNGS[:-1]:
            if (outcome := run.outcome_of(rung)) is not None:
                self.counters.task(run.service, run.task_type).outcomes[rung, outcome] += 1

    def learn_cost(self, run: RunRecord) -> bool:
        """Take the cost of a finished run, and return whether it had one. Only a clean run teaches the median."""
        if not (run.cost and run.task_type_certain):
            return False
        if run.median:
            self.counters.task(run.service, run.task_type).add_cost_ratio(run.cost / run.median, run.trace_id)
        if run.finished_cleanly:
            weight = RUNAWAY_WEIGHT if run.severity == "critical" else 1.0
            self.counters.evictions["baseline"] += self.baselines.learn((run.service, run.task_type), run.cost, weight)
        return True

    def gate_decided(self, run: RunRecord, reason_before: Reason | None) -> None:
        """See to it that a run has an entry just while the gate admits it.

        A store has the last word, since it may hold verdicts and parts of the run that the engine lacks.
        """
        if self.to_store is not None and (self.stores_every_run or run.findings or run.verdicts):
            self.to_store(storable(run, self.events.redact))
        elif reason_before != run.decision.reason:
            result = self._entries.act_on(storable(run, self.events.redact), reason_before)
            self.counters.add_decision(result)
            if result.event is not None:
                self.events.send(result.event)
