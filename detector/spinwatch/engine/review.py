"""Decide again on a run that is over, from its summary: when more of it is seen, and when a verdict comes late."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.engine.publishing.counters import Counters
from spinwatch.engine.publishing.events import entry_event, withdrawal_event
from spinwatch.engine.summary import MAX_FINDINGS, Redact, RunSummary, storable
from spinwatch.gate.decision import RunGate
from spinwatch.gate.verdicts import with_settings
from spinwatch.model.events import Event
from spinwatch.model.findings import Reason
from spinwatch.model.verdicts import LateVerdict
from spinwatch.settings import Settings

UNSEEN_STEP_SECONDS = 1.0
"""A longer pause in a run has time for a step that was not seen."""
# Every OTLP exporter retries for at least this long.
_RETRIED_SECONDS = 5.0


class Outage(Struct, frozen=True):
    """The time in which no detector was there for a run: from when it was stored, until this one began."""

    start: float
    end: float


class RootEnd(Struct, frozen=True):
    """The end of a root whose steps were seen earlier, if at all."""

    trace_id: int
    job_id: int
    span_id: int
    start: float
    end: float


class Outcome(Struct, frozen=True):
    """A run after the gate has decided, and the entry or withdrawal that follows from that."""

    run: RunSummary
    # The gate's reason until now; None if this was its first decision.
    reason_before: Reason | None
    event: Event | None

    def count(self, counters: Counters) -> None:
        run = self.run
        task = counters.task(run.task_type)
        task.decisions[run.decision.reason] += run.decision.reason != self.reason_before
        task.unconfirmed += self.reason_before is None and run.unconfirmed
        task.withdrawals += self.event is not None and not run.has_entry


def acted_on(run: RunSummary, reason_before: Reason | None) -> Outcome:
    """Make the run's entry agree with its decision.

    A withdrawn entry stays withdrawn. If the run is admitted again, it gets a new one.
    """
    if run.decision.admitted and not run.has_entry:
        run = replace(run, entries=run.entries + 1)
        return Outcome(run, reason_before, entry_event(run))
    if run.has_entry and not run.decision.admitted:
        run = replace(run, withdrawals=run.entries)
        return Outcome(run, reason_before, withdrawal_event(run))
    return Outcome(run, reason_before, None)


def joined(stored: RunSummary, new: RunSummary) -> RunSummary:
    """One summary of all that two show of a run. `new` may go on from `stored`, grow from it, or repeat a part of it.

    Its decision is out of date until it is `reviewed`.
    """
    delay = new.gate.freshness.first_start - stored.gate.freshness.first_start
    last = stored if stored.end > new.end else new
    if stored.gate.spans.overlaps(new.gate.spans):
        earlier = stored.earlier_totals
        totals = earlier + new.totals if delay > 0 else new.totals
    else:
        earlier = stored.totals
        totals = earlier + new.totals
    findings = {(each.signal, each.severity, each.span_id): each for each in (*stored.findings, *new.findings)}
    episodes = {(each.first.signal, each.first.span_id): each for each in (*stored.episodes, *new.episodes)}
    return replace(
        last,
        root_id=new.root_id or stored.root_id,
        job_id=new.job_id,
        conversation=new.conversation or stored.conversation,
        start=min(stored.start, new.start),
        finished=last.finished or (stored.finished and stored.end >= new.end),
        # The start was missed unless a summary that begins first has it.
        missed_start=(stored.missed_start or delay < 0) and (new.missed_start or delay > 0),
        totals=max(totals, stored.totals, key=lambda each: each.steps),
        earlier_totals=earlier,
        findings=tuple(sorted(findings.values(), key=lambda each: each.time))[-MAX_FINDINGS:],
        episodes=tuple(sorted(episodes.values(), key=lambda each: each.first.time))[-MAX_FINDINGS:],
        timeline=max(new.timeline, stored.timeline, key=lambda each: len(each.packed_steps)),
        gate=RunGate.restored(stored.gate, new.gate).saved(lambda evaluation: evaluation),
        entries=max(stored.entries, new.entries),
        withdrawals=max(stored.withdrawals, new.withdrawals),
    )


def after_outage(run: RunSummary, outage: Outage, seen_again: float) -> RunSummary:
    """A run that was cut off, and is seen again at that time. Steps that ended during the outage may be lost."""
    lost_from = max(outage.start, run.end + UNSEEN_STEP_SECONDS)
    lost_until = min(outage.end - _RETRIED_SECONDS, seen_again)
    if run.finished or lost_until <= lost_from:
        return run
    gate = RunGate.restored(run.gate)
    gate.add_unseen_work(lost_until)
    return replace(run, gate=gate.saved(lambda evaluation: evaluation))


def finished_by(run: RunSummary, root: RootEnd) -> RunSummary:
    """A run that was cut off, now that its root has ended. Its decision is out of date until it is `reviewed`."""
    gate = RunGate.restored(run.gate)
    gate.add_root(root.span_id, root.start, root.end)
    return replace(
        run,
        job_id=root.job_id,
        root_id=root.span_id,
        start=min(run.start, root.start),
        end=max(run.end, root.end),
        finished=True,
        gate=gate.saved(lambda evaluation: evaluation),
    )


def after_writing_turn(run: RunSummary) -> RunSummary:
    """A run whose conversation may have written files. Its decision is out of date until it is `reviewed`."""
    return replace(run, gate=replace(run.gate, only_read=False))


def reviewed(
    run: RunSummary, verdicts: Iterable[LateVerdict], settings: Settings, redact: Redact, now: float
) -> RunSummary:
    """The run with these further verdicts, and the gate's decision on it. `settings` are its task type's."""
    gate = RunGate.restored(run.gate)
    for verdict in verdicts:
        evaluation = with_settings(verdict.evaluation, settings)
        if evaluation is None:
            continue
        if verdict.just_given and run.finished:
            gate.add_evaluation(gate.as_latest(evaluation, run.end), settings)
        else:
            gate.add_evaluation(gate.on_runs_clock(evaluation, now), settings)
    # What is stored already must stay as it is, so only the new evaluations are made fit to store.
    known = {each.evaluation for each in run.gate.verdicts}
    fit = partial(storable, redact=redact)
    state = gate.saved(lambda evaluation: evaluation if evaluation in known else fit(evaluation))
    gate = RunGate.restored(state)
    gate.missed_start = run.missed_start
    decision = gate.decide(settings, run.end, finished=run.finished, has_finding=bool(run.findings))
    return replace(run, gate=state, verdicts=gate.verdicts(settings), decision=decision)
