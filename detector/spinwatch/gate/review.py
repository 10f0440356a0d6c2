"""Decide again on a run that is over, from its record: when more of it is seen, and when a verdict comes late."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from spinwatch.gate.decision import RunGate
from spinwatch.gate.stored import storable_evaluation, with_evaluations
from spinwatch.gate.verdicts import with_settings
from spinwatch.model.actions import RunId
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


class Undecided(Struct, frozen=True):
    """A flagged run as it stands while it is open, or while the gate waits for its last verdicts."""

    run: RunRecord


class Wanted(Struct, frozen=True):
    """What the engine asks the store, since other processes may have seen it."""

    # Open runs, for their earlier steps.
    runs: Sequence[RunId] = ()
    # Turns that failed, each with its conversation, for the turns before them.
    turns: Sequence[tuple[RunId, str]] = ()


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
