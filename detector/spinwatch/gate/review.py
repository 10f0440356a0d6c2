"""Decide again on a run that is over, from its record: when more of it is seen, and when a verdict comes late."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.gate.decision import RunGate
from spinwatch.gate.stored import MAX_FINDINGS, storable_evaluation, with_evaluations
from spinwatch.gate.verdicts import with_settings
from spinwatch.model.runs import Redact, RunRecord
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


def joined(stored: RunRecord, new: RunRecord) -> RunRecord:
    """One record of all that two show of a run. `new` may go on from `stored`, grow from it, or repeat a part of it.

    Its decision is out of date until it is `reviewed`.
    """
    delay = new.gate.freshness.first_start - stored.gate.freshness.first_start
    last = stored if stored.end > new.end else new
    if not set(stored.gate.spans.ids()).isdisjoint(new.gate.spans.ids()):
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
        # The start was missed unless a record that begins first has it.
        missed_start=(stored.missed_start or delay < 0) and (new.missed_start or delay > 0),
        totals=max(totals, stored.totals, key=lambda each: each.steps),
        earlier_totals=earlier,
        findings=tuple(sorted(findings.values(), key=lambda each: each.time))[-MAX_FINDINGS:],
        episodes=tuple(sorted(episodes.values(), key=lambda each: each.first.time))[-MAX_FINDINGS:],
        timeline=max(new.timeline, stored.timeline, key=lambda each: len(each.packed_steps)),
        gate=RunGate.restored(stored.gate, new.gate).saved(),
        entries=max(stored.entries, new.entries),
        withdrawals=max(stored.withdrawals, new.withdrawals),
    )


def after_outage(run: RunRecord, outage: Outage, seen_again: float) -> RunRecord:
    """A run that was cut off, and is seen again at that time. Steps that ended during the outage may be lost."""
    lost_from = max(outage.start, run.end + UNSEEN_STEP_SECONDS)
    lost_until = min(outage.end - _RETRIED_SECONDS, seen_again)
    if run.finished or lost_until <= lost_from:
        return run
    gate = RunGate.restored(run.gate)
    gate.add_unseen_work(lost_until)
    return replace(run, gate=gate.saved())


def finished_by(run: RunRecord, root: RootEnd) -> RunRecord:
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
        gate=gate.saved(),
    )


def after_writing_turn(run: RunRecord) -> RunRecord:
    """A run whose conversation may have written files. Its decision is out of date until it is `reviewed`."""
    return replace(run, gate=replace(run.gate, only_read=False))


def reviewed(
    run: RunRecord, verdicts: Iterable[LateVerdict], settings: Settings, redact: Redact | None, now: float
) -> RunRecord:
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
    fit = partial(storable_evaluation, redact=redact)
    state = with_evaluations(gate.saved(), lambda evaluation: evaluation if evaluation in known else fit(evaluation))
    gate = RunGate.restored(state)
    decision = gate.decide(
        settings, run.end, finished=run.finished, has_finding=bool(run.findings), missed_start=run.missed_start
    )
    return replace(run, gate=state, verdicts=gate.verdicts(settings), decision=decision)
